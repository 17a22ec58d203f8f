#include "ops/devices/engines.h"

#include <ATen/Version.h>
#include <c10/util/Exception.h>
#include <dlfcn.h>

#include <atomic>
#include <span>
#include <string>

#include "core/export.h"
#include "ops/devices/machine.h"

namespace interp_ext {
namespace {

// Best first. A CPU that runs one of them runs all that follow it.
constexpr const char* kInstructionSets[] = {"avx512", "avx2", "portable"};

// Asking torch, rather than the CPU, honours ATEN_CPU_CAPABILITY.
std::span<const char* const> allowed_instruction_sets() {
  const std::string best = at::get_cpu_capability();
  return std::span(kInstructionSets).subspan(best == "AVX512" ? 0 : best == "AVX2" ? 1 : 2);
}

std::string folder_of_this_library() {
  Dl_info library;
  dladdr(kInstructionSets, &library);
  const std::string path = library.dli_fname;
  return path.substr(0, path.rfind('/') + 1);
}

class Choice {
 public:
  Choice() { load(allowed_instruction_sets().front()); }

  // A failure is reported by the first call, as throwing while a library loads ends the process.
  void load(const char* instruction_set) {
    const std::string path = folder_ + "libinterp_ext_cpu_" + instruction_set + ".so";
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* symbol = library ? dlsym(library, cpu::kEngineSymbol) : nullptr;
    use(symbol ? reinterpret_cast<cpu::GetEngine*>(symbol)(machine().caches) : nullptr);
    if (!symbol) failure_ = dlerror();
  }

  void use(const cpu::Engine* engine) {
    engine_ = engine;
    failure_.clear();
  }

  const cpu::Engine* engine() const {
    const cpu::Engine* engine = engine_;
    TORCH_CHECK(engine || failure_.empty(),
                "interp_ext could not load its CPU kernels, which must ",
                "stay in the folder of libinterp_ext.so: ", failure_);
    return engine;
  }

  void forget_plans() const {
    if (const cpu::Engine* engine = engine_) engine->forget_plans();
  }

 private:
  const std::string folder_ = folder_of_this_library();
  std::atomic<const cpu::Engine*> engine_;
  std::string failure_;
} choice;

}  // namespace

const cpu::Engine* chosen_engine() { return choice.engine(); }

void forget_plans() { choice.forget_plans(); }

// The name of the `rank`-th best engine that may run here, or null past the last.
INTERP_EXPORT const char* interp_ext_instruction_set(size_t rank) {
  const auto allowed = allowed_instruction_sets();
  return rank < allowed.size() ? allowed[rank] : nullptr;
}

// The next three are for tests and tuning. No other thread may be resizing at the time.

INTERP_EXPORT void interp_ext_use_instruction_set(const char* name) { choice.load(name); }

// Plans as for another machine, from the next time that an instruction set is chosen.
INTERP_EXPORT void interp_ext_assume_machine(int level2, int level3, int cores) {
  machine() = {{level2, level3}, double(cores)};
}

// Null sends CPU tensors to the fallback, as if the CPU were a device without kernels.
INTERP_EXPORT void interp_ext_use_cpu_engine(const cpu::Engine* engine) { choice.use(engine); }

}  // namespace interp_ext
