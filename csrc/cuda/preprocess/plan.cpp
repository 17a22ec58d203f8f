#include "cuda/preprocess/plan.h"

#include <algorithm>
#include <stdexcept>

namespace interp_ext::cuda::preprocessing {
namespace {

Axis axis_of(const ImageAxis& side) {
  return side.axis.value_or(repeating_axis(side.in, side.out));
}

uint8_t find_kind(const Axis& axis, std::vector<Axis>& kinds) {
  const Axis kind = with_lengths(axis, 1, 1);
  const size_t index = std::ranges::find(kinds, kind) - kinds.begin();
  if (index == kinds.size()) kinds.push_back(kind);
  if (index >= kAxisKinds || with_lengths(kind, axis.in, axis.out) != axis) {
    throw std::logic_error("interp_ext: preprocess can't describe an axis to the GPU");
  }
  return index;
}

Side describe_side(const ImageAxis& side, Span visible) {
  return {side.stride,
          int(side.in),
          int(side.out),
          int(side.offset + visible.first),
          int(visible.first),
          int(visible.size()),
          int(window_bound(axis_of(side)))};
}

Span sources_of(const ImageAxis& side, Span visible, Library library) {
  const Axis axis = axis_of(side);
  if (library == Library::pillow && is_nearest(axis.filter)) {
    Span sources{};
    for_each_pillow_nearest(side.in, side.out, visible.end, [&](int64_t output, int64_t input) {
      if (output == visible.first) sources.first = input;
      sources.end = input + 1;
    });
    return sources;
  }
  return with_coordinate_type(axis, [&]<class Real>(Real) {
    return Span{Taps<Real>(axis, visible.first).window.first,
                Taps<Real>(axis, visible.end - 1).window.end};
  });
}

Job describe_job(const Image& image, const PreprocessProblem& problem, std::vector<Axis>& kinds) {
  Span rows = image.height.visible(problem.height), columns = image.width.visible(problem.width);
  Span sources{0, 0};
  if (rows.size() <= 0 || columns.size() <= 0) {
    rows = columns = {0, 0};
  } else {
    sources = image.height_first ? sources_of(image.width, columns, image.library)
                                 : sources_of(image.height, rows, image.library);
  }
  return {
      .data = image.data,
      .channel_stride = image.channel_stride,
      .sides = {describe_side(image.height, rows), describe_side(image.width, columns)},
      .first_source = int(sources.first),
      .sources = int(sources.size()),
      .kinds = {find_kind(axis_of(image.height), kinds), find_kind(axis_of(image.width), kinds)},
      .is_pillow = image.library == Library::pillow,
      .height_first = image.height_first,
      .premultiplies = image.premultiplies,
      .flips = image.flips};
}

}  // namespace

int checked_blocks(double blocks) {
  if (blocks > INT32_MAX)
    throw std::length_error("interp_ext: the batch is too large for a launch");
  return int(blocks);
}

Plan make_plan(const PreprocessProblem& problem) {
  const int64_t groups = ceil_div(problem.channels.size(), kGroupChannels);
  Plan plan;
  for (const Image& image : problem.images) {
    Job& job = plan.jobs.emplace_back(describe_job(image, problem, plan.kinds));
    job.memory = plan.words;
    job.first_block = plan.first_blocks;
    const int rows = job.between_rows(), columns = job.between_columns();
    plan.first_blocks =
        checked_blocks(plan.first_blocks + double(groups) * tiles_along(rows, kTileRows) *
                                               tiles_along(columns, kTileColumns));
    plan.words = job.between() + groups * rows * columns;
  }
  return plan;
}

}  // namespace interp_ext::cuda::preprocessing
