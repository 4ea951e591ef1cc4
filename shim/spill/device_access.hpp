// Brings the program's use of device memory to rest, on all its GPUs, so that memory can move. It also has the one lock
// of shim/spill. Any thread may call it.
//
// The order is: a halt, then the barrier, then a pin, then mutex(), then the allocation table's lock or a ledger's.
#pragma once

#include "shim/contexts/captures.hpp"
#include "shim/contexts/contexts.hpp"
#include "shim/driver/guards.hpp"
#include "shim/evict/activity.hpp"
#include "shim/evict/capture_hold.hpp"
#include "shim/spill/vmm.hpp"

namespace cugate::spill {

class DeviceAccess {
 public:
  // While one lives no call touches device memory, no work is queued, no context ends, and the mutex is held.
  class Halt {
   public:
    // Waits `patience` at most for another halt, and then `max_wait`. Throws Failure, and has then changed nothing.
    // Unless it is `urgent`, the program's queued work waits for its turns as usual.
    Halt(DeviceAccess& device_access, Duration patience, Duration max_wait, bool urgent = true);

   private:
    std::unique_lock<std::timed_mutex> only_one_;
    base::CallBarrier::Closure closure_;
    contexts::Contexts::Pin pin_;
    std::unique_lock<std::mutex> lock_;
    driver::RelaxedCapture relaxed_;
  };

  // For whoever calls the driver under mutex(), on a thread that may not be in relaxed capture mode.
  struct Lock {
    explicit Lock(DeviceAccess& device_access) : guard(device_access.mutex_) {}
    driver::RelaxedCapture relaxed;
    std::lock_guard<std::mutex> guard;
  };

  DeviceAccess(contexts::Contexts& contexts, contexts::Captures& captures, evict::ProgramActivity& activity,
               evict::CaptureHold& capture_hold)
      : contexts_(contexts), captures_(captures), activity_(activity), capture_hold_(capture_hold) {}

  // Every call that touches device memory passes here.
  base::CallBarrier& barrier() { return barrier_; }
  // For a call that does not pass there, but shows that the program is not idle. Never waits.
  void note_use() {
    std::ignore = barrier_.enter_quickly();
    barrier_.leave();
  }
  // Guards every chunk and every table of them. Never wait for the barrier, a neighbour or the GPU's work under it.
  std::mutex& mutex() { return mutex_; }

  // Waits for the work queued so far in one context, or in all if that is null. Nothing while a capture is open,
  // which waiting would invalidate.
  std::optional<CUresult> synchronize(CUcontext only);
  // The same for all contexts, with a time limit. Throws Failure.
  void drain(Time deadline);

 private:
  // It stops before the next context once `abandoned` is set. The caller delays captures.
  std::optional<CUresult> wait_for_contexts(CUcontext only, const std::atomic<bool>& abandoned);

  contexts::Contexts& contexts_;
  contexts::Captures& captures_;
  evict::ProgramActivity& activity_;
  evict::CaptureHold& capture_hold_;
  base::CallBarrier& barrier_ = activity_.device_calls();
  std::timed_mutex halting_;
  std::mutex mutex_;
  std::atomic<bool> draining_{false};
};

}  // namespace cugate::spill
