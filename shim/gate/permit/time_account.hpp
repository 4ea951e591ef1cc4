// Where this process's time went, summed from the board's decisions. Thread-safe.
#pragma once

#include <mutex>
#include <vector>

#include "shim/gate/policy/arbiter.hpp"

namespace cugate::gate {

struct Times {
  Duration running{};    // with a permit
  Duration busy{};       // the part of that in which samples found a kernel unfinished
  GpuTime gpu{};         // GPU time received
  Duration paused{};     // wanting one
  Duration throttled{};  // the part of that owed to its own max_share
};

// A process that this one waited for.
struct Blocker {
  int pid;
  std::string name, label;
  Duration time;
};

class TimeAccount {
 public:
  explicit TimeAccount(Arbiter& arbiter) : arbiter_(arbiter) {}

  // Since the start. Must be called at least every half hour, before the board's totals wrap. A pause is put down to
  // whoever the process last waited for, so frequent calls make that a fair sample.
  Times update();
  void add(Duration busy, GpuTime gpu);
  // Since the last call, the longest first.
  std::vector<Blocker> take_blockers();

 private:
  void blame(const board::OwnSlot& own_slot, std::size_t slot, Duration time);

  Arbiter& arbiter_;
  std::mutex mutex_;
  const board::OwnSlot* own_slot_ = nullptr;
  std::uint32_t running_us_ = 0, paused_us_ = 0;  // as last read from that slot's board
  Times times_;
  std::vector<Blocker> blockers_;
};

}  // namespace cugate::gate
