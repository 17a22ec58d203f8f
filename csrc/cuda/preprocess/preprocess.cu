// The two kernels that filter. plan.h says how they fit together.
#include <algorithm>
#include <set>

#include "cuda/device.cuh"
#include "cuda/halves.cuh"
#include "cuda/preprocess/preprocess.h"
#include "cuda/preprocess/tables.h"

namespace interp_ext::cuda {
namespace preprocessing {
namespace {

// The bytes of one pixel in one group of channels.
struct Pixel {
  int bytes[kGroupChannels];

  __device__ __forceinline__ static Pixel unpacked(uint32_t word) {
    Pixel pixel;
#pragma unroll
    for (int c = 0; c < kGroupChannels; ++c) pixel.bytes[c] = word >> 8 * c & 0xff;
    return pixel;
  }

  __device__ __forceinline__ uint32_t packed() const {
    uint32_t word = 0;
#pragma unroll
    for (int c = 0; c < kGroupChannels; ++c) word |= uint32_t(bytes[c]) << 8 * c;
    return word;
  }

  // Replaces each colour with change(colour, alpha). Alpha is the last of 2 or 4 channels.
  template <class Change>
  __device__ __forceinline__ void change_colours(int channels, Change change) {
    const int alpha = channels == 2 ? bytes[1] : bytes[3];
#pragma unroll
    for (int c = 0; c < kGroupChannels - 1; ++c) {
      if (c < channels - 1) bytes[c] = change(bytes[c], alpha);
    }
  }
};

// Visible output `target` along one side of a job. read(input) gives the Pixel at that input.
template <class Read>
__device__ __forceinline__ Pixel filtered(const Workspace& workspace, const Job& job, int side,
                                          int target, Read read) {
  const int outputs = job.sides[side].count;
  const int* table = workspace.words + job.table(side);
  const int* entry = table + 1 + target;
  const int bits = __ldg(table), first = __ldg(entry), taps = __ldg(entry + outputs);
  const int* weights = entry + 2 * outputs;
  int sums[kGroupChannels] = {};
#pragma unroll 2
  for (int tap = 0; tap < taps; ++tap) {
    const int weight = __ldg(weights + int64_t(tap) * outputs);
    const Pixel pixel = read(first + tap);
#pragma unroll
    for (int c = 0; c < kGroupChannels; ++c) sums[c] += weight * pixel.bytes[c];
  }
  Pixel result;
#pragma unroll
  for (int c = 0; c < kGroupChannels; ++c) {
    result.bytes[c] = to_byte(sums[c] + rounding_half(bits), bits);
  }
  return result;
}

// This thread's pixel, in one of several planes of that size that are cut into tiles.
struct Spot {
  int plane, row, column;

  __device__ __forceinline__ Spot(int block, int rows, int columns) {
    const int across = tiles_along(columns, kTileColumns), down = tiles_along(rows, kTileRows);
    column = block % across * kTileColumns + threadIdx.x % kTileColumns;
    row = block / across % down * kTileRows + threadIdx.x / kTileColumns;
    plane = block / across / down;
  }
};

// The last job that starts at or before this block. One without blocks is never that.
__device__ __forceinline__ const Job& job_of_block(const Workspace& workspace) {
  int low = 0;
  for (int high = workspace.images; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    const bool has_started = __ldg(&workspace.jobs[middle].first_block) <= int(blockIdx.x);
    low = has_started ? middle : low, high = has_started ? high : middle;
  }
  return workspace.jobs[low];
}

__global__ void __launch_bounds__(kThreads)
    first_kernel(const __grid_constant__ Workspace workspace) {
  const Job& job = job_of_block(workspace);
  const int rows = job.between_rows(), columns = job.between_columns();
  const auto [group, row, column] = Spot(blockIdx.x - job.first_block, rows, columns);
  if (row >= rows || column >= columns) return;

  const int side = job.height_first ? kHeight : kWidth;
  const int line = job.first_source + (job.height_first ? column : row);
  const int channels = min(kGroupChannels, workspace.channels - group * kGroupChannels);
  const int64_t stride = job.sides[side].stride, channel_stride = job.channel_stride;
  const uint8_t* start =
      job.data + group * kGroupChannels * channel_stride + line * job.sides[1 - side].stride;
  const bool premultiplies = job.premultiplies;
  const auto read = [&](int input) {
    Pixel pixel;
#pragma unroll
    for (int c = 0; c < kGroupChannels; ++c) {
      pixel.bytes[c] = c < channels ? __ldg(start + input * stride + c * channel_stride) : 0;
    }
    if (premultiplies) {
      pixel.change_colours(channels, [](int c, int alpha) { return premultiplied(c, alpha); });
    }
    return pixel;
  };
  const Pixel pixel = filtered(workspace, job, side, job.height_first ? row : column, read);
  workspace.words[job.between() + (int64_t(group) * rows + row) * columns + column] =
      pixel.packed();
}

// The plan of `second`, for some of the channels. `Real` is what they are normalised in.
template <class Real>
struct Second {
  struct Levels {
    Real gain, bias, fill;
  };

  Workspace workspace;
  void* target;
  int height, width, first_group, groups;
  int64_t image_stride, channel_stride, row_stride, pixel_stride;
  Levels levels[kChannelsPerLaunch];
};

template <Scalar type>
using RealOf = std::conditional_t<type == Scalar::float64, double, float>;

template <Scalar type>
__device__ __forceinline__ void store(void* target, int64_t index, RealOf<type> value) {
  if constexpr (type == Scalar::float16 || type == Scalar::bfloat16) {
    static_cast<uint16_t*>(target)[index] = Half<type>::narrow(value);
  } else if constexpr (type == Scalar::uint8) {
    static_cast<uint8_t*>(target)[index] = uint8_t(value);
  } else {
    static_cast<RealOf<type>*>(target)[index] = value;
  }
}

// The pixel at that place among the job's visible outputs.
__device__ __forceinline__ Pixel resized(const Workspace& workspace, const Job& job, int group,
                                         int y, int x) {
  const int64_t columns = job.between_columns();
  const int* plane = workspace.words + job.between() + group * columns * job.between_rows();
  const int* line = plane + (job.height_first ? y * columns : x);
  const int64_t stride = job.height_first ? 1 : columns;
  const int first_source = job.first_source;
  const auto read = [&](int input) {
    return Pixel::unpacked(__ldg(line + (input - first_source) * stride));
  };
  Pixel pixel =
      filtered(workspace, job, job.height_first ? kWidth : kHeight, job.height_first ? x : y, read);
  if (job.premultiplies) {
    pixel.change_colours(workspace.channels,
                         [](int c, int alpha) { return unpremultiplied(c, alpha); });
  }
  return pixel;
}

template <Scalar type>
__global__ void __launch_bounds__(kThreads)
    second_kernel(const __grid_constant__ Second<RealOf<type>> plan) {
  const auto [plane, row, column] = Spot(blockIdx.x, plan.height, plan.width);
  if (row >= plan.height || column >= plan.width) return;
  const int image = plane / plan.groups, own_group = plane % plan.groups;
  const int group = plan.first_group + own_group;
  const Job& job = plan.workspace.jobs[image];
  const int y = row - job.sides[kHeight].offset;
  const int x = (job.flips ? plan.width - 1 - column : column) - job.sides[kWidth].offset;
  const bool is_covered =
      y >= 0 && y < job.sides[kHeight].count && x >= 0 && x < job.sides[kWidth].count;
  const Pixel pixel = is_covered ? resized(plan.workspace, job, group, y, x) : Pixel{};

  const int64_t start =
      image * plan.image_stride + row * plan.row_stride + column * plan.pixel_stride;
#pragma unroll
  for (int c = 0; c < kGroupChannels; ++c) {
    const int channel = group * kGroupChannels + c;
    if (channel >= plan.workspace.channels) break;
    const auto& [gain, bias, fill] = plan.levels[own_group * kGroupChannels + c];
    const RealOf<type> level = pixel.bytes[c];
    const RealOf<type> value = type == Scalar::uint8 ? level : std::fma(level, gain, bias);
    store<type>(plan.target, start + channel * plan.channel_stride, is_covered ? value : fill);
  }
}

const Work kFirstWork{"preprocess first", {"along the width", "along the height", "with alpha"}};

std::string second_name(Scalar type) {
  const char* const names[] = {"float64", "float32", "float16", "bfloat16", "uint8"};
  return std::string("preprocess second<") + names[int(type)] + ">";
}

int64_t longest_window(const Plan& plan, bool is_first) {
  int taps = 1;
  for (const Job& job : plan.jobs) {
    taps = std::max(taps, job.sides[job.height_first == is_first ? kHeight : kWidth].taps);
  }
  return taps;
}

void launch_first(const Plan& plan, const Workspace& workspace, const Context& context) {
  launch(first_kernel, workspace, plan.first_blocks, kThreads, 0, context, [&] {
    std::set<std::string> branches;
    for (const Job& job : plan.jobs) {
      branches.insert(kFirstWork.branches[job.height_first]);
      if (job.premultiplies) branches.insert(kFirstWork.branches[2]);
    }
    return Work{kFirstWork.kernel, {branches.begin(), branches.end()}, longest_window(plan, true)};
  });
}

template <Scalar type>
void launch_second(const PreprocessProblem& problem, const Plan& plan, const Workspace& workspace,
                   const Context& context) {
  using Real = RealOf<type>;
  Second<Real> second{.workspace = workspace,
                      .target = problem.target,
                      .height = int(problem.height),
                      .width = int(problem.width),
                      .image_stride = problem.image_stride,
                      .channel_stride = problem.channel_stride,
                      .row_stride = problem.row_stride,
                      .pixel_stride = problem.pixel_stride};
  const double tiles = double(workspace.images) * tiles_along(second.height, kTileRows) *
                       tiles_along(second.width, kTileColumns);
  for (int first = 0; first < workspace.channels; first += kChannelsPerLaunch) {
    const int channels = std::min(kChannelsPerLaunch, workspace.channels - first);
    for (int c = 0; c < channels; ++c) {
      const Channel& channel = problem.channels[first + c];
      second.levels[c] = {Real(channel.gain), Real(channel.bias), Real(channel.fill)};
    }
    second.first_group = first / kGroupChannels;
    second.groups = ceil_div(channels, kGroupChannels);
    launch(second_kernel<type>, second, checked_blocks(tiles * second.groups), kThreads, 0, context,
           [&] { return Work{second_name(type), {}, longest_window(plan, false)}; });
  }
}

}  // namespace
}  // namespace preprocessing

void preprocess(const PreprocessProblem& problem, const Context& context) {
  using namespace preprocessing;
  const Plan plan = make_plan(problem);
  const Workspace workspace{
      reinterpret_cast<Job*>(context.allocate(plan.jobs.size() * sizeof(Job))),
      reinterpret_cast<int*>(context.allocate(plan.words * sizeof(int))), int(plan.jobs.size()),
      int(problem.channels.size())};
  launch_tables(plan, workspace, context);
  if (plan.first_blocks > 0) launch_first(plan, workspace, context);
  // In the order of Scalar.
  constexpr decltype(&launch_second<Scalar::uint8>) kLaunchers[] = {
      launch_second<Scalar::float64>, launch_second<Scalar::float32>,
      launch_second<Scalar::float16>, launch_second<Scalar::bfloat16>,
      launch_second<Scalar::uint8>};
  kLaunchers[int(problem.type)](problem, plan, workspace, context);
}

std::vector<std::string> all_preprocess_variants() {
  using namespace preprocessing;
  std::vector<std::string> all = variants_of(kTablesWork);
  for (const std::string& variant : variants_of(kFirstWork)) all.push_back(variant);
  for (int type = 0; type <= int(Scalar::uint8); ++type) all.push_back(second_name(Scalar(type)));
  return all;
}

}  // namespace interp_ext::cuda
