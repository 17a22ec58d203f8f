// Parses a "plain" call of `preprocess`: one whose numbers are Python's own, in tuples and lists.
// preprocessing.py makes any other call plain, or raises the error.
#pragma once

#include <ATen/PythonTorchFunctionTLS.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/MemoryFormat.h>
#include <torch/csrc/autograd/python_variable.h>

#include "ops/preprocess/call.h"
#include "python/foreign_images.h"

namespace interp_ext {

// It is set on import.
inline PreprocessSources* preprocess_sources;

class PreprocessCall {
 public:
  // In the order of `preprocess`. `kPillowRelease` is a function that returns it.
  enum Parameter {
    kImages,
    kSize,
    kCrop,
    kCanvas,
    kOffset,
    kFlip,
    kFill,
    kMode,
    kAntialias,
    kLike,
    kPillowRelease,
    kMean,
    kStd,
    kDtype,
    kMemoryFormat,
    kOut,
    kParameters
  };

  // False if the call is not plain.
  bool read(PyObject* const* values) {
    values_ = values;
    return read_images(values[kImages]) && read_size(values[kSize]) &&
           read_per_image(values[kCrop], 4, crop_) && read_canvas(values[kCanvas]) &&
           ((center_ = is_word(values[kOffset], "center")) ||
            read_per_image(values[kOffset], 2, offset_)) &&
           read_per_image(values[kFlip], 1, flip_, /*takes_bools=*/true) &&
           ((fills_with_mean_ = is_word(values[kFill], "mean")) ||
            read_reals(values[kFill], fill_)) &&
           read_statistic(values[kMean], 0, mean_) && read_statistic(values[kStd], 1, std_) &&
           PyUnicode_Check(values[kMode]) && PyBool_Check(values[kAntialias]) &&
           (values[kLike] == Py_None || PyUnicode_Check(values[kLike])) &&
           THPDtype_Check(values[kDtype]) && read_format(values[kMemoryFormat]) &&
           (values[kOut] == Py_None || THPVariable_Check(values[kOut]));
  }

  at::Tensor run() {
    const at::Tensor* out = values_[kOut] == Py_None ? nullptr : &THPVariable_Unpack(values_[kOut]);
    if (tensors_.size() == images_.size()) {
      const Recipe recipe = make_recipe(/*has_pil_images=*/false);
      const py::gil_scoped_release release;
      return preprocess(tensors_, recipe, format_, out);
    }
    if (out) check_is_in_memory(*out, "out");
    ForeignImages foreign;
    c10::SmallVector<Source, 4> sources;
    for (const py::object& image : images_) {
      const int64_t index = sources.size();
      sources.push_back(THPVariable_Check(image.ptr()) ? read_tensor(image.ptr(), index)
                                                       : foreign.read(image, index));
    }
    const Recipe recipe = make_recipe(std::ranges::any_of(
        sources, [](const Source& source) { return source.kind != Source::Kind::array; }));
    at::Tensor result;
    const py::gil_scoped_release release;
    preprocess_sources(sources, recipe, format_, out, result);
    return result;
  }

 private:
  using Numbers = c10::SmallVector<int64_t, 8>;
  using Reals = c10::SmallVector<double, 4>;

  static bool is_listed(PyObject* value) { return PyTuple_Check(value) || PyList_Check(value); }

  static std::span<PyObject* const> items_of(PyObject* listed) {
    return {PySequence_Fast_ITEMS(listed), size_t(PySequence_Fast_GET_SIZE(listed))};
  }

  static bool is_word(PyObject* value, const char* word) {
    return PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, word) == 0;
  }

  bool read_images(PyObject* images) {
    const bool is_stacked = THPVariable_Check(images);
    if (!is_stacked && !is_listed(images)) return false;
    // Each is held, since decoding a file runs Python code, which could change the list.
    for (PyObject* image : is_stacked ? std::span<PyObject* const>(&images, 1) : items_of(images)) {
      images_.push_back(py::reinterpret_borrow<py::object>(image));
      if (THPVariable_Check(image)) tensors_.push_back(THPVariable_Unpack(image));
    }
    if (tensors_.size() == images_.size() && at::impl::torch_function_mode_enabled()) return false;
    count_ = images_.size();
    if (count_ != 1 || tensors_.empty() || tensors_[0].dim() != 4) return count_ > 0 && !is_stacked;
    if (tensors_[0].is_nested()) return false;
    count_ = tensors_[0].sym_size(0).maybe_as_int().value_or(0);
    return count_ > 0;
  }

  static bool read_number(PyObject* value, Numbers& to, bool takes_bools) {
    if (!PyLong_CheckExact(value) && !(takes_bools && PyBool_Check(value))) return false;
    int overflow;
    to.push_back(PyLong_AsLongLongAndOverflow(value, &overflow));
    return !overflow && c10::SymInt::check_range(to.back());
  }

  // A value is one number, or a list of `each` of them.
  static bool read_value(PyObject* value, size_t each, Numbers& to, bool takes_bools = false) {
    if (each == 1) return read_number(value, to, takes_bools);
    return is_listed(value) && items_of(value).size() == each &&
           std::ranges::all_of(items_of(value),
                               [&](PyObject* item) { return read_number(item, to, false); });
  }

  bool read_per_image(PyObject* value, size_t each, Numbers& to, bool takes_bools = false) const {
    to.clear();
    if (value == Py_None || read_value(value, each, to, takes_bools)) return true;
    to.clear();
    return is_listed(value) && std::ssize(items_of(value)) == count_ &&
           std::ranges::all_of(items_of(value), [&](PyObject* item) {
             return read_value(item, each, to, takes_bools);
           });
  }

  bool read_size(PyObject* size) {
    shorter_side_ = !read_per_image(size, 2, size_);
    return !shorter_side_ || read_per_image(size, 1, size_);
  }

  bool read_canvas(PyObject* canvas) { return canvas == Py_None || read_value(canvas, 2, canvas_); }

  bool read_format(PyObject* format) {
    if (!THPMemoryFormat_Check(format)) return false;
    format_ = reinterpret_cast<THPMemoryFormat*>(format)->memory_format;
    return format_ == c10::MemoryFormat::Contiguous || format_ == c10::MemoryFormat::ChannelsLast;
  }

  static bool read_reals(PyObject* value, Reals& to) {
    const auto read_one = [&](PyObject* item) {
      if (PyFloat_Check(item)) return to.push_back(PyFloat_AS_DOUBLE(item)), true;
      Numbers whole;
      return read_number(item, whole, false) && (to.push_back(whole[0]), true);
    };
    return is_listed(value) ? std::ranges::all_of(items_of(value), read_one) : read_one(value);
  }

  static bool read_statistic(PyObject* value, double neutral, Reals& to) {
    return value == Py_None ? (to.push_back(neutral), true) : read_reals(value, to);
  }

  // Beside arrays and PIL images, tensors are read without the dispatcher.
  static void check_is_in_memory(const at::Tensor& tensor, const std::string& name) {
    TORCH_CHECK_VALUE(tensor.is_cpu(), name, " is on ", tensor.device(),
                      ", but arrays and PIL images are on the CPU");
    TORCH_CHECK_TYPE(!tensor.key_set().has(c10::DispatchKey::Python), name,
                     " is of a subclass that can't be used with arrays and PIL images");
  }

  static Source read_tensor(PyObject* object, int64_t index) {
    const at::Tensor& image = THPVariable_Unpack(object);
    check_is_in_memory(image, c10::str("image ", index));
    check_image(image, index);
    return source_of(image);
  }

  Recipe make_recipe(bool has_pil_images) const {
    const auto numbers = [](const Numbers& from) { return c10::fromIntArrayRefUnchecked(from); };
    const auto text = [&](Parameter parameter) {
      return py::handle(values_[parameter]).cast<std::string_view>();
    };
    const bool is_like = values_[kLike] != Py_None;
    const bool needs_release = is_like ? text(kLike) == "pillow" : has_pil_images;
    return {
        .size = numbers(size_),
        .shorter_side = shorter_side_,
        .crop = numbers(crop_),
        .canvas = numbers(canvas_),
        .offset = numbers(offset_),
        .center = center_,
        .flip = numbers(flip_),
        .fill = fills_with_mean_ ? std::nullopt : std::optional(c10::ArrayRef<double>(fill_)),
        .mode = text(kMode),
        .antialias = values_[kAntialias] == Py_True,
        .like = is_like ? std::optional(text(kLike)) : std::nullopt,
        .pillow_release = needs_release ? py::handle(values_[kPillowRelease])().cast<int64_t>() : 0,
        .mean = mean_,
        .std = std_,
        .dtype = reinterpret_cast<THPDtype*>(values_[kDtype])->scalar_type};
  }

  PyObject* const* values_;
  c10::SmallVector<py::object, 4> images_;
  c10::SmallVector<at::Tensor, 4> tensors_;  // Those of the images that are tensors.
  int64_t count_;
  c10::MemoryFormat format_;
  Numbers size_, crop_, canvas_, offset_, flip_;
  Reals fill_, mean_, std_;
  bool shorter_side_, center_, fills_with_mean_;
};

}  // namespace interp_ext
