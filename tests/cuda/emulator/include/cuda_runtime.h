// The parts of CUDA that the kernels use, emulated. The kernels compile against this unchanged.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstring>

#include "../device.h"

#define __global__
#define __device__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define EMULATOR_QUOTE(text) #text
#define EMULATOR_PLACE(line) __FILE__ ":" EMULATOR_QUOTE(line)
#define __syncthreads() emulator::sync_block(EMULATOR_PLACE(__LINE__))
#define __builtin_assume(condition) ((condition) ? void() : emulator::fail("a false assumption"))

#define threadIdx emulator::thread_index
#define blockIdx emulator::block_index
#define gridDim emulator::grid_size

// UBSan holds every access to these alignments.
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

// Only for two ints, so that a mixed call does not compile. CUDA would compare an int with an
// unsigned as unsigned.
int min(std::same_as<int> auto a, std::same_as<int> auto b) { return std::min(a, b); }
int max(std::same_as<int> auto a, std::same_as<int> auto b) { return std::max(a, b); }

// This hides the C library's from the kernels' `assert`. A GPU would stop the thread. Here it goes
// on, and the engine throws afterwards.
namespace interp_ext::cuda {
inline const char* failed_assertion = nullptr;
inline void __assert_fail(const char* assertion, auto...) { failed_assertion = assertion; }
}  // namespace interp_ext::cuda

inline int __clz(int bits) { return std::countl_zero(unsigned(bits)); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }
inline bool __isGlobal(const void* address) { return !emulator::is_shared(address); }

template <class T>
T __ldg(const T* address) {
  __builtin_assume(__isGlobal(address));
  return *address;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i)
    picked |= unsigned(uint8_t(bytes >> 8 * (selectors >> 4 * i & 7))) << 8 * i;
  return picked;
}

inline int __dp2a_lo(int halves, int bytes, int sum) {
  return sum + int16_t(halves) * int8_t(bytes) + int16_t(halves >> 16) * int8_t(bytes >> 8);
}
inline int __dp2a_hi(int halves, int bytes, int sum) { return __dp2a_lo(halves, bytes >> 16, sum); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = emulator::kWarp) {
  if (mask != ~0u) emulator::fail("a shuffle by part of a warp");
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = emulator::exchange(bits, threadIdx.x % emulator::kWarp / width * width + lane % width);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % emulator::kWarp;
  return __shfl_sync(mask, value, lane + distance < emulator::kWarp ? lane + distance : lane);
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorInvalidDeviceFunction = 98,
  cudaErrorInvalidKernelImage = 200,
  cudaErrorNoKernelImageForDevice = 209,
  cudaErrorInvalidPtx = 218,
  cudaErrorJitCompilerNotFound = 221,
  cudaErrorUnsupportedPtxVersion,
  cudaErrorJitCompilationDisabled,
  cudaErrorSymbolNotFound = 500,
  cudaErrorIllegalAddress = 700,
};
// Each is an index into emulator::attributes.
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxThreadsPerMultiProcessor,
  cudaDevAttrMaxBlocksPerMultiprocessor,
  cudaDevAttrMaxRegistersPerMultiprocessor,
  cudaDevAttrMaxSharedMemoryPerMultiprocessor,
  cudaDevAttrMaxSharedMemoryPerBlock,
  cudaDevAttrReservedSharedMemoryPerBlock,
};
enum cudaStreamCaptureMode { cudaStreamCaptureModeRelaxed };
enum cudaMemcpyKind { cudaMemcpyDeviceToDevice };
struct cudaFuncAttributes {};
using cudaStream_t = struct Stream*;
using dim3 = emulator::Index;

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidValue ? "a launch beyond the device's limits" : "a planted error";
}
inline cudaError_t cudaGetDevice(int* index) { return *index = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return *value = emulator::attributes[attribute], cudaSuccess;
}
inline cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) {
  return cudaSuccess;
}
inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, void (*)()) {
  return cudaError_t(emulator::faults.loading_error);
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                                   cudaStream_t) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

template <class Plan>
cudaError_t cudaLaunchKernel(void (*kernel)(Plan), dim3 blocks, dim3 threads, void** arguments,
                             size_t shared_bytes, cudaStream_t) {
  static_assert(sizeof(Plan) <= 4096 && std::is_trivially_copyable_v<Plan>);
  const Plan& plan = *static_cast<const Plan*>(arguments[0]);
  const bool ran = emulator::run_grid(blocks.x, threads.x, shared_bytes, [&] { kernel(plan); });
  return ran ? cudaSuccess : cudaErrorInvalidValue;
}
