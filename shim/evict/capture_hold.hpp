// Keeps evictions and stream captures apart, since freeing memory or waiting for a context can invalidate a capture.
//
// An eviction enters here and then looks for open captures. A capture announces itself to Captures and then waits here.
// So at least one of them sees the other. Any thread may call it.
#pragma once

#include "shim/base/call_barrier.hpp"
#include "shim/ledger/evictor_thread.hpp"
#include "shim/ledger/units.hpp"
#include "shim/log/log.hpp"

namespace cugate::evict {

class CaptureHold {
 public:
  explicit CaptureHold(log::Log& log) : log_(log) {}

  // New captures wait while the pass lives. Look for open ones after taking it.
  base::CallBarrier::Pass delay_captures() { return evictions_.enter(); }

  // Between Captures::beginning() and the driver. The evictor may be waiting for this thread, so the wait is bounded.
  void await_evictions() {
    if (ledger::this_evictor_thread != nullptr || evictions_.wait_until_empty(base::now() + 1s)) return;
    if (!warned_.exchange(true)) log_.warn("a stream capture began during an eviction, which it had waited 1 s for");
  }

 private:
  log::Log& log_;
  base::CallBarrier evictions_;  // never closed
  std::atomic<bool> warned_{false};
};

}  // namespace cugate::evict
