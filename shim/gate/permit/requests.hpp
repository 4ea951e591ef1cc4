// A process's requests: how long each took, and how much of that its neighbours caused. The TimeAccount's lock guards
// it.
//
// Work that has ended may yet go on after a gap that is no rest. So the latest burst stays open, and counts only once
// the next has begun or close() is called.
#pragma once

#include <optional>

#include "shim/base/latencies.hpp"
#include "shim/gate/permit/blockers.hpp"
#include "shim/gate/policy/bursts.hpp"

namespace cugate::gate {

struct Request {
  Time began{}, ended{};
  Blockers blockers;

  Duration length() const { return ended - began; }
  Duration delay() const;
};

// Those of one log record.
struct RequestBatch {
  base::Latencies latencies;
  std::uint64_t untimed = 0;
  Blockers blockers;
  Request slowest;
};

class Requests {
 public:
  // A pause or a switch, in the burst that is under way.
  void blame(const Blocker& blocker) { unassigned_.add(blocker); }
  // A wait for memory. It is part of the request that it falls in, or that it leads up to.
  void waited(Time from, Time to, const std::optional<Blocker>& holder);
  void work_ended(const Burst& burst);
  // `began` is that of the process's latest burst. It was read before the lock, so the open one may be later still.
  void close(Time began, bool resting, Time now);

  RequestBatch take_batch();
  void publish(board::Account::Requests& shared, Time now);

 private:
  void count(const Request& request);

  Blockers unassigned_;
  Request memory_wait_;  // the latest run of them
  std::optional<Burst> open_;
  Request request_;  // what the open burst comes to
  Duration rest_{};  // before that

  RequestBatch batch_;
  base::Latencies::Sum total_;
  std::array<std::uint64_t, board::request_bounds.size()> under_bound_{};
  // Two halves of the recent time, the newer first.
  struct Recent {
    base::Latencies latencies;
    Blockers blockers;
    Duration rest{};
  };
  std::array<Recent, 2> recent_;
  Time recent_since_{};
};

}  // namespace cugate::gate
