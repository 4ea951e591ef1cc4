// Finds out, once for each board, whether short time slices take effect on the GPU. Thread-safe.
//
// The probe is a kernel, and loading one waits for a context's work. So it is loaded only into a context that has just
// been created, and only where a process of another priority is attached: the later of two always has it.
#pragma once

#include <mutex>
#include <optional>

#include "shim/board/member.hpp"
#include "shim/contexts/contexts.hpp"
#include "shim/driver/slice_probe.hpp"
#include "shim/gate/policy/policy.hpp"

namespace cugate::gate {

class SliceCheck {
 public:
  explicit SliceCheck(contexts::Contexts& contexts) : contexts_(contexts) {}

  // For a context with no work yet. Does nothing if the driver refuses.
  void load(CUcontext context);
  void forget(CUcontext context);

  // Whether to run the probe now: it needs a busy rival, and each try disturbs both a little. One thread.
  bool claim(const board::OwnSlot& own_slot, const Snapshot& snapshot, Time now);
  // Takes 8 ms. The process must be on SliceProbe::slice, and neither it nor the rival paused.
  bool sees_short_slices();

 private:
  struct Loaded {
    CUcontext context;
    driver::SliceProbe probe;
    driver::ProbeResult* result;  // pinned, and gone with the context
  };

  std::optional<Loaded> loaded() const;

  contexts::Contexts& contexts_;
  mutable std::mutex mutex_;  // a leaf, for `loaded_`
  std::optional<Loaded> loaded_;
  unsigned tries_ = 0;
};

}  // namespace cugate::gate
