// Parses common calls of `interpolate` in C++. A call is "plain" if it has a dense tensor, ints or
// floats, and a known mode. Parsing in Python would take as long as torch takes for a whole tiny
// call. Anything unusual or invalid falls back to functional.py, which raises the errors.
#pragma once

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/TracerMode.h>
#include <torch/csrc/autograd/python_variable.h>

#include <span>
#include <vector>

#include "core/problem.h"
#include "ops/call.h"

namespace interp_ext {

// The function of ops/devices/gpus.h, in the library of ops. It is set on import.
inline bool (*has_cuda_kernels)(c10::DeviceIndex);

// One valid combination of `interpolate`'s options, with the rules that functional.py gives it.
struct Mode {
  std::string name;
  int64_t axes;
  PyObject *align_corners, *antialias;  // None, True or False.
  Rules rules;
};

class PlainCall {
 public:
  static constexpr int kParameters = 7;

  // `values` are `interpolate`'s arguments, in order. False if the call is not plain.
  bool read(std::span<PyObject* const, kParameters> values, const std::vector<Mode>& modes) {
    PyObject *size = values[1], *scale_factor = values[2], *recompute = values[5];
    if (!read_input(values[0]) || !read_mode(modes, values[3], values[4], values[6])) return false;
    const bool recomputes = recompute == Py_True;
    if (!recomputes && recompute != Py_None && recompute != Py_False) return false;
    if (scale_factor == Py_None) return !recomputes && read_each(size, &PlainCall::read_length);
    keeps_scale_ = !recomputes && rules_->filter != Filter::pool;
    return size == Py_None && read_each(scale_factor, &PlainCall::read_factor);
  }

  const at::Tensor& input() const { return *input_; }

  Arguments arguments() const {
    static constexpr int64_t kDims[] = {2, 3, 4};
    return {.dims = {kDims, axes_},
            .size = c10::fromIntArrayRefUnchecked({lengths_, axes_}),
            .scale = keeps_scale_ ? std::optional(c10::ArrayRef(factors_, axes_)) : std::nullopt,
            .rules = *rules_,
            .adjoint = false};
  }

 private:
  static constexpr double kLongest = 0x1p53;

  bool read_input(PyObject* object) {
    if (!THPVariable_CheckExact(object) || at::impl::torch_function_mode_enabled() ||
        at::tracer::impl::is_dispatch_enabled()) {
      return false;
    }
    const at::Tensor& input = *(input_ = &THPVariable_Unpack(object));
    const bool has_kernels =
        input.is_cpu() || (input.is_cuda() && has_cuda_kernels(input.device().index()));
    if (!has_kernels || input.is_quantized() || input.is_nested() ||
        input.unsafeGetTensorImpl()->has_symbolic_sizes_strides()) {
      return false;
    }
    axes_ = input.dim() - 2;
    return true;
  }

  bool read_mode(const std::vector<Mode>& modes, PyObject* name, PyObject* align_corners,
                 PyObject* antialias) {
    if (!PyUnicode_CheckExact(name)) return false;
    for (const Mode& mode : modes) {
      if (mode.axes == int64_t(axes_) && mode.align_corners == align_corners &&
          mode.antialias == antialias && std::ssize(mode.name) == PyUnicode_GET_LENGTH(name) &&
          PyUnicode_CompareWithASCIIString(name, mode.name.c_str()) == 0) {
        rules_ = &mode.rules;
        return true;
      }
    }
    return false;
  }

  bool read_each(PyObject* value, bool (PlainCall::*read_one)(size_t, PyObject*)) {
    const bool listed = PyTuple_Check(value) || PyList_CheckExact(value);
    if (listed && size_t(PySequence_Fast_GET_SIZE(value)) != axes_) return false;
    for (size_t i = 0; i < axes_; ++i) {
      if (!(this->*read_one)(i, listed ? PySequence_Fast_GET_ITEM(value, i) : value)) return false;
    }
    return true;
  }

  bool read_length(size_t axis, PyObject* value) {
    return (lengths_[axis] = positive_int(value)) > 0;
  }

  bool read_factor(size_t axis, PyObject* value) {
    factors_[axis] = PyFloat_CheckExact(value) ? PyFloat_AS_DOUBLE(value) : positive_int(value);
    const double length = input_->size(2 + axis) * factors_[axis];
    if (!(length >= 1 && length < kLongest)) return false;
    lengths_[axis] = length;
    return true;
  }

  // Returns 0 for anything but a positive int that fits in int64.
  static int64_t positive_int(PyObject* value) {
    int overflow;
    return PyLong_CheckExact(value) ? std::max(0ll, PyLong_AsLongLongAndOverflow(value, &overflow))
                                    : 0;
  }

  const at::Tensor* input_;
  const Rules* rules_;
  size_t axes_;
  int64_t lengths_[kMaxAxes];
  double factors_[kMaxAxes];
  bool keeps_scale_ = false;
};

}  // namespace interp_ext
