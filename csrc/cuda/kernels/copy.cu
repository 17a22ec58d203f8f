#include "cuda/device.cuh"
#include "cuda/kernels/copy.h"

namespace interp_ext::cuda {

void copy_bytes(const void* source, void* target, int64_t bytes, const Context& context) {
  if (context.record) context.record->push_back({kCopyWork, 0, 0, 0});
  if (context.dry_run) return;
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice,
                        static_cast<cudaStream_t>(context.stream)));
}

}  // namespace interp_ext::cuda
