// Runs an evictor's code, which may never return, on a thread that can be left behind. The `cugate-evict` thread waits
// here for a bounded time.
//
// That code may wait for the process's queued work, or for a lock whose owner is asleep at the gate. So while the
// process is paused, the waiting thread makes it quiescent now and then: what is queued runs, and nothing new starts.
// The intervals double, so that a slow evictor lets only a few launches through.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include "shim/contexts/contexts.hpp"
#include "shim/evict/launch_hold.hpp"
#include "shim/ledger/gpu_log.hpp"

namespace cugate::evict {

// For a warning.
std::string overran(Duration limit);

class Runner {
 public:
  Runner(CUdevice device, contexts::Contexts& contexts, gate::Gate& gate, LaunchHold& launch_hold, ledger::GpuLog& log)
      : device_(device), contexts_(contexts), gate_(gate), launch_hold_(launch_hold), log_(log) {}

  // Runs `body` with the GPU's context current and capture relaxed, and returns its answer. A body that is still
  // running after `limit` is left behind with a warning, and counts as true, so it must own whatever it uses. If no
  // thread can start, this calls `undo` and throws std::system_error.
  bool run(const std::string& name, Duration limit, std::function<bool()> body, const std::function<void()>& undo);
  // The same, unless the last body that `busy` guards has not returned.
  bool run_unless_busy(const std::string& name, Duration limit, std::atomic<bool>& busy, std::function<bool()> body);
  // Waits in the same way for anything else. False on a timeout.
  bool wait(Duration limit, const std::function<bool()>& is_done, const base::Recheck& recheck = {});

  // At exit, from any thread: every wait ends as if it had succeeded.
  void close() { closed_ = true; }
  bool is_closed() const { return closed_.load(); }

 private:
  void prepare_thread();
  bool is_paused();

  const CUdevice device_;
  contexts::Contexts& contexts_;
  gate::Gate& gate_;
  LaunchHold& launch_hold_;
  ledger::GpuLog& log_;
  std::atomic<bool> closed_{false};
};

}  // namespace cugate::evict
