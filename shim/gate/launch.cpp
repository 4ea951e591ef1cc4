#include "shim/gate/launch.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;
using driver::cuda;

// A timed launch costs the GPU 4 us. Prime, so that no loop has the same launches timed in every pass.
constexpr std::uint64_t timing_period = 251;
// A launch is timed after this much work too, so that long kernels and graphs are followed closely.
constexpr GpuTime timing_stretch = 20ms;
// Without pause points two of these are in flight, which is enough to hide the host's polling.
constexpr GpuTime host_stretch = 200us;

}  // namespace

// Beside equals that do not fill the GPU, a launch is only counted. Such jobs are bound by the host, so this is short.
void Launch::enter_with_care() noexcept {
  const PauseNeeds pause_needs = tracker_.gate.pause_needs();
  if (pause_needs.needs_points() || pause_needs.outranks || tracker_.gate.thread_cap_.is_set())
    return enter_beside_rivals(pause_needs);
  const std::uint64_t key = key_in_sequence();
  const KernelTimes::Estimate estimate = tracker_.gate.times_.find(key);
  enter(tracker_);
  account(key, estimate);
}

// One kernel with one grid can stand for many shapes of problem. What came before it tells them apart.
std::uint64_t Launch::key_in_sequence() noexcept {
  return mix(key_, std::exchange(tracker_.pace.previous_key, key_) >> 1);
}

[[gnu::noinline]] void Launch::enter_beside_rivals(PauseNeeds pause_needs) noexcept {
  Gate& gate = tracker_.gate;
  bool can_pause = false;
  try {
    can_pause = pause_needs.needs_points() && gate.pause_words(tracker_) != 0;
    if (gate.thread_cap_.is_set()) {
      gate.thread_cap_.enter(gate.rules().max_wait);
      capped_ = true;
    }
  } catch (const std::bad_alloc&) {
    can_pause = false;  // the launch is still gated
  }
  if (!pause_needs.any()) return enter(tracker_);

  const std::uint64_t key = key_in_sequence();
  const KernelTimes::Estimate estimate = gate.times_.find(key);
  // An unknown kernel gets a point of its own.
  const GpuTime expected = estimate.samples != 0 ? estimate.time : Spacing::turn_stretch;
  if (pause_needs.needs_points() && !can_pause) bound_backlog(expected, pause_needs);
  enter(tracker_);
  const bool left_to_slices = pause_needs.outranks && is_left_to_slices();
  if (pause_needs.outranks) note_gap(key, left_to_slices);
  // Ahead of the pause point, so that a kernel which only the gate holds back counts as ready.
  if (pause_needs.holds_others_back() && !left_to_slices)
    marked_ = tracker_.markers.before(tracker_.stream.load(), tracker_.context.load());
  if (marked_ && launch::is_graph(kind_)) tracker_.in_graph_launch.store(true, std::memory_order_relaxed);
  if (can_pause) {
    Spacing& spacing = tracker_.pace.spacing;
    insert(spacing.before(expected, pause_needs,
                          kind_ == launch::Kind::overlapping_kernel && !spacing.is_overdue(pause_needs)));
  }
  account(key, estimate);
}

// A launch that waits is no longer asynchronous, so it does that only while somebody needs the GPU.
void Launch::bound_backlog(GpuTime expected, PauseNeeds pause_needs) noexcept {
  const Arbiter& arbiter = tracker_.gate.arbiter_;
  if (!pause_needs.pressed && !arbiter.is_capped() && arbiter.read_turn().summary.wanting <= 1) return;
  tracker_.pace.backlog.bound(tracker_.stream.load(), tracker_.context.load(), expected,
                              pause_needs.pressed ? host_stretch : Spacing::turn_stretch,
                              tracker_.gate.rules().quantum);
}

// A host-bound process pauses others only for moments while slices are in use, and markers would add to its latency.
bool Launch::is_left_to_slices() const noexcept {
  const board::OwnSlot& own_slot = tracker_.gate.arbiter_.own_slot();
  const board::Demand& demand = own_slot.mine().demand;
  return demand.host_bound.load() != 0 && Duration(demand.slice_us.load()) >= long_slice_with_display &&
         own_slot.header().scheduling.slices_work.load() != 0 && own_slot.header().rules.permits.load() == 0;
}

void Launch::note_gap(std::uint64_t key, bool forecast) noexcept {
  const Time now = base::now();
  const Duration gap = now - tracker_.gate.last_launch_.exchange(now, std::memory_order_relaxed);
  if (gap > Duration::zero() && gap < HostBound::longest_gap) tracker_.gap_ns.raise(GpuTime(gap).count());
  if (gap >= Stepwise::shortest_step) tracker_.steps.raise();
  if (!forecast) return;

  Arbiter& arbiter = tracker_.gate.arbiter_;
  board::Shared<Time>& waits_until = arbiter.own_slot().mine().demand.waits_until;
  const bool near = tracker_.pace.forecast.add(key, gap >= Stepwise::shortest_step, now);
  const Time before = waits_until.load();
  if (!near && before == Time{}) return;
  // A deadline, so that a wait which does not end pauses nobody for long.
  waits_until = near ? now + WaitForecast::lead : Time{};
  if (!near || before <= now) arbiter.decide_quietly();
}

// Counts the launch's own time, and now and then measures it.
void Launch::account(std::uint64_t key, KernelTimes::Estimate estimate) noexcept {
  StreamTracker::Pace& pace = tracker_.pace;
  const bool known = estimate.samples != 0;
  const GpuTime own = known ? estimate.time : pace.typical;
  pace.typical += (own - pace.typical) / 8;
  tracker_.expected_ns.raise(own.count());
  pace.untimed += own;
  if (estimate.time > longest_finish && kind_ != launch::Kind::pausable_graph)
    tracker_.gate.arbiter_.own_slot().mine().demand.long_kernel_at = base::now();
  // A timed event would part an overlapping kernel from its predecessor, so that is timed only until it is known.
  const bool due = tracker_.launches.get() % timing_period == 0 || pace.untimed >= timing_stretch;
  if (estimate.samples >= KernelTimes::settled && (!due || kind_ == launch::Kind::overlapping_kernel)) return;
  pace.untimed = {};
  const board::Stamp decision = tracker_.gate.arbiter_.own_slot().header().decision.load();
  timed_ = tracker_.stopwatch.start(tracker_.stream.load(), tracker_.context.load(),
                                    {key, decision, known ? std::nullopt : std::optional(own)});
}

void Launch::insert(Point point) noexcept {
  if (point == Point::none) return;
  PointOperations operations(point, tracker_.pace.words, tracker_.index);
  const auto list = operations.list();
  const auto& wait = list.front().waitValue;
  CUstream stream = tracker_.stream.load();
  refusal_ = list.size() == 1 ? cuda().cuStreamWaitValue32_v2(stream, wait.address, wait.value, wait.flags)
                              : cuda().cuStreamBatchMemOp_v2(stream, list.size(), list.data(), 0);
  if (refusal_ == CUDA_SUCCESS) tracker_.pause_points.raise();
}

void Launch::give_up_pause_points() noexcept {
  tracker_.pace.words = 0;
  tracker_.gate.pause_words_.refuse(tracker_.context.load(), refusal_);
}

}  // namespace cugate::gate
