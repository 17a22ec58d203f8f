// The Python binding. Eager calls reach the same ops as torch.ops does, without boxing the
// arguments.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "core/table.h"
#include "ops/call.h"
#include "python/fast_path.h"
#include "python/preprocess_call.h"

namespace interp_ext {
namespace {

// Releasing and retaking the GIL would cost a tiny call more than its work.
bool is_tiny(const at::Tensor& input, const Arguments& arguments) {
  constexpr double kElements = 1 << 14;
  if (input.unsafeGetTensorImpl()->has_symbolic_sizes_strides()) return true;
  double outputs = input.numel();
  for (size_t i = 0; i < std::min(arguments.dims.size(), arguments.size.size()); ++i) {
    outputs *= double(arguments.size[i].maybe_as_int().value_or(1)) / input.size(arguments.dims[i]);
  }
  return input.numel() + outputs < kElements;
}

auto without_gil_unless_tiny(const at::Tensor& input, const Arguments& arguments, auto call) {
  std::optional<py::gil_scoped_release> release;
  if (!is_tiny(input, arguments)) release.emplace();
  return call();
}

c10::SymInt to_length(py::handle value, bool from_scale) {
  if (!PyLong_Check(value.ptr())) return value.cast<c10::SymInt>();
  int overflow = 0;
  const int64_t length = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  TORCH_CHECK(!overflow || !from_scale, "scale gives an output size that overflows int64");
  TORCH_CHECK_TYPE(!overflow, "size must fit in int64");
  return length;
}

using Floats = c10::SmallVector<double, 6>;

std::optional<c10::ArrayRef<double>> read_floats(const std::optional<py::list>& list, Floats& to) {
  if (!list) return std::nullopt;
  for (py::handle value : *list) to.push_back(value.cast<double>());
  return to;
}

// `Out` is empty for `resize`, and one tensor for `resize_into`.
template <class... Out>
struct Eager {
  static auto call(const Out&... out, const at::Tensor& input, const py::tuple& dims,
                   const py::list& size, const std::optional<py::list>& scale,
                   std::string_view filter, std::string_view coordinates, bool antialias,
                   double cubic_a, std::string_view border, std::string_view arithmetic,
                   bool adjoint, const std::optional<py::list>& region, double fill) {
    HANDLE_TH_ERRORS
    c10::DimVector axes;
    c10::SymDimVector lengths;
    Floats factors, bounds;
    for (py::handle dim : dims) axes.push_back(dim.cast<int64_t>());
    for (py::handle length : size) lengths.push_back(to_length(length, scale.has_value()));
    const Rules rules = parse_rules(filter, coordinates, antialias, cubic_a, border, arithmetic);
    const Arguments arguments{axes,  lengths, read_floats(scale, factors),
                              rules, adjoint, read_floats(region, bounds),
                              fill};
    return without_gil_unless_tiny(input, arguments, [&] {
      if constexpr (sizeof...(Out) == 0) {
        return resize(input, arguments);
      } else {
        resize_into(out..., input, arguments);
      }
    });
    END_HANDLE_TH_ERRORS_PYBIND
  }
};

// The arguments of parse_rules.
using NamedRules = std::tuple<std::string, std::string, bool, double, std::string, std::string>;

// For each output along one axis, the first input that it reads and the weights from there on.
using TapLists = std::vector<std::pair<int64_t, std::vector<double>>>;

TapLists taps(int64_t in, int64_t out, std::optional<double> scale, const NamedRules& rules,
              bool is_float64) {
  const Scalar type = is_float64 ? Scalar::float64 : Scalar::float32;
  const auto axis = describe_axis(std::apply(parse_rules, rules), type, in, out, scale);
  const Table table = make_table(axis.value_or(repeating_axis(in, out)), false, {0, out});
  TapLists taps;
  for (int64_t d = 0; d < out; ++d) {
    const auto [first, count, weights] = table.taps(d);
    taps.emplace_back(first, std::vector(weights, weights + count));
  }
  return taps;
}

// Filled while the package is imported, and only read afterwards.
std::vector<Mode> plain_modes;

void add_plain_mode(std::string name, int64_t axes, py::handle align_corners, py::bool_ antialias,
                    const NamedRules& rules) {
  plain_modes.push_back({std::move(name), axes, align_corners.ptr(), antialias.ptr(),
                         std::apply(parse_rules, rules)});
}

// Returns None unless the call is plain. It bypasses pybind11, which would add a tenth to the time
// of a tiny call.
PyObject* interpolate_if_plain(PyObject*, PyObject* const* values, Py_ssize_t count) {
  HANDLE_TH_ERRORS
  TORCH_INTERNAL_ASSERT(count == PlainCall::kParameters);
  PlainCall call;
  if (!call.read(std::span<PyObject* const, PlainCall::kParameters>(values, count), plain_modes))
    Py_RETURN_NONE;
  const Arguments arguments = call.arguments();
  return THPVariable_Wrap(without_gil_unless_tiny(call.input(), arguments,
                                                  [&] { return resize(call.input(), arguments); }));
  END_HANDLE_TH_ERRORS
}

// Returns None unless the call is plain.
PyObject* preprocess_if_plain(PyObject*, PyObject* const* values, Py_ssize_t count) {
  HANDLE_TH_ERRORS
  TORCH_INTERNAL_ASSERT(count == PreprocessCall::kParameters);
  PreprocessCall call;
  if (!call.read(values)) Py_RETURN_NONE;
  return THPVariable_Wrap(call.run());
  END_HANDLE_TH_ERRORS
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module, py::mod_gil_not_used()) {
  static PyMethodDef fast_calls[] = {
      {"interpolate_if_plain", reinterpret_cast<PyCFunction>(interpolate_if_plain), METH_FASTCALL},
      {"preprocess_if_plain", reinterpret_cast<PyCFunction>(preprocess_if_plain), METH_FASTCALL},
      {}};
  if (PyModule_AddFunctions(module.ptr(), fast_calls) < 0) throw py::error_already_set();
  module.def("bind_has_cuda_kernels", [](uintptr_t address) {
    has_cuda_kernels = reinterpret_cast<decltype(has_cuda_kernels)>(address);
  });
  module.def("bind_preprocess_sources", [](uintptr_t address) {
    preprocess_sources = reinterpret_cast<PreprocessSources*>(address);
  });
  // The wrapper turns the warning into Python's.
  module.def("has_cuda_kernels",
             torch::wrap_pybind_function([](int device) { return has_cuda_kernels(device); }));
  module.def("add_plain_mode", &add_plain_mode);
  module.def("resize", &Eager<>::call);
  module.def("resize_into", &Eager<at::Tensor>::call);
  module.def("taps", &taps);
}

}  // namespace interp_ext
