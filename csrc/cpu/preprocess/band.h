// One thread's piece of a batch.
#pragma once

#include "core/preprocess.h"

namespace interp_ext::cpu {

// Some rows of one image's canvas, in the channels that are filtered together: 1, 3 or 4 of them,
// or all of a premultiplied image's.
struct Band {
  int64_t image;
  Span channels, rows;
};

void write_band(const PreprocessProblem& problem, const Band& band);

}  // namespace interp_ext::cpu
