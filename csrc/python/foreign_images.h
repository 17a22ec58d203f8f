// Reads NumPy arrays and PIL images in place, without needing either package.
#pragma once

#include <torch/csrc/utils/pybind.h>

#include <algorithm>
#include <cstring>
#include <forward_list>

#include "ops/preprocess/recipe.h"

namespace interp_ext {

// The start of the struct that Pillow's `Image.getim()` points to, in Pillow 12 and 13. Its Arrow
// export would be a firmer contract, but refuses images of over 16 MiB, and crashes on those that
// borrow their memory, such as a grey `Image.fromarray`.
struct PillowImage {
  int mode, type, depth, bands, width, height;
  void* palette;
  const uint8_t *const *rows_of_bytes, *const *rows_of_words, *const *rows;
  void *block, *blocks;
  int pixel_bytes, row_bytes;

  // No pointer is followed unless every field is what this layout makes it.
  bool describes(const Source& source) const {
    const bool is_grey = source.channels == 1;
    return bands == source.channels && width == source.width && height == source.height &&
           pixel_bytes == (is_grey ? 1 : 4) && row_bytes == int64_t(width) * pixel_bytes && rows &&
           rows_of_bytes == (is_grey ? rows : nullptr) &&
           rows_of_words == (is_grey ? nullptr : rows);
  }
};

// Keeps the memory of the images that it has read alive. Reading and destroying it need the GIL.
class ForeignImages {
 public:
  ForeignImages() = default;
  ForeignImages(const ForeignImages&) = delete;

  ~ForeignImages() {
    for (Py_buffer& view : views_) PyBuffer_Release(&view);
  }

  Source read(py::handle image, int64_t index) {
    static PyObject* const getim = PyUnicode_InternFromString("getim");
    if (PyObject_CheckBuffer(image.ptr())) return read_array(image, index);
    TORCH_CHECK_TYPE(PyObject_HasAttr(py::type::handle_of(image).ptr(), getim), "image ", index,
                     " must be a tensor, a NumPy array or a PIL image, but is of type ",
                     Py_TYPE(image.ptr())->tp_name);
    // This also decodes a file that has only been opened.
    PyObject* capsule = PyObject_CallMethodNoArgs(image.ptr(), getim);
    if (!capsule) blame(index, "can't be decoded");
    return read_pil(image, owners_.emplace_back(py::reinterpret_steal<py::object>(capsule)), index);
  }

 private:
  // Raises Python's pending error again, with the image's index.
  [[noreturn]] static void blame(int64_t index, const char* fault) {
    py::error_already_set error;
    for (PyObject* type :
         {PyExc_OSError, PyExc_ValueError, PyExc_SyntaxError, PyExc_AssertionError}) {
      if (!error.matches(type)) continue;
      std::string cause = py::str(error.value());
      // Pillow only asserts that the file is still open.
      if (cause.empty() && type == PyExc_AssertionError) cause = "its file may have been closed";
      py::raise_from(error, type, c10::str("image ", index, " ", fault, ": ", cause).c_str());
      throw py::error_already_set();
    }
    throw error;
  }

  Source read_array(py::handle array, int64_t index) {
    Py_buffer& view = views_.emplace_front();
    if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_RECORDS_RO) < 0) blame(index, "can't be read");
    const std::string_view format = view.format ? view.format : "B";
    TORCH_CHECK_TYPE(view.itemsize == 1 && format.ends_with('B'), "image ", index,
                     " must be uint8, but is ",
                     std::string(py::str(py::getattr(array, "dtype", py::str(format)))));
    TORCH_CHECK_VALUE(view.ndim == 2 || view.ndim == 3, "image ", index,
                      " must have the shape (H, W, C) or (H, W), but has ", view.ndim,
                      " dimension(s)");
    TORCH_CHECK_TYPE(view.strides, "image ", index, " is an array without strides");
    const bool is_grey = view.ndim == 2;
    return {.data = static_cast<const uint8_t*>(view.buf),
            .channels = is_grey ? 1 : view.shape[2],
            .height = view.shape[0],
            .width = view.shape[1],
            .channel_stride = is_grey ? 1 : view.strides[2],
            .row_stride = view.strides[0],
            .pixel_stride = view.strides[1]};
  }

  static Source describe_pil(py::handle image, int64_t index) {
    using enum Source::Kind;
    static PyObject* const mode_name = PyUnicode_InternFromString("mode");
    static PyObject* const size_name = PyUnicode_InternFromString("size");
    const auto mode = image.attr(py::handle(mode_name)).cast<std::string>();
    const auto [width, height] =
        image.attr(py::handle(size_name)).cast<std::pair<int64_t, int64_t>>();
    const auto with = [&, height = height, width = width](int64_t channels, Source::Kind kind) {
      return Source{.channels = channels, .height = height, .width = width, .kind = kind};
    };
    if (mode == "RGB" || mode == "YCbCr" || mode == "HSV") return with(3, pil);
    if (mode == "L") return with(1, pil);
    if (mode == "RGBA") return with(4, pil_with_alpha);
    if (mode == "LA") return with(2, pil_with_alpha);
    TORCH_CHECK_VALUE(mode == "CMYK", "image ", index, " has the mode '", mode, "'",
                      mode.starts_with('P') ? ", which holds indices into a palette" : "",
                      ", but only L, LA, RGB, RGBA, CMYK, YCbCr and HSV can be read. Convert it "
                      "first, as with image.convert('RGB')");
    return with(4, pil);
  }

  Source read_pil(py::handle image, py::handle capsule, int64_t index) {
    constexpr char kCapsuleName[] = "Pillow Imaging";
    Source source = describe_pil(image, index);
    PillowImage pillow{};
    // The context is the capsule's reference to the pixels. It keeps them, and a file that is
    // mapped for them, even if the image is closed or given others while the GIL is released.
    if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) && PyCapsule_GetContext(capsule.ptr())) {
      std::memcpy(&pillow, PyCapsule_GetPointer(capsule.ptr(), kCapsuleName), sizeof(pillow));
    }
    if (pillow.describes(source)) {
      source.rows = pillow.rows;
      source.pixel_stride = pillow.pixel_bytes;
      source.channel_stride = source.channels == 2 ? 3 : 1;  // Alpha is always a pixel's last byte.
      return source;
    }
    const auto bytes = py::bytes(owners_.emplace_back(image.attr("tobytes")()));
    const std::string_view copy = bytes;
    source.data = reinterpret_cast<const uint8_t*>(copy.data());
    source.channel_stride = 1;
    source.pixel_stride = source.channels;
    source.row_stride = source.width * source.channels;
    TORCH_CHECK_VALUE(std::ssize(copy) == source.height * source.row_stride, "image ", index,
                      " has another number of bytes than its mode and size say");
    return source;
  }

  std::forward_list<Py_buffer> views_;  // A buffer must not move.
  c10::SmallVector<py::object, 4> owners_;
};

}  // namespace interp_ext
