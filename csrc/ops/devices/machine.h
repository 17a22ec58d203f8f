// What the CPU kernels need to know of the machine.
#pragma once

#include "cpu/runtime/caches.h"

namespace interp_ext {

struct Machine {
  cpu::Caches caches;
  double cores;  // How many this process can keep busy. A container's quota may allow a fraction.
};

// Found on the first call. Only tests and tuning change it.
Machine& machine();

}  // namespace interp_ext
