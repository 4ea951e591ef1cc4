// The driver's own caches on one GPU: stream-ordered pools, and the memory of graphs. Thread-safe.
// They take more than is allocated from them and shrink unannounced, so the ledger gets the driver's figures for them.
#pragma once

#include <map>

#include "shim/ledger/ledger.hpp"

namespace cugate::ledger {

class Pools {
 public:
  Pools(CUdevice device, Ledger& ledger) : device_(device), ledger_(ledger) {}

  // After an allocation from the pool.
  void update(CUmemoryPool pool);
  CUresult destroy(CUmemoryPool pool, const Attempt& attempt);
  // The one that cuMemAllocAsync uses, or null.
  CUmemoryPool current() const;
  // What the pool has reserved and not lent.
  static Size spare(CUmemoryPool pool);
  bool any_spare();

  void note_graph_allocation(Size size);
  // The largest so far, or 0.
  Size graph_allocation() const { return graph_allocation_.load(); }
  Size graph_reserved() const;

  bool any() const { return any_.load(); }
  void refresh();
  // Gives back what is not in use.
  void trim();

 private:
  void count_pools();

  const CUdevice device_;
  Ledger& ledger_;

  std::mutex mutex_;  // also keeps a pool from being destroyed while the driver is asked about it
  std::map<CUmemoryPool, Size> reserved_;
  std::atomic<Size> graph_allocation_{0};
  std::atomic<bool> any_{false};
};

}  // namespace cugate::ledger
