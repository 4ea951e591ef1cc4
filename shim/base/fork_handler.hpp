// What a part does around the program's fork(). Declare it constinit, and install it when the part is first used: the
// library does nothing before that. Any thread may install it.
#pragma once

#include <pthread.h>

#include <atomic>

namespace cugate::base {

struct ForkHandler {
  // Each may be null. The child has only the thread that forked, so `in_child` forgets all that others were doing.
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
  // Not a static's guard, which is a lock that a fork could inherit. A child inherits both this and the handlers.
  std::atomic<bool> installed{false};

  // Only the first call does anything, and it returns true.
  bool install() noexcept {
    if (installed.exchange(true)) return false;
    pthread_atfork(before, in_parent, in_child);
    return true;
  }
};

}  // namespace cugate::base
