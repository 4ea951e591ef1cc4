// What the program is doing on all its GPUs, and the one definition of how long it has been idle. Any thread may call
// it.
#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <vector>
#include "shim/base/call_barrier.hpp"
#include "shim/gate/gate.hpp"
#include "shim/ledger/units.hpp"

namespace cugate::evict {

class ProgramActivity {
 public:
  struct Gpu {
    CUdevice device;
    gate::Gate* gate;
  };

  // A GPU that the process has joined. Its gate outlives this.
  void add(CUdevice device, gate::Gate& gate);
  std::vector<Gpu> gpus() const;

  // Where the process spills, each call that touches device memory passes here. Unlike a gate, it sees copies, fills,
  // and the allocation and mapping of memory that can move.
  base::CallBarrier& device_calls() { return device_calls_; }
  // Counts the threads that wait for their spilled memory, on any GPU. It is never closed.
  base::CallBarrier& restores() { return restores_; }

  // How long the program has had no kernel on that GPU, or on any, no call past device_calls(), and no restore.
  Duration idle_for(std::optional<CUdevice> device = std::nullopt);
  bool any_kernel_unfinished() const;
  // Whether no kernel is unfinished, and no launch is at a gate or past it: at that one, or at any.
  bool is_quiet(const gate::Gate* only = nullptr) const;
  // While these live, queued work runs even if the process is paused.
  std::list<gate::GateBypass> bypass_gates() const;

 private:
  mutable std::mutex mutex_;  // for `gpus_`; no other lock is taken under it
  std::vector<Gpu> gpus_;
  base::CallBarrier device_calls_, restores_;
  // A call is noticed by the next idle_for(), so that the call itself reads no clock.
  std::atomic<std::uint64_t> serial_seen_{0};
  std::atomic<Time> call_seen_at_{};
};

}  // namespace cugate::evict
