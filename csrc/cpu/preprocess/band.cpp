#include "cpu/preprocess/band.h"

#include "cpu/preprocess/canvas.h"
#include "cpu/preprocess/filters.h"

namespace interp_ext::cpu {
namespace {

// The memory that each thread keeps from one image to the next.
struct Workspace {
  Buffer gathered, gains;
  StageMemory width, height;

  void release_large_buffers() {
    for (Buffer* buffer :
         {&gathered, &width.rows, &width.scratch, &width.copies, &height.rows, &height.scratch}) {
      if (int64_t(buffer->capacity()) > caches.level2) *buffer = {};
    }
  }
};

// Returns nothing if the filters can't read these channels where they lie.
std::optional<PixelFormat> format_in_place(const Image& image, int channels) {
  const int64_t pixel = image.width.stride, step = image.channel_stride;
  if (image.premultiplies) return std::nullopt;
  if (pixel == 1) return PixelFormat{channels, 1};
  if (channels < 3 || pixel < channels || pixel > 4 || std::abs(step) != 1) return std::nullopt;
  PixelFormat format{channels, int(pixel)};
  if (step < 0) std::reverse(format.order.begin(), format.order.begin() + channels);
  return format;
}

// Copies rows that can't be read in place into planes, premultiplying them if the image asks.
class Gathered final : public Rows {
 public:
  // Two channels are padded to three, which is what the filters take.
  static PixelFormat format_for(int channels) { return {channels == 2 ? 3 : channels, 1}; }

  Gathered(const Rows& source, const Image& image, int channels, int64_t reach, Buffer& memory)
      : Rows(memory, reach, source.format(), source.width(), source.span()),
        source_(source),
        image_(image),
        channels_(channels) {}

 private:
  int64_t make(int64_t y) override {
    const auto plane = [&](int c) {
      return reinterpret_cast<uint8_t*>(row(y)) + c * layout().plane_stride;
    };
    const int64_t count = width(), stride = image_.width.stride;
    for (int c = channels_ - 1; c >= 0; --c) {
      const char* from = source_.row(y) + c * image_.channel_stride;
      uint8_t* __restrict to = plane(c);
      for (int64_t x = 0; x < count; ++x) to[x] = from[x * stride];
      if (!image_.premultiplies || c == channels_ - 1) continue;
      const uint8_t* alpha = plane(channels_ - 1);
      for (int64_t x = 0; x < count; ++x) to[x] = premultiplied(to[x], alpha[x]);
    }
    return 1;
  }

  const Rows& source_;
  const Image& image_;
  const int channels_;
};

// One past the image's highest address.
const char* limit_of(const Image& image, int64_t channels) {
  const auto reach = [](int64_t length, int64_t stride) {
    return std::max<int64_t>(0, (length - 1) * stride);
  };
  return reinterpret_cast<const char*>(image.data) + reach(channels, image.channel_stride) +
         reach(image.height.in, image.height.stride) + reach(image.width.in, image.width.stride) +
         1;
}

// Chains the stages for the rows `rows` of the canvas, which the image covers, and runs them.
void write_covered(const PreprocessProblem& problem, const Band& band, Span rows,
                   const Canvas& canvas, Workspace& workspace) {
  const Image& image = problem.images[band.image];
  const int channels = band.channels.size();
  const std::optional<PixelFormat> in_place = format_in_place(image, channels);
  const PixelFormat format = in_place.value_or(Gathered::format_for(channels));
  const Span visible_rows = image.height.visible(problem.height),
             columns = image.width.visible(problem.width);
  const auto width = width_filter(image, columns, format, canvas.is_interleaved());
  const auto height = height_filter(image, visible_rows);
  const int64_t top = image.height.offset + visible_rows.first;
  const Span targets{rows.first - top, rows.end - top};
  const HeightFilter* vertical = height->filter ? &*height->filter : nullptr;
  const Span sources =
      vertical ? Span{vertical->window(targets.first).first, vertical->window(targets.end - 1).end}
               : targets;
  const bool height_first = vertical && image.height_first;
  const int64_t batch = width->filter->batch_rows(),
                window = vertical ? vertical->longest_window() : 1;

  const uint8_t* corner = image.data + band.channels.first * image.channel_stride +
                          width->sources.first * image.width.stride - format.order[0];
  Rows::Layout layout{reinterpret_cast<char*>(const_cast<uint8_t*>(corner)), image.height.stride,
                      image.channel_stride, limit_of(image, problem.channels.size()),
                      height->rows.data()};
  std::vector<int64_t> row_offsets;
  if (image.rows) {
    for (const int64_t y : height->rows) {
      row_offsets.push_back(intptr_t(image.rows[y]) - intptr_t(image.rows[0]));
    }
    layout.row_stride = 1, layout.numbers = row_offsets.data(), layout.are_apart = true;
  }
  Rows original(layout, format, width->sources.size(), sources);
  Rows* last = &original;
  std::optional<Gathered> gathered;
  std::optional<HeightFiltered> by_height;
  if (!in_place)
    last = &gathered.emplace(original, image, channels, height_first ? window : batch,
                             workspace.gathered);
  if (height_first) last = &by_height.emplace(*last, *vertical, targets, batch, workspace.height);
  WidthFiltered by_width(*last, *width->filter, height_first ? 1 : window, workspace.width);
  last = &by_width;
  if (vertical && !height_first)
    last = &by_height.emplace(by_width, *vertical, targets, 1, workspace.height);

  const bool writes_directly = last != &by_width && canvas.takes_bytes();
  for (int64_t y = targets.first; y < targets.end; ++y) {
    canvas.fill_margins(top + y);
    if (writes_directly) {
      by_height->write(y, canvas.start_of(top + y), canvas.plane_stride());
    } else {
      last->make_until(y + 1);
      canvas.write(top + y, last->row(y), *last);
    }
  }
}

// The part of a canvas of that length that the image covers.
Span covered(const ImageAxis& axis, int64_t canvas) {
  const Span visible = axis.visible(canvas);
  return visible.size() > 0 ? Span{visible.first + axis.offset, visible.end + axis.offset}
                            : Span{0, 0};
}

}  // namespace

void write_band(const PreprocessProblem& problem, const Band& band) {
  thread_local Workspace workspace;
  const Image& image = problem.images[band.image];
  Span columns = covered(image.width, problem.width);
  if (image.flips) columns = {problem.width - columns.end, problem.width - columns.first};
  const Span rows =
      columns.size() > 0 ? overlap(covered(image.height, problem.height), band.rows) : Span{0, 0};
  const Canvas canvas(problem, band.image, band.channels, columns, workspace.gains);
  for (int64_t y = band.rows.first; y < band.rows.end; ++y) {
    if (y < rows.first || y >= rows.end) canvas.fill(y);
  }
  if (rows.size() > 0) write_covered(problem, band, rows, canvas, workspace);
  workspace.release_large_buffers();
}

}  // namespace interp_ext::cpu
