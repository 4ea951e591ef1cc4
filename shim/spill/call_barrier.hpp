// Every call that touches device memory passes here, so that a move can hold them all. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>

namespace cugate::spill {

// One word, so that a call counts itself in and learns whether it may go on in one step.
class CallBarrier {
 public:
  // The caller is inside either way. If this is false, it must leave() before it touches anything.
  bool enter_quickly() noexcept { return (word_.fetch_add(one_inside + one_serial) & (closed | flags)) == 0; }
  // Waits until the barrier is open.
  void enter() noexcept {
    for (;;) {
      const std::uint32_t ticket = openings_.load();
      if ((word_.fetch_add(one_inside + one_serial) & closed) == 0) return;
      leave();
      held_a_call_ = true;
      openings_.wait(ticket);
    }
  }
  void leave() noexcept { word_.fetch_sub(one_inside); }

  // One thread at a time.
  void close() noexcept {
    held_a_call_ = false;
    word_ |= closed;
  }
  void open() noexcept {
    word_ &= ~closed;
    ++openings_;
    openings_.notify_all();
  }

  // While any flag is up, no call enters quickly.
  void raise_flag() noexcept { word_ += one_flag; }
  void lower_flag() noexcept { word_ -= one_flag; }

  bool is_closed() const noexcept { return (word_.load() & closed) != 0; }
  bool is_flagged() const noexcept { return (word_.load() & flags) != 0; }
  bool is_empty() const noexcept { return (word_.load() & (one_flag - 1)) == 0; }
  // Whether a call has been held since close().
  bool held_a_call() const noexcept { return held_a_call_.load(); }
  // Every call changes it.
  std::uint64_t serial() const noexcept { return word_.load() / one_serial; }

 private:
  static constexpr std::uint64_t one_inside = 1, one_flag = 1 << 20, flags = 0xFF * one_flag;
  static constexpr std::uint64_t closed = 1 << 28, one_serial = 1 << 29;

  std::atomic<std::uint64_t> word_{0};
  std::atomic<std::uint32_t> openings_{0};
  std::atomic<bool> held_a_call_{false};
};

}  // namespace cugate::spill
