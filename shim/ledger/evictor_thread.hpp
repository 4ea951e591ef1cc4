// Tells the path of an allocation that it is running inside an evictor, such as a callback that allocates or frees.
// Such a thread never waits for memory, since a neighbour may be waiting for it. Each thread sees only its own state.
#pragma once

#include <functional>

namespace cugate::ledger {

struct EvictorThread {
  // What the evictor has done, as the hooks and the C API saw it.
  bool allocated = false;
  int removed = 0;  // the id of a callback
  // Set while it empties a framework's cache: whether a free would still find no kernel to wait for.
  std::function<bool()> may_free;
};

// Null on every other thread. evict/runner.cpp sets it.
inline thread_local EvictorThread* this_evictor_thread = nullptr;

// Whether this thread is emptying a cache and must not wait for the GPU. Asking counts as a step of its work.
inline bool must_postpone_frees() {
  return this_evictor_thread != nullptr && this_evictor_thread->may_free && !this_evictor_thread->may_free();
}

}  // namespace cugate::ledger
