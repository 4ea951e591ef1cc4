// The program's use of device memory, on all its GPUs, and the way to bring it to rest. Thread-safe.
#pragma once

#include <list>

#include "shim/driver/guards.hpp"
#include "shim/memory/site.hpp"
#include "shim/memory/spill/turnstile.hpp"
#include "shim/memory/spill/vmm.hpp"

namespace cugate::memory::spill {

class Traffic {
 public:
  // While one lives no call touches device memory, no work is queued, no context ends, and the mutex is held.
  class Halt {
   public:
    // Waits `patience` at most for another halt, and then `max_wait`. Throws Refusal, and has then changed nothing.
    Halt(Traffic& traffic, Duration patience, Duration max_wait);

   private:
    struct Reopen {
      void operator()(Turnstile* turnstile) const { turnstile->open(); }
    };

    std::unique_lock<std::timed_mutex> only_one_;
    std::unique_ptr<Turnstile, Reopen> closure_;
    contexts::Contexts::Pin pin_;
    std::unique_lock<std::mutex> lock_;
    driver::RelaxedCapture relaxed_;
  };

  Traffic(contexts::Contexts& contexts, contexts::Captures& captures) : contexts_(contexts), captures_(captures) {}

  void add(const Site& site);
  Turnstile& turnstile() { return turnstile_; }
  // Guards every chunk and every table of them. Never wait for the turnstile, a neighbour or the GPU's work under it.
  std::mutex& mutex() { return mutex_; }

  // Waits for the work queued so far in one context, or in all if that is null. Nothing while a capture is open,
  // which waiting would invalidate.
  std::optional<CUresult> synchronize(CUcontext only);
  // The same for all contexts, with a time limit. Throws Refusal.
  void drain(Time deadline);

 private:
  std::vector<const Site*> sites() const;
  bool any_kernel_unfinished() const;
  // It stops before the next context once `abandoned` is set. The caller delays captures.
  std::optional<CUresult> wait_for_contexts(CUcontext only, const std::atomic<bool>& abandoned);

  contexts::Contexts& contexts_;
  contexts::Captures& captures_;
  Turnstile turnstile_;
  std::timed_mutex halting_;
  std::mutex mutex_;
  std::atomic<bool> draining_{false};
  mutable std::mutex sites_mutex_;
  std::vector<const Site*> sites_;
};

}  // namespace cugate::memory::spill
