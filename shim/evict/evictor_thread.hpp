// Code that may never return, such as the program's own, runs on a thread that can be left behind.
#pragma once

#include <functional>

#include "shim/ledger/policy.hpp"
#include "shim/ledger/site.hpp"

namespace cugate::evict {

// What an errand's thread has done, as the hooks and the C API saw it.
struct EvictorThread {
  bool allocated = false;
  int removed = 0;  // the id of an evictor
};

// Null on every thread but an errand's.
EvictorThread* this_evictor_thread();

// Runs `body` with the GPU's context current and capture relaxed. Returns false if it is still running after `limit`,
// so `body` must own whatever it uses. If no thread can start, it calls `undo` and throws std::system_error.
bool run_on_evictor_thread(const ledger::Site& site, Duration limit, std::function<void()> body,
                           const std::function<void()>& undo);

// At exit: run_on_evictor_thread() no longer waits, and returns true.
void abandon_evictor_threads();
bool evictor_threads_abandoned();

}  // namespace cugate::evict
