// One launch's way through the gate. This is the tuned path: for a process alone on its GPU, it costs two
// atomic additions and one event record, and makes no system call and no allocation.
#pragma once

#include "shim/driver/cuda.hpp"
#include "shim/gate/gate.hpp"
#include "shim/launch/description.hpp"

namespace cugate::gate {

// Lives around the driver's launch call, on the tracker's thread.
class Launch {
 public:
  // Whether a launch needs nothing but the permit.
  static bool is_plain(StreamTracker& tracker) noexcept {
    return !tracker.gate.pause_needs().any() && !tracker.gate.thread_cap_.is_set();
  }

  // Launches a kernel where is_plain(), with no object and so no flags to test. `call` does not throw.
  [[gnu::always_inline]] static CUresult plain(StreamTracker& tracker, auto call) {
    enter(tracker);
    const CUresult result = call();
    if (result == CUDA_SUCCESS) [[likely]]
      tracker.launches.raise();
    record_end(tracker);
    tracker.gate.permit_.leave();
    return result;
  }

  Launch(StreamTracker& tracker, const launch::Description& what) noexcept
      : tracker_(tracker), kind_(what.kind), key_(what.key()) {
    is_plain(tracker) ? enter(tracker) : enter_with_care();
  }
  Launch(const Launch&) = delete;

  [[gnu::always_inline]] ~Launch() {
    CUstream stream = tracker_.stream.load();
    if (timed_) tracker_.stopwatch.stop(stream);
    // After a failed launch too: its pause point is queued work, and must get its turn.
    if (marked_) {
      tracker_.markers.after(stream);
      tracker_.in_graph_launch.store(false, std::memory_order_relaxed);
    } else {
      record_end(tracker_);
    }
    if (capped_) tracker_.gate.thread_cap_.leave();
    tracker_.gate.permit_.leave();
  }

  // Takes the driver's answer, and hands it on.
  CUresult result(CUresult result) noexcept {
    if (result != CUDA_SUCCESS) return result;
    tracker_.launches.raise();
    if (launch::is_graph(kind_)) tracker_.graph_launches.raise();
    if (kind_ == launch::Kind::pausable_graph) tracker_.graph_pause_points.raise();
    // Only a stream that takes the launch has refused the pause point as such.
    if (refusal_ != CUDA_SUCCESS) give_up_pause_points();
    return result;
  }

 private:
  [[gnu::always_inline]] static void enter(StreamTracker& tracker) noexcept {
    tracker.gate.permit_.enter();
    tracker.gate.trackers_.keep_listed(tracker);
  }
  [[gnu::always_inline]] static void record_end(StreamTracker& tracker) noexcept {
    driver::cuda().cuEventRecord(tracker.done, tracker.stream.load());
    tracker.records.raise();
  }
  void enter_with_care() noexcept;
  void enter_beside_rivals(PauseNeeds pause_needs) noexcept;
  std::uint64_t key_in_sequence() noexcept;
  void bound_backlog(GpuTime expected, PauseNeeds pause_needs) noexcept;
  bool is_left_to_slices() const noexcept;
  void note_gap(std::uint64_t key, bool forecast) noexcept;
  void account(std::uint64_t key, KernelTimes::Estimate estimate) noexcept;
  void insert(Point point) noexcept;
  void give_up_pause_points() noexcept;

  StreamTracker& tracker_;
  const launch::Kind kind_;
  const std::uint64_t key_;
  bool capped_ = false;
  bool marked_ = false;
  bool timed_ = false;
  CUresult refusal_ = CUDA_SUCCESS;  // of this launch's pause point
};

}  // namespace cugate::gate
