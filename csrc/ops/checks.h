// What every device's kernel does first: check the call, and allocate its result.
#pragma once

#include <c10/util/FunctionRef.h>

#include "core/problem.h"
#include "ops/schema.h"

namespace interp_ext {

using Allocate = c10::function_ref<at::Tensor(c10::SymIntArrayRef, c10::MemoryFormat)>;

// Checks the call, raising for any bad argument, and allocates the result in the right layout.
// Sizes may be symbolic.
at::Tensor checked_output(const at::Tensor& input, const Arguments& arguments, Allocate allocate);

// The same checks, for a result that the caller provides.
void check_out(const at::Tensor& out, const at::Tensor& input, const Arguments& arguments);

// Parts of those checks, which the fused ops share.
void check_plain(const char* name, const at::Tensor& tensor);
void check_rules(const Rules& rules);
void check_axis(const Rules& rules, const c10::SymInt& in, const c10::SymInt& out,
                std::optional<double> scale);
c10::SymBool has_sizes(const at::Tensor& tensor, c10::SymIntArrayRef sizes);

Scalar scalar_of(at::ScalarType dtype);

}  // namespace interp_ext
