#include "ops/devices/gpus.h"

#include <c10/util/Exception.h>
#include <c10/util/env.h>

#include <array>
#include <atomic>
#include <mutex>
#include <set>
#include <string>

#include "core/export.h"
#include "ops/devices/cuda.h"

namespace interp_ext {
namespace {

// The Python package replaces these with what it knows of the build, and the exact commands.
std::string no_cuda_reason = "the build had no CUDA toolkit. Give it one";
std::string then_rebuild = ", then rebuild interp_ext.";

// Empty if the kernels serve the device.
std::string excuse_for([[maybe_unused]] c10::DeviceIndex device) {
#ifdef INTERP_EXT_CUDA
  if (c10::utils::get_env("INTERP_EXT_CUDA") == "0") {
    return "INTERP_EXT_CUDA=0 is set, so torch resizes CUDA tensors. Unset it to use interp_ext's "
           "kernels.";
  }
  const auto misfit = find_misfit(device);
  if (!misfit) return "";
  const std::string capability = c10::str(misfit->major, ".", misfit->minor);
  return "interp_ext's kernels can't run on a GPU of compute capability " + capability +
         ", so torch resizes its tensors. The reason: " +
         (misfit->major < 7
              ? "they need 7.0 or later."
              : misfit->reason + ". Put " + capability + " in TORCH_CUDA_ARCH_LIST" + then_rebuild);
#else
  return "interp_ext was built without CUDA kernels, so torch resizes CUDA tensors. The reason: " +
         no_cuda_reason + then_rebuild;
#endif
}

// Eight GPUs of one kind get one warning between them.
bool is_news(const std::string& excuse) {
  static std::mutex mutex;
  static std::set<std::string> told;
  const std::lock_guard lock(mutex);
  return told.insert(excuse).second;
}

}  // namespace

bool has_cuda_kernels(c10::DeviceIndex device) {
  enum class Verdict : uint8_t { unknown, served, unserved };
  static std::array<std::atomic<Verdict>, 128> verdicts;
  std::atomic<Verdict>& verdict = verdicts.at(device);
  if (verdict == Verdict::unknown) {
    const std::string excuse = excuse_for(device);
    verdict = excuse.empty() ? Verdict::served : Verdict::unserved;
    // The newline keeps torch's own note apart from a command that the user may copy.
    if (!excuse.empty() && is_news(excuse)) TORCH_WARN(excuse, "\n");
  }
  return verdict == Verdict::served;
}

// These two are for the Python package, which does not link to this library.

INTERP_EXPORT bool interp_ext_has_cuda_kernels(c10::DeviceIndex device) {
  return has_cuda_kernels(device);
}

INTERP_EXPORT void interp_ext_describe_build(const char* reason, const char* remedy) {
  no_cuda_reason = reason;
  then_rebuild = remedy;
}

}  // namespace interp_ext
