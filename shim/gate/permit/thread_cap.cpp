#include "shim/gate/permit/thread_cap.hpp"

#include "shim/driver/guards.hpp"

namespace cugate::gate {

using namespace std::chrono_literals;

bool ThreadCap::may_enter() {
  busy_ = launching_;
  trackers_.busy_threads(busy_);
  std::sort(busy_.begin(), busy_.end());
  busy_.erase(std::unique(busy_.begin(), busy_.end()), busy_.end());
  const auto ahead = static_cast<std::size_t>(std::find(line_.begin(), line_.end(), this_thread()) - line_.begin());
  return !is_set() || std::binary_search(busy_.begin(), busy_.end(), this_thread()) ||
         busy_.size() + ahead < limit_.load();
}

void ThreadCap::enter(Duration patience) {
  const driver::RelaxedCapture relaxed;
  const Time start = base::now();
  std::unique_lock lock(mutex_);
  line_.push_back(this_thread());
  while (!may_enter() && base::now() - start < patience) {
    // The first in line looks most often.
    const auto place = std::find(line_.begin(), line_.end(), this_thread()) - line_.begin();
    lock.unlock();
    base::sleep(std::min<Duration>(std::max<Duration>((base::now() - start) / 32, 50us) * (1 + place), 1ms));
    lock.lock();
  }
  std::erase(line_, this_thread());
  launching_.push_back(this_thread());
}

void ThreadCap::leave() noexcept {
  const std::lock_guard lock(mutex_);
  std::erase(launching_, this_thread());
}

}  // namespace cugate::gate
