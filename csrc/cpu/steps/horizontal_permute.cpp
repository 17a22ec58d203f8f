// Filters within a dense row, where every lane has taps of its own. To get each lane its source,
// one or two consecutive vectors of the row are loaded and permuted, so no gather is needed.
//
// When shrinking, the sources of a whole vector of targets lie too far apart for that. So the work
// is cut into "leaves". A leaf is a vector of partial sums for lanes / `depth` targets, with
// `depth` consecutive taps of each side by side. Adding neighbouring lanes folds `depth` leaves
// into one vector of targets. At depth 1 a leaf is a vector of targets, and at the full depth it is
// one target's dot product. A leaf takes as many "rounds", of one multiply-add each, as its taps
// need.
#include <limits>

#include "cpu/simd/simd.h"
#include "cpu/steps/horizontal.h"

namespace interp_ext::cpu {

constexpr double kNever = std::numeric_limits<double>::infinity();

#ifdef INTERP_CAN_PERMUTE

namespace {

// The estimated cost of one row at that depth, or kNever if a leaf would not fit two vectors.
double cycles_at(const Table& table, int64_t channels, int lanes, int depth) {
  const int64_t elements = table.size() * channels;
  const int64_t per_leaf = std::min<int64_t>(lanes / depth, elements);
  const double ratio = double(table.sources().size()) / table.size();
  const double taps = double(table.weights.size()) / table.size();
  const int64_t pixels =
      ceil_div(per_leaf, channels) + (per_leaf % channels && channels % per_leaf);
  const double reach = ((pixels - 1) * ratio + depth) * channels;
  if (reach > 2 * lanes + channels) return kNever;
  const double rounds = ceil_div(elements, per_leaf) * std::ceil(taps / depth);
  const double folds = ceil_div(elements, lanes) * (depth - 1);
  return rounds * (reach > lanes ? 2 : 1.2) + folds * 4 + ceil_div(elements, lanes) + 2;
}

template <class T>
class PermutingHorizontal final : public FilterStep {
 public:
  static constexpr int kLanes = Vec<T>::size();

  PermutingHorizontal(const Table& table, int slot, int64_t channels)
      : FilterStep(table, slot, kGranule), channels_(channels) {}

  // Builds the selectors and weights. False if some leaf's sources do not fit two vectors.
  bool pack(const Table& table, int depth) {
    depth_ = depth;
    const int per_leaf = kLanes / depth;
    leaves_.assign(ceil_div(table.size() * channels_, kLanes) * depth, {});
    int32_t* selectors = selectors_.zeros<int32_t>(leaves_.size() * kLanes * kDwords);

    std::vector<Table::TapList> lists(table.size());
    for (int64_t d = 0; d < table.size(); ++d) lists[d] = table.taps(d);
    // Calls visit(lane, list, first source element) for each target of a leaf that has taps.
    const auto for_each_target = [&](size_t leaf, auto visit) INTERP_LAMBDA {
      const int64_t element = leaf * per_leaf;
      int64_t d = channels_ == 1 ? element : element / channels_, c = element - d * channels_;
      for (int lane = 0; lane < kLanes && d < table.size(); lane += depth) {
        if (lists[d].count > 0) visit(lane, lists[d], lists[d].first * channels_ + c);
        if (++c == channels_) c = 0, ++d;
      }
    };

    int64_t reach = 0;
    for (size_t i = 0; i < leaves_.size(); ++i) {
      int64_t first = std::numeric_limits<int64_t>::max(), end = 0, taps = 0;
      for_each_target(i, [&](int, const Table::TapList& list, int64_t source) {
        first = std::min(first, source);
        end = std::max(end, source + (std::min<int64_t>(depth, list.count) - 1) * channels_ + 1);
        taps = std::max(taps, list.count);
      });
      leaves_[i] = {taps ? first : 0, (taps + depth - 1) >> __builtin_ctz(depth), 0};
      reach = std::max(reach, end - first);
      if (reach > 2 * kLanes) return false;
    }
    // If the loaded vectors also hold each lane's next tap, one load serves two rounds.
    const bool wide = reach > kLanes;
    const bool paired = depth == 1 && reach + channels_ <= (wide ? 2 : 1) * kLanes &&
                        table.weights.size() > 1.2 * table.size();
    int64_t total_rounds = 0, common_rounds = round_up(leaves_[0].rounds, 2);
    for (Leaf& leaf : leaves_) {
      leaf.rounds += paired && leaf.rounds % 2;
      leaf.first_round = std::exchange(total_rounds, total_rounds + leaf.rounds);
      if (leaf.rounds != common_rounds) common_rounds = kAnyRounds;
    }
    kernel_ = wide ? kernel_for<2>(paired, common_rounds) : kernel_for<1>(paired, common_rounds);

    T* weights = weights_.zeros<T>(total_rounds * kLanes);
    for (size_t i = 0; i < leaves_.size(); ++i, selectors += kLanes * kDwords) {
      const Leaf leaf = leaves_[i];
      for_each_target(i, [&](int lane, const Table::TapList& list, int64_t source) {
        for (int k = 0; k < depth && k < list.count; ++k) {
          for (int dword = 0; dword < kDwords; ++dword) {
            selectors[(lane + k) * kDwords + dword] =
                (source + k * channels_ - leaf.first) * kDwords + dword;
          }
          T* to = weights + leaf.first_round * kLanes + lane + k;
          for (int64_t tap = k; tap < list.count; tap += depth, to += kLanes)
            *to = list.weights[tap];
        }
      });
    }
    mark_unused(weights, total_rounds * kLanes);
    if (wide && paired && common_rounds <= 4 && common_rounds != kAnyRounds)
      find_halving_leaves(weights);
    return true;
  }

  void run(const View& from, const View& to, StepContext& context) const override {
    const Geometry geometry{to.box[slot_].first * channels_ / kLanes * depth_,
                            to.box[slot_].size() * channels_, from.box[slot_].first * channels_};
    const int64_t row_bytes = from.box[slot_].size() * channels_ * sizeof(T);
    LinesAround(from, to, slot_).for_each([&](Lines lines) {
      // Every load starts inside its row, so it reads at most kOverread bytes past it. Rows that
      // end nearer than that to the end of the tensor are filtered from a padded copy.
      for (; lines.count > 0; --lines.count) {
        const int64_t last = lines.count - 1;
        const char* row = lines.from + last * lines.from_stride;
        if (from.limit - row >= row_bytes + kOverread) break;
        char* copy = context.scratch.reserve<char>(row_bytes);
        std::memcpy(copy, row, row_bytes);
        filter({copy, lines.to + last * lines.to_stride, 1, 0, 0}, geometry, context.prefetcher);
      }
      filter(lines, geometry, context.prefetcher);
    });
  }

  int64_t table_bytes() const override {
    return FilterStep::table_bytes() + bytes_of(leaves_) + selectors_.capacity() +
           weights_.capacity();
  }

 private:
  static constexpr int kDwords = sizeof(T) / 4, kAnyRounds = 0;

  struct Leaf {
    int64_t first;                // The source element at which its first load starts.
    int64_t rounds, first_round;  // How many, and the first one's index in `weights_`.
    bool halves;                  // See find_halving_leaves.
  };

  struct Geometry {
    int64_t first_leaf, elements, origin;
  };

  void filter(const Lines& lines, const Geometry& geometry, Prefetcher& prefetcher) const {
    prefetcher = (this->*kernel_)(lines, geometry, prefetcher);
  }

  // AVX2 takes three instructions to select from two vectors, and one more to skip weights of 0. A
  // leaf that reads every other source and has no such weight needs one in all, if its lanes are
  // put in order only at the end. That is most leaves in the gradient of doubling.
  static constexpr bool kHasHalving = kVectorBytes == 32 && sizeof(T) == 4;

  void find_halving_leaves(T* weights) {
    const int32_t* selectors = selectors_.data<int32_t>();
    for (size_t i = 0; kHasHalving && channels_ == 1 && i < leaves_.size();
         ++i, selectors += kLanes) {
      Leaf& leaf = leaves_[i];
      T *first = weights + leaf.first_round * kLanes, *end = first + leaf.rounds * kLanes;
      leaf.halves = std::count(first, end, 0) == 0;
      for (int lane = 0; lane < kLanes; ++lane) leaf.halves &= selectors[lane] == 2 * lane;
      for (; leaf.halves && first < end; first += kLanes)
        std::swap_ranges(first + 2, first + 4, first + 4);
    }
  }

  template <int kRounds>
  INTERP_INLINE static Vec<T> sum_halving(const T* source, const T* weights) {
    Vec<T> sum(0);
#ifdef CPU_CAPABILITY_AVX2
    if constexpr (kHasHalving) {
      for (int k = 0; k < kRounds; k += 2) {
        const __m256 low = _mm256_loadu_ps(source + k), high = _mm256_loadu_ps(source + k + kLanes);
        sum = _mm256_fmadd_ps(_mm256_loadu_ps(weights + k * kLanes),
                              _mm256_shuffle_ps(low, high, 0b10001000), sum);
        sum = _mm256_fmadd_ps(_mm256_loadu_ps(weights + (k + 1) * kLanes),
                              _mm256_shuffle_ps(low, high, 0b11011101), sum);
      }
      sum = widen<T, T>(unzip_qwords(bits_of(sum)));
    }
#endif
    return sum;
  }

  // How a leaf is summed: with one round for each load, with two, or at a depth above 1.
  enum class Form { single, paired, folded };

  template <int kVectors>
  auto kernel_for(bool paired, int64_t rounds) const {
    if (depth_ > 1) return &PermutingHorizontal::filter_all<kVectors, Form::folded, kAnyRounds>;
    if (!paired && rounds == 2) return &PermutingHorizontal::filter_all<kVectors, Form::single, 2>;
    if (!paired) return &PermutingHorizontal::filter_all<kVectors, Form::single, kAnyRounds>;
    if (rounds == 2) return &PermutingHorizontal::filter_all<kVectors, Form::paired, 2>;
    if (rounds == 4) return &PermutingHorizontal::filter_all<kVectors, Form::paired, 4>;
    return &PermutingHorizontal::filter_all<kVectors, Form::paired, kAnyRounds>;
  }

  template <int kVectors, Form kForm, int kRounds>
  Prefetcher filter_all(Lines lines, const Geometry geometry, Prefetcher prefetcher) const {
    const auto advance = [&](int rows) {
      lines.from += rows * lines.from_stride;
      lines.to += rows * lines.to_stride;
      lines.count -= rows;
    };
    for (; lines.count >= kPermutedRows; advance(kPermutedRows))
      filter_rows<kPermutedRows, kVectors, kForm, kRounds>(lines, geometry, prefetcher);
    for (; lines.count >= 1; advance(1))
      filter_rows<1, kVectors, kForm, kRounds>(lines, geometry, prefetcher);
    return prefetcher;
  }

  // Several rows at once share the loads of selectors and weights.
  template <int kRows, int kVectors, Form kForm, int kRounds>
  INTERP_INLINE void filter_rows(const Lines& lines, const Geometry& geometry,
                                 Prefetcher& prefetcher) const {
    constexpr bool kFolds = kForm == Form::folded;
    constexpr int kPerLoad = kForm == Form::paired ? 2 : 1;
    const int depth = kFolds ? depth_ : 1, next_tap = channels_ * kDwords;
    const int64_t load_stride = kPerLoad * depth * channels_,
                  stride = lines.from_stride / int64_t{sizeof(T)};
    const Leaf* leaf = leaves_.data() + geometry.first_leaf;
    const int32_t* selectors = selectors_.data<int32_t>() + geometry.first_leaf * kLanes * kDwords;
    const T* weights = weights_.data<T>() + leaf->first_round * kLanes;
    const T* from = reinterpret_cast<const T*>(lines.from) - geometry.origin;
    Vec<T> unfolded[kFolds ? 4 : 1][kRows];

    for (int64_t x = 0; x < geometry.elements; x += kLanes) {
      Vec<T> sums[kRows];
      for (int i = 0; i < depth; ++i, ++leaf, selectors += kLanes * kDwords) {
        const Selector selector[] = {load_selector(selectors, 0),
                                     load_selector(selectors, next_tap)};
        const T* source = from + leaf->first;
        const bool halves =
            kHasHalving && kVectors == 2 && kPerLoad == 2 && kRounds && leaf->halves;
        for (int r = 0; r < kRows; ++r)
          sums[r] = halves ? sum_halving<kRounds>(source + r * stride, weights) : Vec<T>(0);
        if (halves) weights += kRounds * kLanes;
        for (int64_t n = halves    ? 0
                         : kRounds ? kRounds
                                   : leaf->rounds;
             n > 0; n -= kPerLoad, source += load_stride) {
          for (int r = 0; r < kRows; ++r) {
            const LoadedVectors<kVectors> loaded(source + r * stride);
            for (int k = 0; k < kPerLoad; ++k) {
              sums[r] = add_weighted(sums[r], Vec<T>::loadu(weights + k * kLanes),
                                     select<T>(loaded, selector[k]));
            }
          }

          weights += kPerLoad * kLanes;
        }
        prefetcher.tick(kRows * (kRounds ? kRounds : leaf->rounds));
        if constexpr (kFolds) {
          // Leaves are folded in pairs, like carries in binary counting: each trailing 1 bit of `i`
          // means that an earlier result is waiting at that level.
          int level = 0;
          for (; i >> level & 1; ++level) {
            for (int r = 0; r < kRows; ++r) {
              const auto [even, odd] = at::vec::deinterleave2(unfolded[level][r], sums[r]);
              sums[r] = even + odd;
            }
          }
          if (i + 1 < depth) {
            for (int r = 0; r < kRows; ++r) unfolded[level][r] = sums[r];
          }
        }
      }
      const auto to = [&](int r) {
        return reinterpret_cast<T*>(lines.to + r * lines.to_stride) + x;
      };
      if (x + kLanes <= geometry.elements) {
        for (int r = 0; r < kRows; ++r) store(to(r), sums[r]);
      } else {
        for (int r = 0; r < kRows; ++r) store(to(r), sums[r], geometry.elements - x);
      }
    }
  }

  const int64_t channels_;
  int depth_ = 1;
  Prefetcher (PermutingHorizontal::*kernel_)(Lines, Geometry, Prefetcher) const = nullptr;
  std::vector<Leaf> leaves_;
  Buffer selectors_, weights_;  // One vector for each leaf, and one for each round.
};

using DepthCosts = std::array<double, 5>;  // At depths 1, 2, 4, 8 and 16.

DepthCosts depth_costs(const Table& table, const RowFormat& format) {
  const auto [channels, rows, sum, order, may_permute] = format;
  const int lanes = sum == Scalar::float64 ? Vec<double>::size() : Vec<float>::size();
  const int64_t entries = (table.size() + table.weights.size()) * channels;
  const bool is_eligible =
      may_permute && sum != Scalar::uint8 && channels < lanes && entries <= kMostLaneEntries;
  DepthCosts costs;
  for (size_t i = 0; i < costs.size(); ++i) {
    const bool fits = is_eligible && 1 << i <= (order == SumOrder::by_tap ? 1 : lanes);
    costs[i] = fits ? cycles_at(table, channels, lanes, 1 << i) : kNever;
  }
  return costs;
}

// Tries the depths from the cheapest up, until one fits.
template <class T>
StepPointer make_cheapest(const Table& table, int slot, const RowFormat& format,
                          double most_cycles) {
  DepthCosts costs = depth_costs(table, format);

  std::unique_ptr<PermutingHorizontal<T>> step;
  for (double* best; *(best = std::ranges::min_element(costs)) < most_cycles; *best = kNever) {
    if (!step) step = std::make_unique<PermutingHorizontal<T>>(table, slot, format.channels);
    if (step->pack(table, 1 << (best - costs.data()))) return step;
  }
  return nullptr;
}

}  // namespace

StepPointer make_horizontal_permute(const Table& table, int slot, const RowFormat& format,
                                    double most_cycles) {
  return format.sum == Scalar::float64 ? make_cheapest<double>(table, slot, format, most_cycles)
                                       : make_cheapest<float>(table, slot, format, most_cycles);
}

double horizontal_permute_cycles(const Table& table, const RowFormat& format) {
  return std::ranges::min(depth_costs(table, format));
}

#else  // Without a permute instruction, horizontal_transpose is always faster.

StepPointer make_horizontal_permute(const Table&, int, const RowFormat&, double) { return nullptr; }

double horizontal_permute_cycles(const Table&, const RowFormat&) { return kNever; }

#endif

}  // namespace interp_ext::cpu
