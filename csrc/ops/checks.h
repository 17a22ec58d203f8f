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

Scalar scalar_of(at::ScalarType dtype);

}  // namespace interp_ext
