// A process that has waited for memory keeps it against its equals for a while, as long as it stays busy. The slot's
// `resident_until` tells the neighbours. Any thread may call it, and only the board is touched under its lock.
#pragma once

#include "shim/base/call_barrier.hpp"
#include "shim/evict/activity.hpp"
#include "shim/ledger/own_gpu.hpp"

namespace cugate::spill {

// A job on several GPUs gets nothing done until it has them all. So it stays busy on one while it waits for another,
// and its residencies end together.
struct JointResidency {
  std::atomic<Time> until{};  // the end of the one that was earned last; it guards no other data
};

class Residency {
 public:
  Residency(ledger::OwnGpu& gpu, evict::ProgramActivity& activity, JointResidency& joint)
      : gpu_(gpu), activity_(activity), joint_(joint) {}

  // A thread counts as restoring while it has the result.
  base::CallBarrier::Pass count_restore() { return activity_.restores().enter(); }
  void earn(Duration cost);
  // After a spill, with whether the program wanted the GPU during it.
  void lose(bool interrupted);
  // Waits while the residency holds against the neighbours that are waiting for memory.
  void await_end(Time deadline) const;

  // Tells the board whether the process is still busy, and returns how soon to do so again. For the memory thread.
  Duration refresh();

 private:
  ledger::OwnGpu& gpu_;
  evict::ProgramActivity& activity_;
  JointResidency& joint_;
  const base::CallBarrier& barrier_ = activity_.device_calls();
  std::uint64_t serial_seen_ = 0;  // refresh()'s alone
  std::mutex mutex_;

  Time until_{}, busy_at_{};
  Duration cost_{};  // the longest wait of this residency
  Duration last_cost_{};
  // A server that has answered should yield at once, and a trainer between two steps should not. They look the same,
  // until one of them turns out to want the GPU while its memory is leaving.
  bool patient_ = false;
};

}  // namespace cugate::spill
