// The vertical step for strong shrinking with overlapping windows, as in the gradient of a large
// enlargement. The plain step would read each source run once for every window that holds it. This
// one reads it once, and adds it to the sums of all those windows. The bits are the same.
#include "cpu/simd/simd.h"
#include "cpu/steps/vertical.h"

namespace interp_ext::cpu {

#ifdef INTERP_CAN_PERMUTE

namespace {

// Calls visit(source, rank, weight) for every tap. A target's sum is "open" until its window has
// ended. At a given source, the oldest open sum has rank 0, the next rank 1, and so on.
template <class Visit>
void for_each_tap(const Table& table, Visit visit) {
  for (int64_t d = 0; d < table.size(); ++d) {
    const Table::TapList list = table.taps(d);
    int64_t oldest = d;
    for (int64_t k = list.count - 1; k >= 0; --k) {
      while (oldest > 0 && table.windows[oldest - 1].end > list.first + k) --oldest;
      visit(list.first + k, d - oldest, list.weights[k]);
    }
  }
}

int64_t open_sums(const Table& table) {
  int64_t open = 0;
  for_each_tap(table, [&](int64_t, int64_t rank, double) { open = std::max(open, rank + 1); });
  return open;
}

// kOpen is how many sums are open at a time.
template <class From, class Sum, int kOpen>
class StreamingVertical final : public FilterStep {
 public:
  StreamingVertical(const Table& table, int slot, StepPointer plain)
      : FilterStep(table, slot, 1),
        plain_(std::move(plain)),
        weights_(table.sources().end * kOpen) {
    for_each_tap(table, [&](int64_t source, int64_t rank, double weight) {
      weights_[source * kOpen + rank] = weight;
    });
    mark_unused(weights_.data(), weights_.size());
  }

  void run(const View& from, const View& to, StepContext& context) const override {
    const LinesAround around(from, to, slot_);
    const Span targets = to.box[slot_], sources = from.box[slot_];
    // Short runs do not fill a block, and one or two targets share too few sources to gain.
    if (around.run < kBlock || targets.size() < 3) return plain_->run(from, to, context);
    const int64_t stride = from.stride[slot_], open_size = round_up(around.run, kBlock) * kOpen;
    around.for_each([&](const Lines& lines) {
      for (int64_t line = 0; line < lines.count; ++line) {
        Sum* open = context.scratch.zeros<Sum>(open_size);
        int64_t source = sources.first;
        // The first sources also belong to open sums of the previous tile. Those are computed too,
        // to keep the ranks right, but are not stored.
        for (int64_t d = std::max<int64_t>(0, targets.first - kOpen + 1); d < targets.end; ++d) {
          const int64_t end = std::max(source, window(d).end);
          do {
            const int64_t count = std::min(kRunsAtOnce, end - source);
            const bool closes = source + count == end, kept = closes && d >= targets.first;
            char* target =
                lines.to + line * lines.to_stride + (d - targets.first) * to.stride[slot_];
            const char* first =
                lines.from + line * lines.from_stride + (source - sources.first) * stride;
            add_runs({first, stride, count, around.run}, weights_.data() + source * kOpen, open,
                     closes, kept ? reinterpret_cast<Sum*>(target) : nullptr);
            source += count;
          } while (source < end);
        }
      }
    });
  }

  int64_t table_bytes() const override {
    return FilterStep::table_bytes() + plain_->table_bytes() + bytes_of(weights_);
  }

 private:
  static constexpr int kLanes = Vec<Sum>::size();
  static constexpr int kVectors = kVectorBytes == 64 || kOpen == 2 ? 4 : 2;
  static constexpr int kBlock = kVectors * kLanes;
  static constexpr int64_t kRunsAtOnce = 8;  // As many as the hardware prefetches well.

  struct Runs {
    const char* first;
    int64_t stride, count, length;
  };

  // Prefetches one block for each block that is read. Short runs are fetched several runs ahead and
  // in address order, which memory serves faster than the interleaved order in which they are read.
  class RunPrefetcher {
   public:
    explicit RunPrefetcher(const Runs& runs)
        : run_bytes_(runs.length * sizeof(From)),
          stride_(runs.stride),
          run_(runs.first +
               std::max(kRunsAtOnce * stride_, round_up(12 << 10, std::max<int64_t>(stride_, 1)))),
          next_(run_) {}

    INTERP_INLINE void fetch_block(const char* reading) {
      const char* block = run_bytes_ <= kShortStreamedRun ? next_ : reading + 16 * kCacheLine;
      for (int byte = 0; byte < kBytes; byte += kCacheLine) __builtin_prefetch(block + byte);
      if ((next_ += kBytes) >= run_ + run_bytes_) next_ = run_ += stride_;
    }

   private:
    static constexpr int kBytes = kBlock * sizeof(From);
    const int64_t run_bytes_, stride_;
    const char *run_, *next_;
  };

  // Adds `runs` to the open sums. If that `closes` the oldest, it is stored to `target`, unless
  // that is null, and the others move up a rank.
  static void add_runs(const Runs runs, const Sum* weights, Sum* open, bool closes, Sum* target) {
    RunPrefetcher prefetcher(runs);
    for_each_vector<kBlock>(0, runs.length, [&](int64_t x) INTERP_LAMBDA {
      const auto kept = [&](int rank, int i) { return open + (rank * kVectors + i) * kLanes; };
      Vec<Sum> sums[kOpen][kVectors];
      for (int rank = 0; rank < kOpen; ++rank) {
        for (int i = 0; i < kVectors; ++i) sums[rank][i] = load<Sum>(kept(rank, i));
      }
      for (int64_t k = 0; k < runs.count; ++k) {
        const char* from = runs.first + k * runs.stride + x * sizeof(From);
        prefetcher.fetch_block(from);
        for (int i = 0; i < kVectors; ++i) {
          const Vec<Sum> value = load<Sum>(reinterpret_cast<const From*>(from) + i * kLanes);

          for (int rank = 0; rank < kOpen; ++rank) {
            sums[rank][i] = add_weighted(sums[rank][i], Vec<Sum>(weights[k * kOpen + rank]), value);
          }
        }
      }
      for (int i = 0; i < kVectors; ++i) {
        if (target) store(target + x + i * kLanes, sums[0][i]);
        if (closes) store(kept(kOpen - 1, i), Vec<Sum>(0));
        for (int rank = 0; rank < kOpen; ++rank) {
          if (rank >= closes) store(kept(rank - closes, i), sums[rank][i]);
        }
      }
      open += kOpen * kBlock;
    });
  }

  const StepPointer plain_;
  std::vector<Sum> weights_;  // For each source, by rank.
};

}  // namespace

// It pays for runs of four vectors or more, strong shrinking, and windows that overlap, as long as
// at most four sums are open at a time.
bool streaming_pays(const Table& table, int64_t run, Scalar sum) {
  const double sources = table.sources().size();
  return run * size_of(sum) >= 4 * kVectorBytes && sources >= 3.5 * table.size() &&
         table.weights.size() >= 1.5 * sources && open_sums(table) <= 4;
}

StepPointer make_vertical_streaming(const Table& table, int slot, Scalar from, Scalar sum) {
  StepPointer plain = make_vertical(table, slot, from, sum, sum);
  const auto make = [&]<class From, class Sum>(From, Sum) -> StepPointer {
    if (open_sums(table) > 2)
      return std::make_unique<StreamingVertical<From, Sum, 4>>(table, slot, std::move(plain));
    return std::make_unique<StreamingVertical<From, Sum, 2>>(table, slot, std::move(plain));
  };
  if (from == Scalar::float64) return make(double{}, double{});
  if (sum == Scalar::float64) return make(float{}, double{});
  return with_type(from, [&]<class From>(From type) { return make(type, float{}); });
}

#else  // Outside x86, the open sums would not fit the registers.

bool streaming_pays(const Table&, int64_t, Scalar) { return false; }

StepPointer make_vertical_streaming(const Table&, int, Scalar, Scalar) { return {}; }  // Unused.

#endif

}  // namespace interp_ext::cpu
