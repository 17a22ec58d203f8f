#include "cpu/preprocess/canvas.h"

#include "cpu/simd/simd.h"

namespace interp_ext::cpu {
namespace {

constexpr int kLanes = Vec<float>::size();

template <class Body>
auto with_target_type(Scalar type, Body body) {
  if (type == Scalar::float64) return body(double{});
  if (type == Scalar::float32) return body(float{});
  if (type == Scalar::float16) return body(Half{});
  return type == Scalar::bfloat16 ? body(BFloat16{}) : body(uint8_t{});
}

// Normalises a run in which the gains and biases repeat every kVectors vectors.
template <int kVectors, class T>
void normalize(const uint8_t* from, T* to, int64_t run, const float* gains, const float* biases) {
  Vec<float> gain[kVectors], bias[kVectors];
  for (int i = 0; i < kVectors; ++i) {
    gain[i] = load<float>(gains + i * kLanes), bias[i] = load<float>(biases + i * kLanes);
  }
  for_each_vector<kVectors * kLanes>(0, run, [&](int64_t x) INTERP_LAMBDA {
    for (int i = 0; i < kVectors; ++i, x += kLanes) {
      store(to + x, at::vec::fmadd(load<float>(from + x), gain[i], bias[i]));
    }
  });
}

}  // namespace

Canvas::Canvas(const PreprocessProblem& problem, int64_t image, Span channels, Span columns,
               Buffer& scratch)
    : problem_(problem),
      channels_(problem.channels.subspan(channels.first, channels.size())),
      columns_(columns),
      data_(static_cast<char*>(problem.target) +
            (image * problem.image_stride + channels.first * problem.channel_stride) *
                size_of(problem.type)),
      premultiplied_(problem.images[image].premultiplies),
      is_interleaved_(channels.size() > 2 && problem.channel_stride == 1 &&
                      problem.pixel_stride == channels.size()),
      is_dense_(!premultiplied_ && (is_interleaved_ || problem.pixel_stride == 1)),
      gains_(scratch.reserve<float>(2 * channels.size() * kLanes)),
      biases_(gains_ + channels.size() * kLanes) {
  write_ = with_target_type(problem.type, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>) {
      if (is_dense_ && columns.size() >= kLanes) return &Canvas::write_vectors<T>;
    }
    return &Canvas::write_elements<T>;
  });
  if (problem.type == Scalar::uint8) return;
  for (int i = 0, count = channels.size(); i < count * kLanes; ++i) {
    const Channel& channel = channels_[is_interleaved_ ? i % count : i / kLanes];
    gains_[i] = channel.gain, biases_[i] = channel.bias;
  }
}

void Canvas::fill_margins(int64_t row) const {
  if (columns_.first > 0) fill(row, {0, columns_.first});
  if (columns_.end < problem_.width) fill(row, {columns_.end, problem_.width});
}

void Canvas::fill(int64_t row, Span columns) const {
  with_target_type(problem_.type, [&]<class T>(T) {
    T* to = reinterpret_cast<T*>(address(row, columns.first));
    const int64_t stride = problem_.pixel_stride, count = columns.size();
    for (const Channel& channel : channels_) {
      const T value = channel.fill;
      if (stride == 1) {
        std::fill_n(to, count, value);
      } else {
        for (int64_t x = 0; x < count; ++x) to[x * stride] = value;
      }
      to += problem_.channel_stride;
    }
  });
}

template <class T>
void Canvas::write_vectors(char* to, const char* bytes, const Rows& rows) const {
  const PixelFormat format = rows.format();
  const int64_t run = columns_.size() * format.bytes;
  for (int plane = 0; plane < format.planes(); ++plane) {
    const auto* from = reinterpret_cast<const uint8_t*>(bytes + plane * rows.layout().plane_stride);
    T* target = reinterpret_cast<T*>(to) + plane * problem_.channel_stride;
    if constexpr (std::is_same_v<T, uint8_t>) {
      std::copy_n(from, run, target);
    } else {
      const auto kernel = format.bytes == 3 ? normalize<3, T> : normalize<1, T>;
      kernel(from, target, run, gains_ + plane * kLanes, biases_ + plane * kLanes);
    }
  }
}

template <class T>
void Canvas::write_elements(char* to, const char* bytes, const Rows& rows) const {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const PixelFormat format = rows.format();
  const auto start_of = [&](int c) {
    return reinterpret_cast<const uint8_t*>(bytes) +
           c * (format.is_planar() ? rows.layout().plane_stride : 1);
  };
  const int last = channels_.size() - 1;
  for (int c = 0; c <= last; ++c) {
    const uint8_t *from = start_of(c),
                  *alpha = premultiplied_ && c < last ? start_of(last) : nullptr;
    T* target = reinterpret_cast<T*>(to) + c * problem_.channel_stride;
    const Real gain = channels_[c].gain, bias = channels_[c].bias;
    for (int64_t x = 0; x < columns_.size() * format.bytes; x += format.bytes) {
      const uint8_t byte = alpha ? unpremultiplied(from[x], alpha[x]) : from[x];
      *target = std::is_same_v<T, uint8_t> ? byte : multiply_add<Real>(byte, gain, bias);
      target += problem_.pixel_stride;
    }
  }
}

}  // namespace interp_ext::cpu
