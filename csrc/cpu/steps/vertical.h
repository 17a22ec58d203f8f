// Filters along a slot that has contiguous runs inside it, such as the height of an image, or its
// width if it has many interleaved channels. Each target is a weighted sum of whole runs, so every
// lane of a vector has the same weight.
#pragma once

#include "cpu/steps/step.h"

namespace interp_ext::cpu {

// Whether the step can convert from or to that type by itself, with its sums in `sum`.
bool vertical_reads(Scalar from, Scalar sum);
bool vertical_writes(Scalar to, Scalar sum);

StepPointer make_vertical(const Table& table, int slot, Scalar from, Scalar sum, Scalar to);
// The estimated cost of one line whose runs have `run` elements.
double vertical_cycles(const Table& table, int64_t run, Scalar sum);

// vertical_streaming reads each source once, for data that does not fit the core's own caches. It
// writes the type `sum`. Runs of up to kShortStreamedRun bytes are prefetched in address order.
constexpr int64_t kShortStreamedRun = 4096;
bool streaming_pays(const Table& table, int64_t run, Scalar sum);
StepPointer make_vertical_streaming(const Table& table, int slot, Scalar from, Scalar sum);

}  // namespace interp_ext::cpu
