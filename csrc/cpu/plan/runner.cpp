// A tile may be only a few rows, so moving to the next must be cheap. It changes the views in
// place, and only in the slots that differ.
#include "cpu/plan/runner.h"

#include <algorithm>
#include <utility>

namespace interp_ext::cpu {
namespace {

// The memory that each thread keeps from one call to the next.
struct Workspace {
  Buffer intermediates[kMaxStages];
  StepContext context;
  PrefetchList prefetch_list;

  void release_large_buffers() {
    const auto release = [](Buffer& buffer) {
      if (int64_t(buffer.capacity()) > caches.level2) buffer = {};
    };
    std::ranges::for_each(intermediates, release);
    release(context.scratch);
  }
};

// The views of one tile. Stage i reads view i and writes view i + 1.
class Tile {
 public:
  Tile(const Job& job, int64_t index) : job_(job), stages_(job.chain.stages.size()) {
    for (int i = 1; i < stages_; ++i) {
      views_[i] = {.element_size = job.chain.stages[i].source_element_size};
    }
    views_[0] = job.source;
    views_[stages_] = job.target;
    for (int s = kSlots - 1; s >= 0; --s) {
      const Tiling::Cuts& cuts = job.tiling.cuts[s];
      position_[s] = cuts.count == 1 ? 0 : std::exchange(index, index / cuts.count) % cuts.count;
      crop(stages_, s, cuts.piece(position_[s]));
    }
    move_outside(index, 1);
    outer_index_ = index;
  }

  View& operator[](int i) { return views_[i]; }
  const View& source() const { return views_[0]; }
  const View& target() const { return views_[stages_]; }

  void advance(int64_t tiles) {
    for (int s = kSlots - 1; s >= 0 && tiles > 0; --s) {
      const Tiling::Cuts& cuts = job_.tiling.cuts[s];
      if (cuts.count == 1) continue;
      position_[s] += std::exchange(tiles, 0);
      for (; position_[s] >= cuts.count; ++tiles) position_[s] -= cuts.count;
      crop(stages_, s, cuts.piece(position_[s]));
    }
    if (tiles == 0) return;
    move_outside(outer_index_, -1);
    move_outside(outer_index_ += tiles, 1);
  }

  // Crops a view to `span` in `slot`, and each earlier view to the sources that are needed for it.
  void crop(int view, int slot, Span span) {
    for (views_[view].crop(slot, span); view-- > 0; views_[view].crop(slot, span)) {
      span = job_.chain.stages[view].step->sources(slot, span);
    }
  }

 private:
  // Moves source and target to position `index` of the outer dimensions, or back if `sign` is -1.
  void move_outside(int64_t index, int sign) {
    for (const Dim& dim : job_.outer) {
      const int64_t steps =
          sign * (std::exchange(index, index / dim.target_length) % dim.target_length);
      views_[0].data += steps * dim.source_stride;
      views_[stages_].data += steps * dim.target_stride;
    }
  }

  const Job& job_;
  const int stages_;
  int64_t position_[kSlots], outer_index_;
  View views_[kMaxStages + 1];
};

// Sets an intermediate's strides and returns its size. It has no gaps, except that long rows start
// on cache lines.
int64_t lay_out(View& view, int row_slot) {
  int64_t bytes = view.element_size;
#pragma GCC unroll 5
  for (int s = kSlots - 1; s >= 0; --s) {
    view.stride[s] = bytes;
    bytes *= view.box[s].size();
    if (s == row_slot && bytes > 4 * kCacheLine) bytes = (bytes + kCacheLine - 1) & -kCacheLine;
  }
  return bytes;
}

class Runner {
 public:
  Runner(const Job& job, Workspace& workspace)
      : job_(job), chain_(job.chain), workspace_(workspace), context_(workspace.context) {}

  void run(Span range) {
    const int last_stage = chain_.stages.size() - 1;
    Tile first(job_, range.first);
    if (!job_.tiling.prefetches || range.size() == 1) {
      start_prefetch_list();
      for (int64_t left = range.size() - 1; left >= 0; --left) {
        produce(first, last_stage);
        if (left > 0) first.advance(1);
      }
      return;
    }
    const bool fetches_source = !chain_.skips_sources && !chain_.stages.front().streams;
    Tile second(job_, range.first + 1);
    int64_t work = 0;  // What the previous tile counted, which sets the pace of prefetching.
    Tile *tile = &first, *next = &second;
    for (int64_t left = range.size() - 1; left >= 0; --left, std::swap(tile, next)) {
      PrefetchList& prefetch_list = start_prefetch_list();
      if (left > 0 && fetches_source) prefetch_list.add(tile->source(), next->source());
      if (left > 0) prefetch_list.add(tile->target(), next->target());
      prefetch_list.spread_over(work);
      produce(*tile, last_stage);
      work = context_.prefetcher.work_done();
      if (left > 1) tile->advance(2);
    }
  }

 private:
  PrefetchList& start_prefetch_list() {
    workspace_.prefetch_list.clear();
    context_.prefetcher = {&workspace_.prefetch_list};
    return workspace_.prefetch_list;
  }

  // Runs one stage, after running the earlier stages to produce its input.
  void produce(Tile& tile, int stage) {
    View& from = tile[stage];
    if (stage > 0) {
      const int64_t bytes = lay_out(from, chain_.row_slot);
      if (bytes > 2 * chain_.scratch_budget && produce_in_pieces(tile, stage, bytes)) return;
      from.data = workspace_.intermediates[stage].reserve<char>(bytes);
      from.limit = from.data + bytes + kOverread;
      if (bytes > 0) produce(tile, stage - 1);
    }
    chain_.stages[stage].step->run(from, tile[stage + 1], context_);
  }

  // Whether any stage up to `last_stage` filters `slot`.
  bool is_filtered(int slot, int last_stage) const {
    const auto filters = [&](const Stage& stage) { return stage.slot == slot; };
    return std::any_of(&chain_.stages[0], &chain_.stages[last_stage] + 1, filters);
  }

  // Keeps a large intermediate small by cutting it along a slot that no stage so far filters, which
  // repeats no work. Returns false, having done nothing, if no slot can be cut.
  bool produce_in_pieces(Tile& tile, int stage, int64_t bytes) {
    for (int s = 0; s < kSlots; ++s) {
      const bool needs_whole_pixels = s > chain_.row_slot && chain_.row_granule > 0;
      if (is_filtered(s, stage) || needs_whole_pixels) continue;
      const Span whole = tile[stage + 1].box[s];
      const int64_t fitting = std::max(chain_.scratch_budget * whole.size() / bytes,
                                       ceil_div(16 * kCacheLine, tile[stage].stride[s]));
      const int64_t piece = round_up(fitting, chain_.stages[stage].rows_at_once);
      if (piece >= whole.size()) continue;
      for (int64_t first = whole.first; first < whole.end; first += piece) {
        tile.crop(stage + 1, s, {first, std::min(first + piece, whole.end)});
        produce(tile, stage);
      }
      tile.crop(stage + 1, s, whole);
      return true;
    }
    return false;
  }

  const Job& job_;
  const Chain& chain_;
  Workspace& workspace_;
  StepContext& context_;
};

}  // namespace

void run_tiles(const Job& job, Span tiles) {
  thread_local Workspace workspace;
  Runner(job, workspace).run(tiles);
  workspace.release_large_buffers();
}

}  // namespace interp_ext::cpu
