// Checks a recipe against its images, and works out what the kernels are to do with each.
#pragma once

#include <c10/util/SmallVector.h>

#include <array>

#include "core/preprocess.h"
#include "ops/preprocess/recipe.h"

namespace interp_ext {

struct Batch {
  c10::SmallVector<Image, 1> images;
  c10::SmallVector<Channel, 4> channels;
  int64_t height = 0, width = 0;  // Of the canvas.

  std::array<int64_t, 4> sizes() const {
    return {std::ssize(images), std::ssize(channels), height, width};
  }
};

// Raises for any bad argument, with the index of the image that it is bad for.
Batch describe_batch(Sources sources, const Recipe& recipe);

// Whether any image has a byte at or after `first`, and before `end`.
bool reads_between(const Batch& batch, const void* first, const void* end);

// The next two are for sizes that may be symbolic. They leave most checks to describe_batch, so
// that a compiled graph has no guards on sizes and boxes.

// The number of images that `recipe` has values for, or 1 if it has the same for all.
int64_t listed_images(const Recipe& recipe);

// The size that image `index` is resized to, given its height and width.
std::array<c10::SymInt, 2> resized_size(const Recipe& recipe, int64_t index, c10::SymInt height,
                                        c10::SymInt width);

}  // namespace interp_ext
