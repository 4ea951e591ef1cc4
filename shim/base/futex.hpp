// Lets threads sleep until another thread, or another process, wakes them. It may lie in shared memory. Anyone may
// wake it; only threads of one process wait on it. Most code uses it through wait.hpp.
//
// Every call is safe in a signal handler, is no cancellation point, and leaves errno alone. A futex must outlive each
// call of wake(), which still reads it after the waiter has gone on.
#pragma once

#include <atomic>
#include <cstdint>

#include "shim/base/clock.hpp"

namespace cugate::base {

// Take a ticket, check the condition, then wait: a wake after the ticket is never missed.
class Futex {
 public:
  std::uint32_t ticket() const noexcept { return wakes_.load(); }
  // May return early. There is always a timeout, because the process that should wake can die first.
  void wait(std::uint32_t ticket, Duration timeout) noexcept;
  // Makes no system call when nobody sleeps.
  void wake() noexcept;

 private:
  // seq_cst: each side writes one word and then reads the other, and one of them must see both writes.
  std::atomic<std::uint32_t> wakes_{0};
  std::atomic<std::uint32_t> sleepers_{0};
};

// Sleeps without being a cancellation point, and leaves errno alone.
inline void sleep(Duration duration) noexcept { Futex().wait(0, duration); }

}  // namespace cugate::base
