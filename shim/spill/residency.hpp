// A process that has waited for memory keeps it against its equals for a while, as long as it stays busy. Thread-safe.
#pragma once

#include <condition_variable>

#include "shim/spill/chunk_store.hpp"

namespace cugate::spill {

class Residency {
 public:
  Residency(const ledger::Site& site, const CallBarrier& barrier) : site_(site), barrier_(barrier) {}

  void earn(Duration cost);
  // After a spill, with whether the program wanted the GPU during it.
  void lose(bool interrupted);
  // Waits while the residency holds against the neighbours that are waiting for memory.
  void await_end(Time deadline) const;

  // Tells the board whether the process is still busy. Runs on a thread of its own.
  [[noreturn]] void watch();

 private:
  const ledger::Site& site_;
  const CallBarrier& barrier_;
  std::mutex mutex_;
  std::condition_variable earned_;
  Time until_{}, busy_at_{};
  Duration cost_{};
  // A server that has answered should yield at once, and a trainer between two steps should not. They look the same,
  // until one of them turns out to want the GPU while its memory is leaving.
  bool patient_ = false;
};

}  // namespace cugate::spill
