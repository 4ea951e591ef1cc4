// Holds a kind of call off while something happens that must not overlap with it.
//
// A call enters, does its work and leaves. A closer keeps new calls out, and may then wait for those inside. Several
// may close at once; the barrier opens when the last lets go. Every wait can have a deadline, and reports a timeout.
//
// Any thread may call anything. There is no lock, so a constinit barrier is safe at exit and in a signal handler.
#pragma once

#include <atomic>
#include <memory>

#include "shim/base/wait.hpp"

namespace cugate::base {

class CallBarrier {
  struct Leave {
    void operator()(CallBarrier* barrier) const noexcept { barrier->leave(); }
  };
  struct Open {
    void operator()(CallBarrier* barrier) const noexcept { barrier->open(); }
  };

 public:
  // A call is inside while its pass lives. An empty pass means that it was refused.
  using Pass = std::unique_ptr<CallBarrier, Leave>;
  // Keeps the barrier closed while it lives.
  using Closure = std::unique_ptr<CallBarrier, Open>;

  // For calls.

  // Never waits. Empty while the barrier is closed.
  [[nodiscard]] Pass try_enter() noexcept;
  // Waits for the barrier to open. Empty on a timeout.
  [[nodiscard]] Pass enter(Time deadline = forever) noexcept;
  // For a hot path: one atomic step. The caller is inside either way, and must leave(). If this is false, the barrier
  // is closed or diverted, and it must leave before it touches anything.
  [[nodiscard]] bool enter_quickly() noexcept { return (count_in() & (closers | diversions)) == 0; }
  void leave() noexcept { word_ -= one_inside; }

  // For closers. None of the first three waits.

  void close() noexcept {
    held_a_call_ = false;
    word_ += one_closer;
  }
  void open() noexcept {
    word_ -= one_closer;
    opened_.wake();
  }
  [[nodiscard]] Closure closed() noexcept {
    close();
    return Closure(this);
  }
  // False on a timeout: a call is still inside.
  [[nodiscard]] bool wait_until_empty(Time deadline) const noexcept {
    return wait_until(deadline, [this] { return is_empty(); });
  }

  // Between these two, which nest, enter_quickly() is false although the barrier may be open.
  void divert() noexcept { word_ += one_diversion; }
  void end_diversion() noexcept { word_ -= one_diversion; }

  // In a forked child, which has none of the threads that were inside or had closed it.
  void reset() noexcept { word_ = 0; }

  bool is_closed() const noexcept { return (word_.load() & closers) != 0; }
  bool is_diverted() const noexcept { return (word_.load() & diversions) != 0; }
  // Neither of the two, in one load.
  bool is_clear() const noexcept { return (word_.load() & (closers | diversions)) == 0; }
  bool is_empty() const noexcept { return (word_.load() & inside) == 0; }
  // Whether enter() has had to wait since the last close().
  bool has_held_a_call() const noexcept { return held_a_call_.load(); }
  // Every call that enters changes it. It wraps, so compare it for equality alone.
  std::uint64_t serial() const noexcept { return word_.load() / one_serial; }

 private:
  // The four counts in `word_`.
  static constexpr std::uint64_t one_inside = 1, one_diversion = 1 << 16, one_closer = 1 << 24, one_serial = 1ULL << 36;
  static constexpr std::uint64_t inside = one_diversion - one_inside, diversions = one_closer - one_diversion,
                                 closers = one_serial - one_closer;

  std::uint64_t count_in() noexcept { return word_.fetch_add(one_inside + one_serial); }

  // One word, so that a call counts itself in and learns whether it may go on in one step. seq_cst: users pair it with
  // flags of their own, each side writing one and then reading the other.
  std::atomic<std::uint64_t> word_{0};
  std::atomic<bool> held_a_call_{false};
  Futex opened_;
};

}  // namespace cugate::base
