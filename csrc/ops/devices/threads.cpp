#include "ops/devices/threads.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <pthread.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <cmath>
#include <exception>

#include "ops/devices/machine.h"

namespace interp_ext {
namespace {

// at::parallel_for is a template, so it would bind to our compiler's OpenMP runtime, which need not
// be torch's. torch_parallel_for is the same loop compiled inside torch. It turns an exception into
// a bare error code, so the first exception is saved here and thrown again afterwards.
void share(int64_t items, cpu::Threads::Work work) {
  struct Job {
    cpu::Threads::Work work;
    std::atomic_flag failed;
    std::exception_ptr error;
  } job{work};
  const auto run = [](int64_t first, int64_t end, void* context) {
    Job& job = *static_cast<Job*>(context);
    try {
      job.work(first, end);
    } catch (...) {
      if (!job.failed.test_and_set()) job.error = std::current_exception();
    }
  };
  const AOTITorchError status = torch_parallel_for(0, items, /*grain_size=*/1, run, &job);
  if (job.error) std::rethrow_exception(job.error);
  TORCH_CHECK(status == AOTI_TORCH_SUCCESS, "torch could not start its threads");
}

// A forked child inherits OpenMP's record of its worker threads but not the threads, and would wait
// for them forever. This library starts them even on calls that torch runs serially, so it ends
// them before every fork. Parent and child each start new ones when they need them.
void end_openmp_threads() {
  constexpr int kPauseSoft = 1;  // omp_pause_soft, which keeps the thread count.
  if (void* pause = dlsym(RTLD_DEFAULT, "omp_pause_resource_all")) {
    reinterpret_cast<int (*)(int)>(pause)(kPauseSoft);
  }
}

[[maybe_unused]] const int fork_handler = pthread_atfork(end_openmp_threads, nullptr, nullptr);

}  // namespace

cpu::Threads torch_threads() {
  const int count = at::in_parallel_region() ? 1 : at::get_num_threads();
  // torch wakes all of its threads, however few get work, which takes a little longer for each. If
  // there are more of them than cores, each must also wait for its turn. That takes about as long
  // as three shares of work, and threads save at least half of the work.
  const bool take_turns = count > std::ceil(machine().cores);
  return {count, share, take_turns ? 6.0 * count : 2 + std::max(0, count - 2) / 8.0};
}

}  // namespace interp_ext
