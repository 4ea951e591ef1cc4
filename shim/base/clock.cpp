#include "shim/base/clock.hpp"

#include <atomic>
#include <cstdio>

#include "shim/base/file.hpp"

namespace cugate::base {
namespace {

Duration namespace_offset() {
  long seconds = 0;
  long nanoseconds = 0;
  const std::string text = base::read_text("/proc/self/timens_offsets");
  if (std::sscanf(text.c_str(), "%*s %ld %ld", &seconds, &nanoseconds) != 2) return {};
  return std::chrono::seconds(seconds) + Duration(nanoseconds / 1000);
}

}  // namespace

Time now() noexcept {
  // Racing threads read the same value, so relaxed will do. A static's guard would be a lock that a fork could inherit.
  static constinit std::atomic<Duration> known{Duration::min()};
  Duration offset = known.load(std::memory_order_relaxed);
  if (offset == Duration::min()) [[unlikely]] {
    offset = namespace_offset();
    known.store(offset, std::memory_order_relaxed);
  }
  return std::chrono::duration_cast<Time>(std::chrono::steady_clock::now().time_since_epoch()) - offset;
}

}  // namespace cugate::base
