// Lets one thread of this process wait for another, without a lock.
//
// Every call is safe in a signal handler, is no cancellation point, and leaves errno alone. Any thread may set an
// event; one thread at a time waits for it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace cugate::base {

class Event {
 public:
  // Ends the current wait, or else the next one. The waiter then sees all that this thread wrote before.
  void set() noexcept;

  // Each clears the event.
  void wait() noexcept;
  // False if the time ran out. Time in which the process was stopped does not count, since the thread that should set
  // the event was stopped too.
  bool wait_for(std::chrono::milliseconds limit) noexcept;

 private:
  bool take() noexcept { return is_set_.exchange(0, std::memory_order_acquire) != 0; }

  std::atomic<std::uint32_t> is_set_{0};  // a futex; release and acquire carry the setter's writes
};

}  // namespace cugate::base
