// Takes the place of CUDA's runtime and driver, so that torch finds H100s. Their memory is the
// host's, and a launch is checked and noted but runs nothing. Functions that are not here go on to
// the real runtime, and fail.
#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <string>

struct CUstream_st {
  int device;
};

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

// For the tests to read.
extern "C" {
int stand_in_launches, stand_in_probes, stand_in_last_device;
cudaStream_t stand_in_last_stream;
}

namespace {

constexpr size_t kMemory = size_t(8) << 30;

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
std::atomic<cudaError_t> sticky_error = cudaSuccess;
std::atomic<cudaStream_t> captured = nullptr;
std::atomic<unsigned long long> captures = 0;

int setting(const std::string& name) {
  const char* value = std::getenv(("STAND_IN_" + name).c_str());
  return value ? std::atoi(value) : 0;
}

cudaError_t result(cudaError_t error = cudaSuccess) {
  if (sticky_error) error = sticky_error;
  if (error) last_error = error;
  return error;
}

template <class T, class Value>
cudaError_t answer(T* to, Value value) {
  if (to) *to = value;
  return cudaSuccess;
}

cudaError_t refused_in_capture() {
  return result(captured ? cudaErrorStreamCaptureUnsupported : cudaSuccess);
}

cudaError_t refused_in_strict_capture() {
  return capture_mode == cudaStreamCaptureModeRelaxed ? result() : refused_in_capture();
}

cudaError_t loading_error() {
  return cudaError_t(setting("LOADING_ERROR_" + std::to_string(current_device)));
}

cudaError_t enqueue(cudaStream_t stream) {
  if (stream && stream->device != current_device) return result(cudaErrorInvalidResourceHandle);
  if (captured && stream != captured) return result(cudaErrorStreamCaptureImplicit);
  stand_in_last_device = current_device, stand_in_last_stream = stream;
  return result();
}

int attribute(cudaDeviceAttr name) {
  switch (name) {
    case cudaDevAttrComputeCapabilityMajor:
      return setting("MAJOR") ?: 9;
    case cudaDevAttrMultiProcessorCount:
      return current_device == 0 ? 132 : 16;  // A whole card, or a slice of one.
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return 2048;
    case cudaDevAttrMaxBlocksPerMultiprocessor:
      return 32;
    case cudaDevAttrMaxRegistersPerMultiprocessor:
      return 64 << 10;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return 228 << 10;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return 48 << 10;
    case cudaDevAttrReservedSharedMemoryPerBlock:
      return 1 << 10;
    default:
      return 0;
  }
}

}  // namespace

// Devices and errors.

cudaError_t cudaGetDeviceCount(int* count) { return answer(count, setting("DEVICES") ?: 1); }
cudaError_t cudaGetDevice(int* device) { return answer(device, current_device); }
cudaError_t cudaSetDevice(int device) { return answer(&current_device, device); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return answer(can, 0); }
cudaError_t cudaDeviceSynchronize() { return refused_in_capture(); }
cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
  const cudaError_t error = result(last_error);
  last_error = cudaSuccess;
  return error;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) {
  return answer(value, attribute(name));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {.name = "Stand-in"};
  properties->major = attribute(cudaDevAttrComputeCapabilityMajor);
  properties->totalGlobalMem = kMemory;
  properties->l2CacheSize = 1 << 20;  // Keeps the benchmarks' large calls small.
  return cudaSuccess;
}

extern "C" int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* active) {
  return *flags = 0, *active = 1, 0;
}

// Kernels.

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, const void*) {
  ++stand_in_probes;
  return refused_in_strict_capture() ?: result(loading_error());
}

cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t stream) {
  const cudaError_t error = result(loading_error()) ?: enqueue(stream);
  if (++stand_in_launches == setting("FAULTY_LAUNCH")) {
    sticky_error = cudaErrorIllegalAddress;
    unsetenv("STAND_IN_FAULTY_LAUNCH");
  }
  return error;
}

// Memory.

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = bytes < kMemory ? std::aligned_alloc(512, bytes) : nullptr;
  return refused_in_strict_capture() ?: result(*memory ? cudaSuccess : cudaErrorMemoryAllocation);
}

cudaError_t cudaFree(void* memory) { return std::free(memory), cudaSuccess; }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return answer(free, *total = kMemory); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  std::memmove(to, from, bytes);
  return enqueue(stream);
}

// Streams and events. The host does all work as it is enqueued, so there is never any to wait for.

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return *least = 0, answer(greatest, -1);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return answer(stream, new CUstream_st{current_device});
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return refused_in_capture(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return result(); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return answer(event, new CUevent_st);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  return answer(&event->time, std::chrono::steady_clock::now());
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const std::chrono::duration<float, std::milli> elapsed = end->time - start->time;
  return answer(milliseconds, elapsed.count());
}

cudaError_t cudaEventQuery(cudaEvent_t) { return result(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return refused_in_capture(); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

// Graphs. Only the rules of capturing are kept here. sitecustomize.py replays.

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode), cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return ++captures, answer(&captured, stream);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return captured = nullptr, answer(graph, cudaGraph_t(stream));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return answer(status, cudaStreamCaptureStatus(stream && stream == captured));
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
  answer(id, captures.load()), answer(graph, cudaGraph_t(stream));
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* ready, cudaGraph_t graph,
                                          unsigned long long) {
  return answer(ready, cudaGraphExec_t(graph));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t, cudaGraphNode_t*, size_t* n) { return answer(n, 1); }
cudaError_t cudaGraphDestroy(cudaGraph_t) { return cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return cudaSuccess; }
