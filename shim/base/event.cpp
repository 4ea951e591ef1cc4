#include "shim/base/event.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

namespace cugate::base {
namespace {

void futex(const void* word, int operation, std::uint32_t value, const timespec* timeout) {
  const int saved = errno;
  syscall(SYS_futex, word, operation, value, timeout, nullptr, 0);
  errno = saved;
}

}  // namespace

void Event::set() noexcept {
  // The waiter may destroy the event at once. Waking an address at which nobody sleeps does nothing.
  const void* const word = &is_set_;
  if (is_set_.exchange(1, std::memory_order_release) == 0) futex(word, FUTEX_WAKE_PRIVATE, 1, nullptr);
}

void Event::wait() noexcept {
  while (!take()) futex(&is_set_, FUTEX_WAIT_PRIVATE, 0, nullptr);
}

bool Event::wait_for(std::chrono::milliseconds limit) noexcept {
  using Clock = std::chrono::steady_clock;
  // However long one sleep really took, it is charged at most this.
  constexpr std::chrono::nanoseconds step = std::chrono::milliseconds(50);
  for (std::chrono::nanoseconds left = limit; !take();) {
    if (left.count() <= 0) return false;
    const timespec timeout{0, std::min(left, step).count()};
    const Clock::time_point start = Clock::now();
    futex(&is_set_, FUTEX_WAIT_PRIVATE, 0, &timeout);
    left -= std::min(Clock::now() - start, step);
  }
  return true;
}

}  // namespace cugate::base
