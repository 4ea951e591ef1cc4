// This process's claim on a permit, which all its threads share. Thread-safe.
#pragma once

#include "shim/gate/policy/arbiter.hpp"
#include "shim/gate/policy/bursts.hpp"

namespace cugate::gate {

// Everything that a release depends on, in one word, so that a release cannot race a launch.
struct Activity {
  static constexpr std::uint64_t one_call = 1;              // 16 bits: launch calls that are past the gate, or at it
  static constexpr std::uint64_t one_sleeper = 1ULL << 16;  // 16 bits: launch calls asleep at the gate
  static constexpr std::uint64_t wanted_bit = 1ULL << 32;   // the board knows that the process wants a permit
  static constexpr std::uint64_t one_serial = 1ULL << 33;   // the rest counts attempts, so any launch changes the word
  std::uint64_t word = 0;

  bool in_call() const { return (word & 0xFFFF) != 0; }
  bool has_sleepers() const { return (word >> 16 & 0xFFFF) != 0; }
  bool wanted() const { return (word & wanted_bit) != 0; }
  bool operator==(const Activity&) const = default;
};

class Permit {
 public:
  struct Sleeps {
    std::uint64_t count;
    Duration longest;
  };

  explicit Permit(Arbiter& arbiter) : arbiter_(arbiter) {}

  // Around each launch call. enter() returns once the process may launch.
  // seq_cst: a launch writes the word and reads the decision, while the completion thread does the opposite.
  void enter() noexcept {
    const Activity before{activity_.fetch_add(Activity::one_call + Activity::one_serial)};
    if (!before.wanted() || !granted()) [[unlikely]]
      acquire();
  }
  void leave() noexcept {
    activity_.fetch_sub(Activity::one_call);
    arbiter_.wake_due();
  }

  // Before enter(), for a launch that has much to do first. A request that it begins counts from then.
  void call_began(Time at) noexcept { call_began_.store(at, std::memory_order_relaxed); }

  Activity activity() const { return {activity_.load()}; }
  // Gives the permit back, unless anything has happened since `seen`. The work was known to be done at `done_at`.
  bool release(Activity seen, Time done_at) noexcept;
  // When it last took the permit after a rest, and when a launch last took it or woke at the gate.
  Time burst_began() const { return burst_began_.load(); }
  Time entered_at() const { return entered_at_.load(); }
  // See GateBypass. `change` is 1 or -1.
  void bypass(int change) noexcept;
  // Tells a new board what the old one knew.
  void announce() noexcept;

  // Since the last call.
  Sleeps take_sleeps() noexcept { return {sleeps_.exchange(0), longest_sleep_.exchange({})}; }

 private:
  // Relaxed: `granted_under_` only repeats what the immutable decision with that stamp says.
  bool granted() noexcept {
    if (arbiter_.own_slot().header().decision.load() == granted_under_.load(std::memory_order_relaxed)) [[likely]]
      return true;
    return look_again();
  }
  bool look_again() noexcept;
  void acquire() noexcept;
  void sleep() noexcept;

  Arbiter& arbiter_;
  std::atomic<std::uint64_t> activity_{0};
  std::atomic<board::Stamp> granted_under_{UINT64_MAX};
  std::mutex mutex_;  // keeps the slot in step with `wanted` and `asides_`; never held while asleep
  int bypasses_ = 0;
  Time done_at_{};
  std::atomic<Time> call_began_{};                  // relaxed: it only dates a request
  std::atomic<Time> burst_began_{}, entered_at_{};  // written before the activity shows the launch
  std::atomic<std::uint64_t> sleeps_{0};
  std::atomic<Duration> longest_sleep_{};
};

}  // namespace cugate::gate
