#include "cpu/preprocess/filters.h"

#include <numeric>

#include "cpu/preprocess/preprocess.h"
#include "cpu/runtime/recent.h"

namespace interp_ext::cpu {
namespace {

// What an axis's taps depend on.
struct AxisKey {
  std::optional<Axis> axis;
  int64_t first, end;
  Library library;

  bool operator==(const AxisKey&) const = default;
};

struct WidthKey {
  AxisKey axis;
  WidthFormat format;

  bool operator==(const WidthKey&) const = default;
};

constexpr int kKept = 16;
constexpr int64_t kLargestKept = 128 << 10;
thread_local Recent<WidthKey, Width, kKept> widths;
thread_local Recent<AxisKey, Height, kKept> heights;

bool copies(const AxisKey& key) { return !key.axis || is_nearest(key.axis->filter); }

std::vector<int64_t> copied_sources(const AxisKey& key) {
  if (key.axis && key.library == Library::torch) {
    return nearest_indices(*key.axis, {key.first, key.end});
  }
  std::vector<int64_t> sources(key.end - key.first);
  std::iota(sources.begin(), sources.end(), key.first);
  if (!key.axis) return sources;
  for_each_pillow_nearest(key.axis->in, key.axis->out, key.end, [&](int64_t d, int64_t source) {
    if (d >= key.first) sources[d - key.first] = source;
  });
  return sources;
}

struct FixedPointTable {
  Table table;
  int bits = 0;
};

FixedPointTable table_of(const AxisKey& key) {
  FixedPointTable made;
  if (copies(key)) {
    for (const int64_t source : copied_sources(key))
      made.table.windows.push_back({source, source + 1});
    made.table.starts.resize(made.table.size());
    std::iota(made.table.starts.begin(), made.table.starts.end(), 0);
    made.table.weights.assign(made.table.size(), 1);
    return made;
  }
  const Axis& axis = *key.axis;
  made.table = make_table(axis, false, {key.first, key.end});
  made.bits = key.library == Library::pillow
                  ? kMostFractionBits
                  : std::min({fraction_bits(made.table), fraction_bits(axis, {0, key.first}),
                              fraction_bits(axis, {key.end, axis.out})});
  return made;
}

}  // namespace

std::shared_ptr<const Width> width_filter(const Image& image, Span visible, PixelFormat source,
                                          bool interleaved) {
  const WidthKey key{{image.width.axis, visible.first, visible.end, image.library},
                     {source, interleaved, image.flips}};
  if (auto kept = widths.find(key)) return kept;
  auto [table, bits] = table_of(key.axis);
  const Span sources = table.sources();
  for (Span& window : table.windows)
    window = {window.first - sources.first, window.end - sources.first};
  const auto made =
      std::make_shared<Width>(Width{sources, make_width_filter(table, bits, key.format)});
  if (made->filter->table_bytes() <= kLargestKept) widths.keep(key, made);
  return made;
}

std::shared_ptr<const Height> height_filter(const Image& image, Span visible) {
  const AxisKey key{image.height.axis, visible.first, visible.end, image.library};
  if (auto kept = heights.find(key)) return kept;
  const auto made = std::make_shared<Height>();
  if (copies(key)) {
    made->rows = copied_sources(key);
  } else {
    auto [table, bits] = table_of(key);
    made->rows = table.compact();
    made->filter.emplace(table, bits);
  }
  const int64_t bytes =
      made->rows.capacity() * sizeof(int64_t) + (made->filter ? made->filter->table_bytes() : 0);
  if (bytes <= kLargestKept) heights.keep(key, made);
  return made;
}

void forget_filters() {
  widths = {};
  heights = {};
}

}  // namespace interp_ext::cpu
