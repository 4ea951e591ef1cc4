// An allocation that has failed asks the neighbours for memory, and waits while that helps. Thread-safe.
#pragma once

#include "shim/ledger/counted.hpp"
#include "shim/ledger/usage_probe.hpp"

namespace cugate::admission {

class Rescue {
 public:
  Rescue(const ledger::Site& site, ledger::UsageProbe& probe) : site_(site), probe_(probe) {}

  // Whether `size` more would leave alone what is kept for others.
  bool leaves_enough(Size size);
  // Makes the attempt, unless it would take what is kept for others, and rescues it for `patience` at most.
  CUresult run(Size size, Duration patience, const Attempt& attempt);
  // Whether one of the program's threads is waiting here, perhaps with its allocator's lock and the GIL.
  bool waiting() const { return waiters_.load() != 0; }

  // A restore waits for memory in a way of its own, as such a thread and in the same place in the queue.
  ledger::Counted count_waiter() { return ledger::Counted(waiters_); }
  void count_waiter(std::optional<ledger::Counted>& waiter) { waiter.emplace(waiters_); }
  std::timed_mutex& turn() { return turn_; }

  // The `oom` record. A program that fails in a loop gets a few a second.
  void log(Size wanted, std::string_view outcome, Duration waited);

 private:
  struct Room {
    ledger::PeerSnapshot snapshot;
    Size kept, available;
    Usage gpu;
  };

  Room look(Size size);
  static bool is_hopeless(const Room& room, Size size);
  CUresult wait(Size size, Time arrival, Time deadline, const Attempt& attempt);

  const ledger::Site& site_;
  ledger::UsageProbe& probe_;
  std::timed_mutex turn_;  // a slot has one place in the queue
  std::atomic<int> waiters_{0};
  std::atomic<Time> log_allowance_{};  // runs ahead of the clock as records are written
};

}  // namespace cugate::admission
