// The `cugate-memory` thread of one GPU. It sleeps until it is woken. Then it writes the slot's figures again, starts
// any eviction that is due, leads threshold rounds and, under a limit or a reserve, checks the ledger against NVML.
//
// The thread never ends, so this is never destroyed once started. Any thread may call it.
#pragma once

#include <optional>
#include <utility>
#include "shim/admission/reserve.hpp"
#include "shim/evict/scheduler.hpp"
#include "shim/evict/threshold_monitor.hpp"

namespace cugate::evict {

class MemoryThread {
 public:
  MemoryThread(ledger::OwnGpu& gpu, ledger::Ledger& ledger, ledger::Pools& pools, ledger::UsageProbe& probe,
               admission::Reserve& reserve, EvictList& list, Scheduler& scheduler)
      : gpu_(gpu),
        ledger_(ledger),
        pools_(pools),
        probe_(probe),
        reserve_(reserve),
        list_(list),
        scheduler_(scheduler) {}

  // Throws std::system_error.
  void start();
  // The periodic look at the GPU, for a thread that wakes anyway. It makes no driver call that waits for the program's
  // work, and wakes this thread for any that might.
  void periodic_check();
  static Duration check_interval();

 private:
  using Reading = std::pair<Size, ledger::Ledger::Mark>;  // the GPU's use, and the ledger

  [[noreturn]] void run();
  void step();
  std::optional<Reading> measure_due() const;
  void report_untracked_excess();

  ledger::OwnGpu& gpu_;
  ledger::Ledger& ledger_;
  ledger::Pools& pools_;
  ledger::UsageProbe& probe_;
  admission::Reserve& reserve_;
  EvictList& list_;
  Scheduler& scheduler_;
  bool told_of_excess_ = false;  // the thread's alone

  std::mutex stepping_;               // for the scheduler and the members below; it comes before every other lock
  base::Futex* futex_ = nullptr;      // that the thread sleeps on
  std::optional<Size> used_at_step_;  // by everyone
  ThresholdMonitor threshold_{gpu_, probe_};
  Time measure_at_{};
  std::optional<Reading> measured_;
};

}  // namespace cugate::evict
