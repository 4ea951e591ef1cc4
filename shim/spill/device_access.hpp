// The program's use of device memory, on all its GPUs, and the way to bring it to rest. Thread-safe.
#pragma once

#include <list>

#include "shim/driver/guards.hpp"
#include "shim/ledger/site.hpp"
#include "shim/spill/call_barrier.hpp"
#include "shim/spill/vmm.hpp"

namespace cugate::spill {

class DeviceAccess {
 public:
  // While one lives no call touches device memory, no work is queued, no context ends, and the mutex is held.
  class Halt {
   public:
    // Waits `patience` at most for another halt, and then `max_wait`. Throws Failure, and has then changed nothing.
    Halt(DeviceAccess& device_access, Duration patience, Duration max_wait);

   private:
    struct Reopen {
      void operator()(CallBarrier* barrier) const { barrier->open(); }
    };

    std::unique_lock<std::timed_mutex> only_one_;
    std::unique_ptr<CallBarrier, Reopen> closure_;
    contexts::Contexts::Pin pin_;
    std::unique_lock<std::mutex> lock_;
    driver::RelaxedCapture relaxed_;
  };

  DeviceAccess(contexts::Contexts& contexts, contexts::Captures& captures) : contexts_(contexts), captures_(captures) {}

  void add(const ledger::Site& site);
  CallBarrier& barrier() { return barrier_; }
  // Guards every chunk and every table of them. Never wait for the barrier, a neighbour or the GPU's work under it.
  std::mutex& mutex() { return mutex_; }

  // Waits for the work queued so far in one context, or in all if that is null. Nothing while a capture is open,
  // which waiting would invalidate.
  std::optional<CUresult> synchronize(CUcontext only);
  // The same for all contexts, with a time limit. Throws Failure.
  void drain(Time deadline);

 private:
  std::vector<const ledger::Site*> sites() const;
  bool any_kernel_unfinished() const;
  // It stops before the next context once `abandoned` is set. The caller delays captures.
  std::optional<CUresult> wait_for_contexts(CUcontext only, const std::atomic<bool>& abandoned);

  contexts::Contexts& contexts_;
  contexts::Captures& captures_;
  CallBarrier barrier_;
  std::timed_mutex halting_;
  std::mutex mutex_;
  std::atomic<bool> draining_{false};
  mutable std::mutex sites_mutex_;
  std::vector<const ledger::Site*> sites_;
};

}  // namespace cugate::spill
