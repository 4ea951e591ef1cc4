#include "shim/gate/completion.hpp"

#include <algorithm>
#include <utility>

#include "shim/driver/guards.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;

constexpr Duration slow_poll = 10ms;
constexpr Duration sample_interval = 2ms;

}  // namespace

void Completion::run() {
  const driver::RelaxedCapture relaxed;
  for (;;) {
    board::Bell& bell = arbiter_.seat().mine().bells.completion;
    const std::uint32_t ticket = bell.ticket();
    // Once the process is exiting, the driver may be gone at any moment.
    bell.wait(ticket, arbiter_.has_left() ? 1h : poll());
  }
}

Duration Completion::poll() {
  // The decision before the activity: a launch that this misses will see that decision, or a later one.
  const board::Glance seen = arbiter_.glance();
  const Activity activity = permit_.activity();
  const Time now = board::now();
  if (!activity.wanted()) {
    sample(false, seen.summary, now);
    // A launch that is taking a permit has rung, or will, if anybody waits for it.
    return activity.in_call() ? slow_poll : saturation_.verdict() != Saturates::no ? tick : 1h;
  }
  // A query competes with launches for the driver's locks, so make few while they keep coming.
  const bool quiet = std::exchange(last_activity_, activity) == activity && !activity.in_call();
  const bool sample_due = now - sampled_at_ >= sample_interval;
  if (!quiet && !sample_due) return interval(seen, activity, now);

  const bool unfinished = lanes_.any_unfinished();
  if (sample_due || !unfinished) lanes_.collect_times(times_);
  sample(unfinished, seen.summary, now);
  const bool done = !unfinished && !activity.in_call() && permit_.activity() == activity;
  return std::min(interval(seen, activity, now), done ? finish(activity, seen, now) : Duration::max());
}

Duration Completion::finish(Activity activity, const board::Glance& seen, Time now) {
  const board::Turn& turn = seen.turn;
  if (std::exchange(done_activity_, activity) != activity) done_at_ = now;
  const Duration left = done_at_ + linger_.load() - now;
  if (!activity.has_sleepers() && left <= Duration::zero() && permit_.release(activity)) {
    return Duration::zero();
  }
  if (turn.status == Status::yielding) {
    arbiter_.seat().mine().demand.stopped_turn = turn.since;
    arbiter_.decide();
  }
  return activity.has_sleepers() ? Duration::max() : left;
}

Duration Completion::interval(const board::Glance& seen, Activity activity, Time now) const {
  if (!uses_gpu(seen.turn.status)) return activity.has_sleepers() ? tick : slow_poll;
  const bool capped = arbiter_.seat().mine().demand.max_share.load() < whole_share;
  if (seen.summary.waiting == 0 && !capped) return seen.summary.wanting > 1 ? 2 * sample_interval : slow_poll;
  // Whoever waits loses half of this, so it is a small part of the turn so far.
  const Duration so_far = now - seen.turn.since;
  return std::max(std::clamp<Duration>(so_far / 48, 30us, 80us), std::min<Duration>(so_far / 500, 2ms));
}

void Completion::sample(bool unfinished, const board::Summary& summary, Time now) {
  const Times times = tally_.update();
  const LaunchCounts counts = lanes_.counts();
  const auto launched = GpuTime(counts.expected_ns - sampled_counts_.expected_ns);
  const Duration running = times.running - sampled_times_.running;
  if (unfinished) tally_.add_busy(running);
  saturation_.add({.unpaused = now - sampled_at_ - (times.paused - sampled_times_.paused),
                   .running = running,
                   .unfinished = unfinished,
                   .launches = counts.launches - sampled_counts_.launches,
                   .launched = arbiter_.exposure().any() ? std::optional(launched) : std::nullopt,
                   .sharers = static_cast<unsigned>(std::max(summary.wanting - summary.waiting, 1))});
  sampled_at_ = now;
  sampled_times_ = times;
  sampled_counts_ = counts;

  const board::Seat& seat = arbiter_.seat();
  if (seat.mine().demand.saturates.load() == saturation_.verdict()) return;
  seat.mine().demand.saturates = saturation_.verdict();
  ++seat.header().roster;
  arbiter_.decide();
}

}  // namespace cugate::gate
