#include "shim/gate/launch.hpp"

#include <utility>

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

void Launch::enter_with_care() noexcept {
  Gate& gate = lane_.gate;
  const Exposure exposure = gate.exposure();
  bool can_pause = false;
  try {
    can_pause = exposure.needs_points() && gate.pause_words(lane_) != 0;
    if (gate.thread_cap_.is_set()) {
      gate.thread_cap_.enter(gate.rules().max_wait);
      capped_ = true;
    }
  } catch (const std::bad_alloc&) {
    can_pause = false;  // the launch is still gated
  }
  if (!exposure.any()) return enter();

  // One kernel with one grid can stand for many shapes of problem. What came before it tells them apart.
  const std::uint64_t key = mix(work_.key, std::exchange(lane_.pace.previous_key, work_.key) >> 1);
  const KernelTimes::Estimate estimate = gate.times_.find(key);
  // An unknown kernel gets a point of its own.
  const GpuTime expected = estimate.samples != 0 ? estimate.time : Spacing::turn_stretch;
  if (exposure.needs_points() && !can_pause) bound_backlog(expected, exposure);
  enter();
  if (exposure.outranks) note_gap();
  // Ahead of the pause point, so that a kernel which only the gate holds back counts as ready.
  if (exposure.holds_others_back() && !is_left_to_slices())
    marked_ = lane_.markers.before(lane_.stream.load(), lane_.context.load());
  if (can_pause) {
    Spacing& spacing = lane_.pace.spacing;
    insert(spacing.before(expected, exposure,
                          work_.kind == Work::Kind::overlapping_kernel && !spacing.is_overdue(exposure)));
  }
  account(key, estimate);
}

// A launch that waits is no longer asynchronous, so it does that only while somebody needs the GPU.
void Launch::bound_backlog(GpuTime expected, Exposure exposure) noexcept {
  const Arbiter& arbiter = lane_.gate.arbiter_;
  if (!exposure.pressed && !arbiter.is_capped() && arbiter.glance().summary.wanting <= 1) return;
  lane_.pace.backlog.bound(lane_.stream.load(), lane_.context.load(), expected,
                           exposure.pressed ? host_stretch : Spacing::turn_stretch, lane_.gate.rules().quantum);
}

// A host-bound process pauses nobody while slices are in use, and each call here would add to its latency.
bool Launch::is_left_to_slices() const noexcept {
  const board::Seat& seat = lane_.gate.arbiter_.seat();
  const board::Demand& demand = seat.mine().demand;
  return demand.host_bound.load() != 0 && Duration(demand.slice_us.load()) >= long_slice_with_display &&
         seat.header().scheduling.slices_work.load() != 0 && seat.header().rules.permits.load() == 0;
}

void Launch::note_gap() noexcept {
  const Time now = board::now();
  const Duration gap = now - lane_.gate.last_launch_.exchange(now, std::memory_order_relaxed);
  if (gap > Duration::zero() && gap < HostBound::longest_gap) lane_.gap_ns.raise(GpuTime(gap).count());
  if (gap >= Stepwise::shortest_step) lane_.steps.raise();
}

// Counts the launch's own time, and now and then measures it.
void Launch::account(std::uint64_t key, KernelTimes::Estimate estimate) noexcept {
  Lane::Pace& pace = lane_.pace;
  const bool known = estimate.samples != 0;
  const GpuTime own = known ? estimate.time : pace.typical;
  pace.typical += (own - pace.typical) / 8;
  lane_.expected_ns.raise(own.count());
  pace.untimed += own;
  if (estimate.time > longest_finish && work_.kind != Work::Kind::pausable_graph)
    lane_.gate.arbiter_.seat().mine().demand.long_kernel_at = board::now();
  // A timed event would part an overlapping kernel from its predecessor, so that is timed only until it is known.
  const bool due = lane_.launches.get() % timing_period == 0 || pace.untimed >= timing_stretch;
  if (estimate.samples >= KernelTimes::settled && (!due || work_.kind == Work::Kind::overlapping_kernel)) return;
  pace.untimed = {};
  const board::Stamp decision = lane_.gate.arbiter_.seat().header().decision.load();
  timed_ = lane_.stopwatch.start(lane_.stream.load(), lane_.context.load(),
                                 {key, decision, known ? std::nullopt : std::optional(own)});
}

void Launch::insert(Point point) noexcept {
  if (point == Point::none) return;
  PointOperations operations(point, lane_.pace.words, lane_.index);
  const auto list = operations.list();
  const auto& wait = list.front().waitValue;
  CUstream stream = lane_.stream.load();
  refusal_ = list.size() == 1 ? cuda().cuStreamWaitValue32_v2(stream, wait.address, wait.value, wait.flags)
                              : cuda().cuStreamBatchMemOp_v2(stream, list.size(), list.data(), 0);
  if (refusal_ == CUDA_SUCCESS) lane_.pause_points.raise();
}

void Launch::give_up_pause_points() noexcept {
  lane_.pace.words = 0;
  lane_.gate.pause_words_.refuse(lane_.context.load(), "a stream memory operation", refusal_);
}

}  // namespace cugate::gate
