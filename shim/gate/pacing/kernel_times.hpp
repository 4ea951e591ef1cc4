// How long each kind of launch keeps the GPU busy, learned as the program runs. Thread-safe and lock-free.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "shim/gate/pacing/spacing.hpp"
#include "shim/launch/description.hpp"

namespace cugate::gate {

using launch::mix;

class KernelTimes {
 public:
  struct Estimate {
    GpuTime time;
    unsigned samples;  // 0: the key is unknown; counts up to `settled`
  };
  static constexpr unsigned settled = 3;

  Estimate find(std::uint64_t key) const noexcept;
  // A sample can only be too long, when another process had the GPU in between. So estimates fall at once and rise
  // slowly. Unless the process was `alone` on the GPU, they rise only for a sample that sharing could not explain.
  void learn(std::uint64_t key, GpuTime sample, bool alone) noexcept;

 private:
  static constexpr std::size_t size = 1 << 14;
  static constexpr std::size_t ways = 4;

  // tag:30 samples:2 time:32, in units of 100 ns. Relaxed: each word stands alone, and a lost update is a lost sample.
  std::array<std::atomic<std::uint64_t>, size> entries_{};
};

}  // namespace cugate::gate
