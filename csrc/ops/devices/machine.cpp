#include "ops/devices/machine.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace interp_ext {
namespace {

cpu::Caches find_caches() {
  // Only glibc has these, and on ARM it answers 0. The values that follow are typical.
  cpu::Caches caches{1 << 20, 32 << 20};
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) caches.level2 = bytes;
  // A larger one is shared by dozens of cores, or counts those of other chips too.
  if (const long bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0) {
    caches.level3 = std::min<int64_t>(caches.level3, bytes);
  }
#endif
  caches.level3 = caches.level3 * 3 / 4;
  return caches;
}

// The cores' worth of time that a container is given, or 0 if there is no limit.
double find_quota() {
  double time = 0, period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> time >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> time;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? time / period : 0;
}

double find_cores() {
  // OpenMP knows the process's affinity even after it has bound this thread to one core.
  const auto allowed = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_num_procs"));
  const double cores = allowed ? allowed() : std::thread::hardware_concurrency();
  const double quota = find_quota();
  return quota > 0 ? std::min(cores, quota) : cores;
}

}  // namespace

Machine& machine() {
  static Machine found{find_caches(), find_cores()};
  return found;
}

}  // namespace interp_ext
