// What the runtime says of the current device.
#include "cuda/device.cuh"

namespace interp_ext::cuda {
namespace {

// Never launched. It is compiled for the same architectures as the others, and is quick to load.
__global__ void probe() {}

}  // namespace

Device describe_current_device() {
  int index = 0;
  check(cudaGetDevice(&index));
  const auto get = [&](cudaDeviceAttr attribute) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, attribute, index));
    return value;
  };
  return {get(cudaDevAttrMultiProcessorCount),
          get(cudaDevAttrMaxThreadsPerMultiProcessor),
          get(cudaDevAttrMaxBlocksPerMultiprocessor),
          get(cudaDevAttrMaxRegistersPerMultiprocessor),
          get(cudaDevAttrMaxSharedMemoryPerMultiprocessor),
          get(cudaDevAttrMaxSharedMemoryPerBlock),
          get(cudaDevAttrReservedSharedMemoryPerBlock)};
}

std::string why_kernels_cannot_run() {
  // Asking for a kernel's attributes loads its code, which may allocate. The relaxed mode allows
  // that to this thread while any graph is being captured.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode));
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, as_symbol(probe));
  check(cudaThreadExchangeStreamCaptureMode(&mode));

  const auto because = [](const char* reason) { return cudaGetLastError(), reason; };
  switch (error) {
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorSymbolNotFound:  // Some releases of CUDA say this instead.
      return because("the build has no code for this GPU");
    case cudaErrorInvalidKernelImage:
      return because(
          "the driver is too old to read the build's code. Update it, or use an older toolkit");
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorInvalidPtx:
      return because(
          "the build has only PTX for this GPU, and the driver is too old to compile it");
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      return because(
          "the build has only PTX for this GPU, and the driver's compiler is unavailable");
    default:
      return check(error), "";
  }
}

}  // namespace interp_ext::cuda
