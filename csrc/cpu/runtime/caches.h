// The sizes of this CPU's caches, which tiles and prefetching are fitted to.
#pragma once

#include <cstdint>

namespace interp_ext::cpu {

struct Caches {
  int64_t level2;  // The bytes of one core's own cache.
  int64_t level3;  // What a call can count on of the cache that several cores share.
};

// Each engine has its own, which is set as the engine is loaded.
inline Caches caches;

}  // namespace interp_ext::cpu
