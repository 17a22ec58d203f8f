// The entries to the kernels for whole images of bytes.
#pragma once

#include "core/preprocess.h"
#include "core/problem.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

void preprocess(const PreprocessProblem& problem, const Threads& threads);

// A plain resize of uint8 images is preprocessing with nothing to place or normalise. Returns
// false, having done nothing, for any other problem and where a plan is faster.
bool try_byte_images(const Problem& problem, const Threads& threads);

// Frees the filters that the calling thread keeps.
void forget_filters();

}  // namespace interp_ext::cpu
