// Keeps one stream's queued work short where the driver refuses pause points, by making the launching thread wait for a
// marker that it left earlier. Used by that thread alone.
#pragma once

#include <array>

#include "shim/driver/declarations.hpp"
#include "shim/gate/pacing/spacing.hpp"

namespace cugate::gate {

class Backlog {
 public:
  // Before each launch: keeps about two `stretch`es of work in flight. A kernel may be waiting for this very thread, so
  // a wait ends after `patience`, and there is no other until that kernel has ended.
  void bound(CUstream stream, CUcontext context, GpuTime kernel, GpuTime stretch, Duration patience) noexcept;

 private:
  std::array<CUevent, 2> markers_{};
  std::size_t marked_ = 0;
  CUevent stuck_ = nullptr;  // the marker that outlasted the patience
  Stretch stretch_;
};

}  // namespace cugate::gate
