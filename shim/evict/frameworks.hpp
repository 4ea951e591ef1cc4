// The `frameworks` evictor: empties the caches of PyTorch and CuPy, where that cannot hurt the program.
//
// - A captured graph may use blocks that the cache counts as free. PyTorch protects the captures that it begins itself,
//   but not those of another library, and CuPy protects none. So no cache is emptied while such a graph may exist.
// - Both free under their allocator's lock, so a cache is emptied only while the process is quiescent: see
//   launch_hold.hpp. If a launch ends that, the rest of the framework's frees return at once, and are made when it is
//   quiescent again.
#pragma once

#include "shim/admission/memory_queue.hpp"
#include "shim/contexts/captures.hpp"
#include "shim/contexts/live_graphs.hpp"
#include "shim/evict/evictor.hpp"
#include "shim/evict/foreign.h"
#include "shim/evict/runner.hpp"
#include "shim/ledger/allocation_table.hpp"

namespace cugate::evict {

class FrameworkEvictor final : public Evictor {
 public:
  FrameworkEvictor(ledger::OwnGpu& gpu, contexts::Contexts& contexts, const contexts::Captures& captures,
                   const contexts::LiveGraphs& live_graphs, ledger::AllocationTable& table,
                   const admission::MemoryQueue& queue, LaunchHold& launch_hold, Runner& runner)
      : gpu_(gpu),
        contexts_(contexts),
        captures_(captures),
        live_graphs_(live_graphs),
        table_(table),
        queue_(queue),
        launch_hold_(launch_hold),
        runner_(runner) {}

  bool has_work(const config::ProcessSettings&) const override { return !live_graphs_.any_captured(); }
  // It looks for Python, which takes the loader's lock.
  bool prepare(std::string_view, Time) override { return python_is_running(); }
  bool evict(const Eviction& eviction) override;

 private:
  // In this order, since a capture's graph is listed before the capture counts as ended.
  bool graphs_may_use_caches() const { return captures_.any() || live_graphs_.any_captured(); }
  std::function<bool()> after(Duration time) const;
  bool empty_caches(Duration patience, Duration limit);
  std::string empty_while_quiescent(const std::string& source, Duration patience);
  void free_postponed_while_quiescent();
  void free_postponed_when_possible();

  ledger::OwnGpu& gpu_;
  contexts::Contexts& contexts_;
  const contexts::Captures& captures_;
  const contexts::LiveGraphs& live_graphs_;
  ledger::AllocationTable& table_;
  const admission::MemoryQueue& queue_;
  LaunchHold& launch_hold_;
  Runner& runner_;
  std::atomic<bool> freeing_postponed_{false};
};

}  // namespace cugate::evict
