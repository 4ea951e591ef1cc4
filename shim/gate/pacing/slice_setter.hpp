// The thread that keeps this process's time slices on one GPU as the policy wants them.
//
// It has a thread of its own because a change takes the driver's global lock: no launch may wait for that, and the way
// out of a starving slice must not wait for anything else. It sleeps while no other priority is attached.
#pragma once

#include <functional>

#include "shim/driver/channel_groups.hpp"
#include "shim/driver/cuda.hpp"
#include "shim/gate/pacing/slice_check.hpp"
#include "shim/gate/pacing/survey.hpp"
#include "shim/gate/policy/arbiter.hpp"
#include "shim/log/log.hpp"

namespace cugate::gate {

class SliceSetter {
 public:
  // Called with 1 and then -1 around a moment in which the process must pause nobody, and not be paused.
  using Bypass = std::function<void(int)>;

  SliceSetter(const driver::Device& device, driver::ChannelGroups& groups, contexts::Contexts& contexts,
              Arbiter& arbiter, Bypass bypass, log::Log& log);

  [[noreturn]] void run();

  // The rest is for any thread. context_created() comes before the program can use the context.
  void context_created(CUcontext context);
  void forget_context(CUcontext context) { check_.forget(context); }
  // From the watcher, on each tick. Never calls the driver.
  void on_tick();
  void wake() { futex_.wake(); }

 private:
  bool is_needed();
  void adjust(Time now);
  bool is_stalled(Time now);
  void probe();
  void apply(const SliceChoice& choice, Time now);

  const driver::Device& device_;
  driver::ChannelGroups& groups_;
  Arbiter& arbiter_;
  const Bypass bypass_;
  log::Log& log_;
  SliceCheck check_;
  bool slices_work_ = false;  // the watcher's copy, for a board that replaces this one
  base::Futex futex_;

  // The thread's alone.
  Survey survey_;
  Snapshot snapshot_{};
  Decision decision_{};
  SliceChoice applied_;
  Time changed_at_{}, retry_at_{}, progress_at_{}, stalled_until_{};
  std::uint64_t launches_ = 0;  // at `progress_at_`
};

}  // namespace cugate::gate
