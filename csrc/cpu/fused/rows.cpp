#include "cpu/fused/rows.h"

#include <limits>

namespace interp_ext::cpu {

template <class Sum>
RowRing<Sum>::RowRing(const Sweep& sweep, const void* data, const LogitStrides& strides,
                      int element_size)
    : sweep_(sweep), staging_(sweep, data, strides, element_size) {
  // Kernels compute on the padding too. With zeros there, it is no slower than the rest.
  ring_.zeros<Sum>((sweep.ring_rows * sweep.tile_classes + 1) * sweep.pitch);
  staged_.reserve<Sum>(sweep.batched_rows * sweep.tile_classes * sweep.staged_pitch);
  no_prefetching_.clear();
}

template <class Sum>
void RowRing<Sum>::start(const Tile& tile, int64_t plane) {
  tile_ = &tile;
  staging_.start(tile, plane);
  held_.first = held_.end = tile.groups.front().window.first;
}

template <class Sum>
int64_t RowRing<Sum>::batch_from(int64_t first, int64_t end) const {
  // Batches are aligned, so that none wraps around the ring.
  return std::min(sweep_.batched_rows - first % sweep_.batched_rows, end - first);
}

template <class Sum>
void RowRing<Sum>::filter(bool adjoint, int64_t first, int64_t lines) {
  const auto view = [&](Sum* data, Span columns, int64_t pitch) {
    const int64_t bytes = pitch * sizeof(Sum);
    char* start = reinterpret_cast<char*>(data);
    return View{start,
                {{{0, 1}, {0, 1}, {0, 1}, {0, lines}, columns}},
                {0, 0, 0, bytes, sizeof(Sum)},
                sizeof(Sum),
                start + lines * bytes + kOverread};
  };
  // Each table numbers its targets from 0.
  const Columns& columns = tile_->columns;
  const Span sources = adjoint ? Span{0, columns.sources.size()} : columns.sources;
  const View staged = view(staged_.data<Sum>(), sources, sweep_.staged_pitch);
  const View resized =
      view(data() + sweep_.ring_offset(first), {0, columns.targets.size()}, sweep_.pitch);
  context_.prefetcher = {&no_prefetching_, std::numeric_limits<int64_t>::max()};
  adjoint ? columns.adjoint->run(resized, staged, context_)
          : columns.filter->run(staged, resized, context_);
}

template <class Sum>
void LogitRows<Sum>::load_more(Span window) {
  const Sweep& sweep = this->sweep_;
  int64_t& end = this->held_.end;
  for (end = std::max(end, window.first); end < window.end;) {
    const int64_t rows = this->batch_from(end, this->tile_->groups.back().window.end);
    for (int64_t i = 0; i < rows; ++i) {
      Sum* to = this->staged_.template data<Sum>() + i * sweep.tile_classes * sweep.staged_pitch;
      if (!this->staging_.read(end + i, to, chosen_)) last_wild_row_ = end + i;
    }
    this->filter(/*adjoint=*/false, end,
                 chosen_.empty() ? rows * sweep.tile_classes : chosen_.size());
    end += rows;
  }
  if (sweep.batched_rows == 1 && chosen_.empty()) this->staging_.expect(end);
}

template <class Sum>
void GradientRows<Sum>::open(Span window) {
  const Sweep& sweep = this->sweep_;
  Span& held = this->held_;
  if (held.end >= window.end) return;
  for (; held.end < window.end; ++held.end) {
    if (held.size() == sweep.ring_rows) add_batch(std::min(window.first, held.end));
    std::fill_n(this->data() + sweep.ring_offset(held.end), sweep.tile_classes * sweep.pitch, 0);
  }
  if (sweep.batched_rows == 1) this->staging_.expect(held.first);
}

template <class Sum>
void GradientRows<Sum>::finish() {
  while (this->held_.size() > 0) add_batch(this->held_.end);
}

template <class Sum>
void GradientRows<Sum>::add_batch(int64_t end) {
  const int64_t first = this->held_.first, rows = this->batch_from(first, end);
  const int64_t classes = this->sweep_.tile_classes, pitch = this->sweep_.staged_pitch;
  this->filter(/*adjoint=*/true, first, rows * classes);
  for (int64_t i = 0; i < rows; ++i) {
    this->staging_.add(first + i, this->staged_.template data<Sum>() + i * classes * pitch);
  }
  this->held_.first += rows;
}

template class RowRing<float>;
template class RowRing<double>;
template class LogitRows<float>;
template class LogitRows<double>;
template class GradientRows<float>;
template class GradientRows<double>;

}  // namespace interp_ext::cpu
