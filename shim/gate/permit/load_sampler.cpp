#include "shim/gate/permit/load_sampler.hpp"

#include <algorithm>
#include <utility>

namespace cugate::gate {

LoadSampler::Others LoadSampler::find_others() {
  const board::Seat& seat = arbiter_.seat();
  board::read_decision(seat.layout(), decision_);
  Others others;
  for (std::size_t slot = 0; slot < decision_.summary.count; ++slot) {
    if (slot == seat.index() || !uses_gpu(decision_.turns[slot].status)) continue;
    const board::Tenancy& other = seat.layout().slots[slot].tenancy;
    if (other.demand.blocked.load() != 0) continue;
    ++others.running;
    others.load += std::min(other.totals.load.load(), whole_share);
    others.higher |= other.demand.priority.load() > seat.mine().demand.priority.load();
  }
  return others;
}

void LoadSampler::sample(const Look& look, Time now) {
  const Times times = tally_.update();
  const Times before = std::exchange(sampled_times_, times);
  const Duration elapsed = now - std::exchange(sampled_at_, now);
  const Duration running = times.running - before.running, paused = times.paused - before.paused;
  LaunchCounts counts = look.counts;
  counts -= std::exchange(sampled_counts_, look.counts);

  steps_ += counts.steps;
  const Exposure exposure = arbiter_.exposure();
  const GpuTime launched = GpuTime(counts.expected_ns) + look.correction;
  const std::optional<GpuTime> timed = exposure.any() ? std::optional(launched) : std::nullopt;
  const Others others = exposure.shared ? find_others() : Others{};
  const GpuTime received = meter_.add({.running = look.blocked ? Duration::zero() : running,
                                       .unfinished = timed ? !look.done : look.unfinished,
                                       .launched = timed,
                                       .sharers = 1 + others.running,
                                       .others_load = others.load});
  tally_.add(look.unfinished ? running : Duration::zero(), received);
  saturation_.add({.unpaused = elapsed - paused,
                   .running = running,
                   .unfinished = look.unfinished && !look.blocked,
                   .launches = counts.launches,
                   .launched = timed,
                   .sharers = 1 + others.running});
  const bool owed = min_share_.add({.running = running,
                                    .paused = paused - (times.throttled - before.throttled),
                                    .received = received,
                                    .beside_higher = others.higher && !look.blocked,
                                    .saturates = saturation_.verdict() == Saturates::yes && !look.blocked},
                                   arbiter_.min_share(), read_rules(arbiter_.seat().header()).quantum);
  publish(host_bound_.add(launched, GpuTime(counts.gap_ns), elapsed) && exposure.outranks, owed, now);
}

void LoadSampler::end_turn(bool awaited) {
  const std::uint64_t steps = std::exchange(steps_, 0);
  if (!awaited) return;
  const board::Seat& seat = arbiter_.seat();
  const std::uint8_t verdict = stepwise_.add(steps) ? 1 : 0;
  if (seat.mine().demand.stepwise.load() == verdict) return;
  seat.mine().demand.stepwise = verdict;
  ++seat.header().roster;
}

void LoadSampler::publish(bool host_bound, bool owed, Time now) {
  const board::Seat& seat = arbiter_.seat();
  const auto update = [](auto& field, auto value) { return field.load() != value && field.exchange(value) != value; };
  board::Demand& demand = seat.mine().demand;
  update(seat.mine().totals.load, meter_.load());
  const bool owed_changed = update(demand.owed, owed);
  if (owed_changed) demand.owed_at = now;
  const bool saturation_changed = update(demand.saturates, saturation_.verdict());
  if (saturation_changed) ++seat.header().roster;
  if (update(demand.host_bound, host_bound) || owed_changed || saturation_changed) arbiter_.decide();
}

}  // namespace cugate::gate
