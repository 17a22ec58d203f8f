// Shrinks planar volumes to one pixel each, without antialiasing. A plan would go through three
// steps for each volume, with hardly a lane of its vectors in use.
#pragma once

#include "core/problem.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

// Returns false, having done nothing, for any other kind of problem.
bool try_one_pixel(const Problem& problem, const Threads& threads);

}  // namespace interp_ext::cpu
