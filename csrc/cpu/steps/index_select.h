// Copies chosen elements bit for bit, between any strides. That is the whole of a nearest resize.
// It also gathers strided or sparsely read data into the dense form that the filters need.
#pragma once

#include "cpu/steps/step.h"

namespace interp_ext::cpu {

// From about this many bytes memcpy beats vector stores, because it writes whole cache lines
// without reading them first.
constexpr int64_t kLongCopy = 32 << 10;

// In a slot that has indices, target i is a copy of source indices[i]. Other slots are unchanged.
// Indices ascend, except in a slot into which a plan has joined short rows.
using SlotIndices = std::array<std::vector<int64_t>, kSlots>;
StepPointer make_index_select(SlotIndices indices);

// Describes a `slot` that is contiguous in the target, and each of whose pixels is contiguous in
// the source.
struct PixelRow {
  int slot;
  int64_t pixel_bytes, source_stride, source_length;
};
// As above, but may make a whole vector of that row at a time, by shuffling loaded vectors.
StepPointer make_index_select(SlotIndices indices, const PixelRow& row);

}  // namespace interp_ext::cpu
