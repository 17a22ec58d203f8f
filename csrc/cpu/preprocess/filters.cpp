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

// Small filters are kept from call to call. A large one is kept only for the rest of its call.
template <class Key, class Filter>
struct Kept {
  using Pointer = std::shared_ptr<const Filter>;

  Pointer find(const Key& key) const {
    const Pointer found = small.find(key);
    return found ? found : large.find(key);
  }

  void keep(const Key& key, Pointer filter, int64_t bytes) {
    bytes <= 128 << 10 ? small.keep(key, filter) : large.keep(key, filter);
  }

  Recent<Key, Filter, 16> small;
  Recent<Key, Filter, 1> large;
};

thread_local Kept<WidthKey, Width> widths;
thread_local Kept<AxisKey, Height> heights;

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
  widths.keep(key, made, made->filter->table_bytes());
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
  heights.keep(key, made, bytes_of(made->rows) + (made->filter ? made->filter->table_bytes() : 0));
  return made;
}

void forget_large_filters() {
  widths.large = {};
  heights.large = {};
}

void forget_filters() {
  widths = {};
  heights = {};
}

}  // namespace interp_ext::cpu
