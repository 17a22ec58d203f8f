// The allocator of CPU outputs.
#pragma once

#include <c10/core/Allocator.h>

namespace interp_ext {

// torch's CPU allocator, except that large blocks get huge pages where the system has them. For a
// large new output, faulting in 4 KiB pages costs several times the resize itself. One freed block
// is kept for reuse.
c10::Allocator* output_allocator();

// Gives that block back to the system.
void release_spare_output();

}  // namespace interp_ext
