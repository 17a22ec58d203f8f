// When the library is loaded, loads the CPU engine for the best instruction set that torch allows.
#pragma once

#include "cpu/engine.h"

namespace interp_ext {

// Null if a test has sent CPU tensors to the fallback. Throws if the engine could not be loaded.
const cpu::Engine* chosen_engine();

// Frees the plans that the calling thread keeps.
void forget_plans();

}  // namespace interp_ext
