#include "shim/gate/policy/saturation.hpp"

namespace cugate::gate {

using namespace std::chrono_literals;

void Saturation::add(const Sample& sample) {
  const GpuTime offered = sample.running / std::max(sample.sharers, 1U);
  queued_ = std::max(queued_ + sample.launched.value_or(GpuTime::zero()), GpuTime::zero());
  const GpuTime filled = std::min(queued_, offered);
  queued_ = sample.unfinished ? queued_ - filled : GpuTime::zero();

  window_.unpaused += sample.unpaused;
  window_.busy += sample.unfinished ? sample.running : Duration::zero();
  window_.offered += offered;
  window_.filled += filled;
  window_.launches += sample.launches;
  window_.timed &= sample.launched.has_value();

  // Turns waste the GPU on a job that does not fill it, so that verdict comes sooner than its opposite.
  const bool plainly_not = verdict_ == Saturates::yes && window_.unpaused >= 32ms &&
                           (window_.busy < window_.unpaused / 2 || window_.filled < window_.offered / 4);
  if (window_.unpaused >= 128ms || plainly_not) judge();
}

void Saturation::judge() {
  const bool was = verdict_ == Saturates::yes;
  // A loop of tiny kernels is bound by its host: the GPU has less time for each launch than it takes to make one.
  const GpuTime least_for_a_launch = verdict_ != Saturates::no ? 15us : 20us;
  const bool busy = window_.busy * 100 >= window_.unpaused * (verdict_ != Saturates::no ? 65 : 85) &&
                    window_.offered >= least_for_a_launch * static_cast<std::int64_t>(window_.launches);
  const bool full = window_.timed && window_.filled * 100 >= window_.offered * (was ? 55 : 70);
  if (was && window_.timed && !(busy && full)) {
    rest_ = next_rest_;
    next_rest_ = std::min(2 * next_rest_, 64U);
  } else if (was) {
    next_rest_ = std::max(next_rest_ - 1, 1U);
  } else if (rest_ > 0) {
    --rest_;
  }
  verdict_ = !busy ? Saturates::no : full && rest_ == 0 ? Saturates::yes : Saturates::perhaps;
  window_ = {};
}

}  // namespace cugate::gate
