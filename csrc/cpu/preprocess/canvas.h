// Writes rows of one image's canvas: normalised bytes where the image lies, and the fill elsewhere.
#pragma once

#include "core/preprocess.h"
#include "cpu/bytes/rows.h"

namespace interp_ext::cpu {

class Canvas {
 public:
  // Writes only `channels`. The image covers `columns` of the rows that it has.
  Canvas(const PreprocessProblem& problem, int64_t image, Span channels, Span columns,
         Buffer& scratch);

  // Whether those channels lie side by side without gaps, so that their bytes best come that way.
  bool is_interleaved() const { return is_interleaved_; }
  // Whether its rows are plain bytes that a filter can write to, at start_of().
  bool takes_bytes() const { return problem_.type == Scalar::uint8 && is_dense_; }
  char* start_of(int64_t row) const { return address(row, columns_.first); }
  int64_t plane_stride() const { return problem_.channel_stride * size_of(problem_.type); }

  void fill(int64_t row) const { fill(row, {0, problem_.width}); }
  void fill_margins(int64_t row) const;
  // `bytes` is a row of `rows`.
  void write(int64_t row, const char* bytes, const Rows& rows) const {
    (this->*write_)(start_of(row), bytes, rows);
  }

 private:
  char* address(int64_t row, int64_t column) const {
    return data_ +
           (row * problem_.row_stride + column * problem_.pixel_stride) * size_of(problem_.type);
  }

  void fill(int64_t row, Span columns) const;
  template <class T>
  void write_vectors(char* to, const char* bytes, const Rows& rows) const;
  template <class T>
  void write_elements(char* to, const char* bytes, const Rows& rows) const;

  const PreprocessProblem& problem_;
  const std::span<const Channel> channels_;
  const Span columns_;
  char* const data_;
  const bool premultiplied_, is_interleaved_, is_dense_;
  void (Canvas::*write_)(char*, const char*, const Rows&) const;
  // A vector for each channel. If they are interleaved, these together cover a vector of pixels.
  float *gains_, *biases_;
};

}  // namespace interp_ext::cpu
