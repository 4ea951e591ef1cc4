#include "shim/base/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

#include "shim/base/guards.hpp"

namespace cugate::base {
namespace {

void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value, const timespec* timeout) {
  const ErrnoKept errno_kept;
  syscall(SYS_futex, &word, operation, value, timeout, nullptr, 0);
}

}  // namespace

void Futex::wait(std::uint32_t ticket, Duration timeout) noexcept {
  if (timeout <= Duration::zero()) return;
  const timespec limit{timeout.count() / 1'000'000, timeout.count() % 1'000'000 * 1000};
  ++sleepers_;
  futex(wakes_, FUTEX_WAIT, ticket, &limit);
  --sleepers_;
}

void Futex::wake() noexcept {
  ++wakes_;
  if (sleepers_.load() != 0) futex(wakes_, FUTEX_WAKE, INT_MAX, nullptr);
}

}  // namespace cugate::base
