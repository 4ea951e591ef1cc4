// The `frameworks` evictor: empties the caches of PyTorch and CuPy, where that cannot hurt the program.
//
// - A captured graph may use blocks that the cache counts as free. PyTorch protects the captures that it begins itself,
//   but not those of another library, and CuPy protects none. So no cache is emptied while such a graph may exist.
// - Both free under their allocator's lock, so a cache is emptied only in a quiescence (launch_hold.hpp). If a launch
//   breaks that, the rest of the framework's frees return at once, and are made in a later quiescence.
#pragma once

#include "shim/evict/evictors.hpp"

namespace cugate::evict {

// The body of an errand. It waits `patience` at most for kernels to end, and exit waits twice `limit` for it.
// Returns whether it emptied anything.
bool empty_framework_caches(const ledger::Site& site, Warnings& warnings, Duration patience, Duration limit);

// Returns once no free is left postponed, which may be never.
void free_postponed_when_possible(const ledger::Site& site);

// For the hooks: whether this thread is emptying a cache and must not wait for the GPU. It counts as a step.
bool must_postpone_frees();

}  // namespace cugate::evict
