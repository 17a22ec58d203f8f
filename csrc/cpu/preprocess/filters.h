// The filters of an image's axes. Each thread keeps its last few, as sizes often repeat.
#pragma once

#include <memory>

#include "core/preprocess.h"
#include "cpu/bytes/height.h"
#include "cpu/bytes/width.h"

namespace interp_ext::cpu {

// Both make only the outputs `visible`, and count targets from the first of those.

struct Width {
  Span sources;  // The filter counts its sources from the first of these.
  WidthFilterPointer filter;
};

struct Height {
  std::vector<int64_t> rows;  // The source rows that are read. The filter counts only these.
  std::optional<HeightFilter> filter;  // Nothing if each target is a copy of one of `rows`.
};

std::shared_ptr<const Width> width_filter(const Image& image, Span visible, PixelFormat source,
                                          bool interleaved);
std::shared_ptr<const Height> height_filter(const Image& image, Span visible);

// Each thread calls this when it has done its part of a call.
void forget_large_filters();

}  // namespace interp_ext::cpu
