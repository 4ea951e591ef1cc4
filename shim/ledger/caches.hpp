// The memory that the program has freed on one GPU and that the process still holds: the spare part of the driver's
// pools, frees that were postponed, and caches of cugate's own. It is given back before an allocation fails.
//
// Any thread may call it, with no lock of the memory side held.
#pragma once

#include <functional>
#include "shim/contexts/captures.hpp"
#include "shim/contexts/contexts.hpp"
#include "shim/ledger/allocation_table.hpp"
#include "shim/ledger/pools.hpp"

namespace cugate::ledger {

class Caches {
 public:
  Caches(contexts::Contexts& contexts, const contexts::Captures& captures, AllocationTable& table, Pools& pools)
      : contexts_(contexts), captures_(captures), table_(table), pools_(pools) {}

  // For the caches of cugate's own. Set before any other thread uses this.
  std::function<void()> trim_own = [] {};

  // Giving memory back could invalidate an open capture.
  bool can_release() const { return !captures_.any(); }
  // The caller has made sure of that, or is holding captures off.
  void trim() {
    trim_own();
    pools_.trim();
  }
  // The framework takes these blocks for freed. It would itself wait for the GPU to free them before it failed.
  // Returns whether there were any.
  bool free_postponed() {
    if (!table_.any_postponed() || !can_release()) return false;
    const contexts::Contexts::Pin pin = contexts_.try_pin();
    if (pin) table_.free_postponed([] { return true; });
    return static_cast<bool>(pin);
  }

 private:
  contexts::Contexts& contexts_;
  const contexts::Captures& captures_;
  AllocationTable& table_;
  Pools& pools_;
};

}  // namespace cugate::ledger
