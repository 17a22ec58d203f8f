#pragma once

#include <c10/core/Allocator.h>

namespace interp_ext {

// torch's CPU allocator, except that large blocks get huge pages where the system has them. On a
// large fresh output, faults of 4 KiB pages cost several times the resize itself. One freed block
// is kept for reuse.
c10::Allocator* output_allocator();

// Gives that block back to the system.
void release_spare_output();

}  // namespace interp_ext
