// What every kernel uses: launching, shared memory, wide accesses and index arithmetic.
#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "cuda/context.h"
#include "cuda/walk.h"

namespace interp_ext::cuda {

constexpr unsigned kWholeWarp = 0xffffffff;

// For __launch_bounds__: asking for room for this many threads limits each to that many registers.
constexpr int threads_with(int registers) { return (64 << 10) / registers / 128 * 128; }

extern __shared__ uint4 block_memory[];

template <class T>
__device__ __forceinline__ T* shared_at(int64_t bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(block_memory) + bytes);
}

inline void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, or torch's next check would report it again.
  throw std::runtime_error(std::string("interp_ext: CUDA error: ") + cudaGetErrorString(error));
}

// Before CUDA 12.6, cudaLaunchKernel takes no pointer to a function. The emulator needs its type.
auto as_symbol(auto* kernel) {
#ifdef __CUDACC__
  return reinterpret_cast<const void*>(kernel);
#else
  return kernel;
#endif
}

// `describe()` returns the launch's Work. It is called only if the context keeps a record.
template <class Plan, class Describe>
void launch(void (*kernel)(Plan), Plan plan, int64_t blocks, int threads, int64_t shared_bytes,
            const Context& context, Describe describe) {
  if (context.record) context.record->push_back({describe(), blocks, threads, shared_bytes});
  if (context.dry_run) return;
  void* arguments[] = {&plan};
  check(cudaLaunchKernel(as_symbol(kernel), dim3(unsigned(blocks)), dim3(threads), arguments,
                         size_t(shared_bytes), static_cast<cudaStream_t>(context.stream)));
}

// Hides how a pointer was computed. The compiler would otherwise prepare each address that a loop
// derives from it in advance, in two registers apiece.
template <class T>
__device__ __forceinline__ const T* opaque(const T* pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
#endif
  return pointer;
}

// Neighbouring elements that are loaded and stored in as few accesses as possible, of up to 16
// bytes each. They are held as whole words, or the compiler would unpack narrow ones on loading.
template <class T, int length>
struct Packet {
  static constexpr int kBytes = length * sizeof(T);
  using Word = std::conditional_t<sizeof(T) < 4, uint32_t, T>;
  using Access =
      std::conditional_t<kBytes == 4, uint32_t, std::conditional_t<kBytes == 8, uint2, uint4>>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(T), kAccesses = kBytes / sizeof(Access);

  Word words[length / kPerWord];

  // From global memory that this launch does not write.
  __device__ __forceinline__ void load(const T* from) {
    Access parts[kAccesses];
#pragma unroll
    for (int i = 0; i < kAccesses; ++i) parts[i] = __ldg(reinterpret_cast<const Access*>(from) + i);
    memcpy(words, parts, kBytes);
  }

  __device__ __forceinline__ void store(T* to) const {
    Access parts[kAccesses];
    memcpy(parts, words, kBytes);
#pragma unroll
    for (int i = 0; i < kAccesses; ++i) reinterpret_cast<Access*>(to)[i] = parts[i];
  }

  __device__ __forceinline__ T operator[](int i) const {
    if constexpr (kPerWord == 1) {
      return words[i];
    } else {
      return T(words[i / kPerWord] >> (i % kPerWord * 8 * sizeof(T)));
    }
  }

  // The element must still be zero.
  __device__ __forceinline__ void set(int i, T element) {
    if constexpr (kPerWord == 1) {
      words[i] = element;
    } else {
      words[i / kPerWord] |= Word(element) << (i % kPerWord * 8 * sizeof(T));
    }
  }
};

// Adds up the sums of each team into its first thread, in a fixed order. A team is the threads
// whose indices differ only in `bits` bits from `first_bit` up. The whole block must call it. Teams
// that span warps overwrite the start of shared memory, with a value for each sum of each thread.
template <int threads, class Value, int count>
__device__ __forceinline__ void add_up_teams(Value (&sums)[count], int first_bit, int bits) {
  Value* exchange = shared_at<Value>(0);
#pragma unroll 1
  for (int bit = first_bit + bits - 1; bit >= first_bit; --bit) {
    const int distance = 1 << bit;
    if (distance < kWarp) {
#pragma unroll
      for (Value& sum : sums) sum += __shfl_down_sync(kWholeWarp, sum, distance);
      continue;
    }
#pragma unroll
    for (int i = 0; i < count; ++i) exchange[i * threads + threadIdx.x] = sums[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < count; ++i) sums[i] += exchange[i * threads + (threadIdx.x ^ distance)];
    __syncthreads();
  }
}

template <class Index>
struct Division {
  Index quotient, remainder;
};

__device__ __forceinline__ Division<int> divide(int n, const Divider<uint32_t>& by) {
  const int quotient = (__umulhi(n, by.multiplier) + n) >> by.shift;
  return {quotient, int(n - quotient * by.divisor)};
}

__device__ __forceinline__ Division<int64_t> divide(int64_t n, const Divider<uint64_t>& by) {
  const int64_t quotient = (__umul64hi(n, by.multiplier) + n) >> by.shift;
  return {quotient, int64_t(n - quotient * by.divisor)};
}

template <class Index>
struct Place {
  int64_t source, target;  // Offsets in elements.
  Index indices[kLabels];
};

// Turns a flat index into offsets, and into the indices along the dimensions that have a label.
template <class Index>
__device__ __forceinline__ Place<Index> locate(Index index,
                                               const Walk<std::make_unsigned_t<Index>>& walk) {
  Place<Index> place{};
#pragma unroll 1
  for (int d = 0; d < walk.rank; ++d) {
    const auto& step = walk.steps[d];
    const auto [outer, here] = divide(index, step.length);
    index = outer;
    place.source += here * step.source_stride;
    place.target += here * step.target_stride;
    // Indexing the array with `step.label` would move it from registers to local memory.
#pragma unroll
    for (int label = 0; label < kLabels; ++label) {
      place.indices[label] = label == step.label ? here : place.indices[label];
    }
  }
  return place;
}

}  // namespace interp_ext::cuda
