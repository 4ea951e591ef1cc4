// The one way in which cugate waits for a condition: until a deadline, by polling or asleep on a futex.
//
// Any thread may wait. A wait takes no lock, is no cancellation point and leaves errno alone, as long as the condition
// is the same. The condition is tested at least once, and once more when the time has run out.
#pragma once

#include <algorithm>

#include "shim/base/futex.hpp"

namespace cugate::base {

// As a deadline or as a limit.
inline constexpr Duration forever = Duration::max();

// When a waiter tests its condition again: after an eighth of the time that it has waited so far, within these bounds.
// So a short wait ends promptly, and a long one costs little.
struct Recheck {
  Duration shortest = std::chrono::microseconds(50);
  Duration longest = std::chrono::milliseconds(2);
  Futex* futex = nullptr;  // if set, a wake of it also ends the sleep
};

// For a condition whose every change is followed by `futex.wake()`. Where the waker is another process, which may die
// first, give an `interval`.
constexpr Recheck woken_by(Futex& futex, Duration interval = std::chrono::hours(1)) {
  return {interval, interval, &futex};
}

namespace detail {

// No round of the loop sleeps for longer than `longest_round`, or is charged more than that.
template <class Condition>
bool wait(Duration limit, Duration longest_round, Condition& is_met, const Recheck& recheck) {
  using Clock = std::chrono::steady_clock;  // not now(), whose first call waits for a file thread
  Futex unshared;
  Futex& futex = recheck.futex != nullptr ? *recheck.futex : unshared;
  Clock::time_point round_start = Clock::now();
  for (Duration waited{};;) {
    const std::uint32_t ticket = futex.ticket();
    if (is_met()) return true;
    if (waited >= limit) return false;
    const Duration interval = std::clamp(waited / 8, recheck.shortest, recheck.longest);
    futex.wait(ticket, std::min({interval, limit - waited, longest_round}));
    const auto round = std::chrono::duration_cast<Duration>(Clock::now() - round_start);
    round_start += round;
    waited += std::min(round, longest_round);
  }
}

}  // namespace detail

// Whether `is_met()` became true by the deadline. A false answer is a timeout, which the caller must handle.
template <class Condition>
[[nodiscard]] bool wait_until(Time deadline, Condition is_met, const Recheck& recheck = {}) {
  return detail::wait(deadline - now(), forever, is_met, recheck);
}

// The same, for something that another thread of this process does. Time in which the process was stopped does not
// count towards `limit`, since that thread was stopped too. `is_met` must be quick. Safe in a signal handler.
template <class Condition>
[[nodiscard]] bool wait_for(Duration limit, Condition is_met, const Recheck& recheck = {}) {
  return detail::wait(limit, limit == forever ? forever : std::chrono::milliseconds(50), is_met, recheck);
}

// Without a time limit.
template <class Condition>
void wait(Condition is_met, const Recheck& recheck = {}) {
  detail::wait(forever, forever, is_met, recheck);
}

}  // namespace cugate::base
