// This process's side of one GPU's queue for memory. Failed allocations, restores and reserves all wait in wait().
//
// A waiter writes its place to the board, and then looks at its peers and at the GPU, over and over. At each look
// judge() in order.hpp says what it may take and whether to ask the neighbours to evict, and the waiter's own code
// takes what it can.
//
// Any of the program's threads may call it. A slot has one place in the queue, so they take turns at `turn_`, which is
// held around a waiter's own code. It is only ever tried, so it has no rank in the lock order.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "shim/admission/order.hpp"
#include "shim/gate/gate.hpp"
#include "shim/ledger/usage_probe.hpp"

namespace cugate::admission {

// What a waiter finds at one look. Over the quota, the card is the quota and the peers are the user's own.
struct Look {
  ledger::PeerSnapshot peers;
  Usage gpu;
  Verdict verdict;
  bool over_quota = false;
  bool has_turn = false;  // it is first, and does not rest
  bool asked = false;     // it has asked somebody to evict
  bool answered = false;  // the neighbour last asked has answered
  bool last = false;      // the wait ends unless the waiter gets something from this look
};

enum class Progress { none, some, done };

struct Waiter {
  Need need;
  Duration patience;  // without progress. With none it takes what is free, and neither queues nor asks
  std::function<Size()> wanted;
  std::function<Progress(const Look&)> take;
  std::function<Size()> under_way = [] { return Size{0}; };  // what it has taken, and the ledger does not show yet
};

class MemoryQueue {
 public:
  MemoryQueue(ledger::OwnGpu& gpu, ledger::UsageProbe& probe, gate::Gate& gate)
      : gpu_(gpu), probe_(probe), gate_(gate) {}

  // Returns whether `take` said that it was done. Ctrl-C ends the wait as the end of its patience would.
  bool wait(const Waiter& waiter);

  // Makes the attempt, unless it would take what is kept for others or pass the quota. If it fails, it waits for
  // `patience` at most, or under `queue` for as long as it takes. `will_retry` is asked after a failure, and says
  // whether the caller would answer that by emptying its own cache and asking again.
  CUresult allocate(Size size, Duration patience, const Attempt& attempt, const std::function<bool()>& will_retry = {});
  // Whether `size` more would leave alone what is kept for others, and fit the quota.
  bool leaves_enough(Size size);

  // Whether one of the program's threads waits for a neighbour, perhaps with its allocator's lock and the GIL.
  bool waiting() const { return !waiters_.is_empty(); }
  // A thread counts as such while it has the result.
  base::CallBarrier::Pass count_waiter() { return waiters_.enter(); }

  // The `oom` record. A program that fails in a loop gets a few a second.
  void log(Size wanted, std::string_view outcome, Duration waited);

 private:
  CUresult rescue(Size size, Duration patience, bool queues, const Attempt& attempt);

  ledger::OwnGpu& gpu_;
  ledger::UsageProbe& probe_;
  gate::Gate& gate_;
  std::mutex turn_;
  base::CallBarrier waiters_;          // never closed
  std::atomic<Time> log_allowance_{};  // runs ahead of the clock as records are written
};

}  // namespace cugate::admission
