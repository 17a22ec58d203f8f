#pragma once

// Marks a function that is looked up by name in a loaded library. All other symbols are hidden.
#define INTERP_EXPORT extern "C" [[gnu::visibility("default")]]
