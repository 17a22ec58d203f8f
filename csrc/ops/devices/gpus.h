// Which GPUs the CUDA kernels serve. It is in every build, with or without those kernels.
#pragma once

#include <c10/core/Device.h>

namespace interp_ext {

// If not, the work must go to torch's ops, and the user has been warned once, with the fix. The GPU
// is asked only the first time, in a way that is safe while a graph is being captured.
bool has_cuda_kernels(c10::DeviceIndex device);

}  // namespace interp_ext
