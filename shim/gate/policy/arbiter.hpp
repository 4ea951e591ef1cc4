// Applies the policy to a board: snapshot, decide, publish, then the pause words and wake-ups that follow. Thread-safe.
#pragma once

#include <bitset>
#include <mutex>

#include "shim/board/decision_store.hpp"
#include "shim/board/member.hpp"
#include "shim/gate/policy/policy.hpp"

namespace cugate::gate {

// How often each process beats, repairs and looks around.
inline constexpr Duration tick = std::chrono::milliseconds(100);
// The same while it has no work. In a virtual machine a wake-up can cost over 100 us of CPU time.
inline constexpr Duration idle_tick = 2 * tick;
// How long a process holds others back after it has last looked at its work. It looks on every tick at least.
inline constexpr Duration lease_length = board::silence_limit({});

// The board's rules, clamped to what the policy can work with.
Rules read_rules(const board::Header& header) noexcept;
void take_snapshot(const board::OwnSlot& own_slot, Snapshot& snapshot) noexcept;

class Arbiter {
 public:
  explicit Arbiter(board::Member& member) : member_(member) {}

  board::Member& member() const { return member_; }
  board::OwnSlot& own_slot() const { return member_.own_slot(); }
  board::TurnView read_turn() const noexcept;

  // Call after any change to this slot's demand.
  void decide() noexcept;
  // The same, but leaves the waking of helper threads to wake_due(), so that a launch can go first.
  void decide_quietly() noexcept;
  void wake_due() noexcept {
    // Relaxed: a hint. The thread that set it sees it, and the lock orders the rest.
    if (any_due_.load(std::memory_order_relaxed)) [[unlikely]]
      wake();
  }

  // Sets this slot's pause word from the decision in force, whatever a dead or stale writer left there.
  void repair() noexcept;

  PauseNeeds pause_needs() noexcept {
    // Acquire: min_share() and is_capped() are then at least as new as this answer.
    const std::uint64_t known = pause_needs_.load(std::memory_order_acquire);
    if (known >> PauseNeeds::width != own_slot().header().roster.load()) [[unlikely]]
      return assess_pause_needs();
    return PauseNeeds::from_bits(known);
  }
  PauseNeeds assess_pause_needs() noexcept;
  // As of the last assessment: this process's min_share as scaled, and whether it, its group or its user has a
  // max_share.
  std::uint32_t min_share() const { return min_share_.load(); }
  bool is_capped() const { return capped_.load(); }

  // At exit: this process stops counting, and runs what it has left without a permit.
  void leave() noexcept;
  bool has_left() const { return left_.load(); }

 private:
  using Slots = std::bitset<board::slot_count>;

  void note_wakeups(const board::OwnSlot& own_slot);
  void wake() noexcept;

  board::Member& member_;
  std::atomic<std::uint64_t> pause_needs_{UINT64_MAX};  // the roster, above the bits
  std::atomic<std::uint32_t> min_share_{0};
  std::atomic<bool> capped_{false};
  std::atomic<bool> left_{false};
  std::atomic<bool> any_due_{false};

  // Of this process alone, for what follows and for the slot's decision buffers. It is held with signals blocked: a
  // handler that called exit() under it would stop the watcher, and with it the turns that the exit may be waiting for.
  std::mutex mutex_;
  Snapshot snapshot_{};
  Decision before_{}, after_{};
  Slots watchers_due_, completions_due_;
};

}  // namespace cugate::gate
