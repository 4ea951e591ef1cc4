// `min_share`: when a process is owed a turn above every priority. Pure. Each process keeps its own account.
#pragma once

#include "shim/gate/policy/policy.hpp"

namespace cugate::gate {

// The slot's min_share in thousandths, scaled down where those of the active processes add up to more than their
// user's max_min_share, or to over 90%.
std::uint32_t scaled_min_share(const Snapshot& snapshot, std::size_t slot, Time now) noexcept;

class MinShareAccount {
 public:
  // What has happened since the last sample.
  struct Sample {
    Duration running, paused;  // with work, and not held by its own max_share
    GpuTime received;
    bool beside_higher;  // a higher priority was on the GPU too
    bool saturates;
  };

  // Returns whether a turn is owed. One lasts about a quantum.
  bool add(const Sample& sample, std::uint32_t share, Duration quantum);

 private:
  GpuTime surplus_{};
  bool owed_ = false;
};

}  // namespace cugate::gate
