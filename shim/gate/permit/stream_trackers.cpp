#include "shim/gate/permit/stream_trackers.hpp"

#include <pthread.h>

#include <bit>
#include <system_error>

#include "shim/base/signals.hpp"

namespace cugate::gate {

using detail::thread_trackers;
using driver::cuda;

void forget_recent_trackers() noexcept { thread_trackers = {.forked = true}; }

StreamTrackers::StreamTrackers(Gate& gate, contexts::Contexts& contexts) : gate_(gate), contexts_(contexts) {
  if (const int error = pthread_key_create(&exit_key_, retire_thread); error != 0) {
    throw std::system_error(error, std::generic_category(), "pthread_key_create");
  }
}

void StreamTrackers::release_if(auto predicate) {
  std::erase_if(taken_, [&](const auto& entry) {
    StreamTracker& tracker = *entry.second;
    if (!predicate(tracker)) return false;
    tracker.thread = nullptr;
    free_.push_back(&tracker);
    return true;
  });
}

void StreamTrackers::retire_thread(void* trackers) {
  if (thread_trackers.forked) return;  // the lock may have been copied while held
  auto& self = *static_cast<StreamTrackers*>(trackers);
  const std::lock_guard lock(self.mutex_);
  self.release_if([](const StreamTracker& tracker) { return tracker.thread.load() == this_thread(); });
}

// Leaves it last in `free_`.
StreamTracker* StreamTrackers::find_free(CUcontext context) {
  const auto found = std::find_if(free_.rbegin(), free_.rend(), [&](StreamTracker* tracker) {
    return tracker->done == nullptr ||
           (tracker->context.load() == context && progress_of(*tracker, true) == Progress::finished);
  });
  if (found != free_.rend()) {
    std::iter_swap(found, free_.rbegin());
    return free_.back();
  }
  // Room for every tracker, so that nothing later has to allocate.
  const std::size_t room = std::bit_ceil(trackers_.size() + 1);
  free_.reserve(room);
  copy_of_list_.reserve(room);
  const std::lock_guard lock(list_mutex_);
  list_.reserve(room);
  return free_.emplace_back(&trackers_.emplace_back(gate_, trackers_.size()));
}

StreamTracker* StreamTrackers::take(CUstream stream, CUcontext context) {
  const std::lock_guard lock(mutex_);
  const Key key{this_thread(), stream, context};
  if (const auto found = taken_.find(key); found != taken_.end()) return thread_trackers.entry(stream) = found->second;

  const driver::RelaxedCapture relaxed;
  StreamTracker& tracker = *find_free(context);
  if (tracker.done == nullptr) tracker.done = driver::create_event(context);
  if (tracker.done == nullptr) return nullptr;
  tracker.context = context;
  taken_.emplace(key, &tracker);
  free_.pop_back();
  tracker.stream = stream;
  tracker.thread = this_thread();
  pthread_setspecific(exit_key_, this);
  return thread_trackers.entry(stream) = &tracker;
}

void StreamTrackers::forget_stream(CUstream stream) {
  const std::lock_guard lock(mutex_);
  release_if([&](const StreamTracker& tracker) { return tracker.stream.load() == stream; });
}

void StreamTrackers::forget_context(CUcontext context) {
  const std::lock_guard lock(mutex_);
  release_if([&](const StreamTracker& tracker) { return tracker.context.load() == context; });
  for (StreamTracker* tracker : free_) {
    if (tracker->context.load() != context) continue;
    tracker->context = nullptr;
    tracker->done = nullptr;
    tracker->finished = tracker->records.get();
    tracker->markers.forget();
    tracker->stopwatch.forget();
    tracker->pace = {};
  }
}

void StreamTrackers::list(StreamTracker& tracker) noexcept {
  const base::SignalsBlocked no_handlers;
  const std::lock_guard lock(list_mutex_);
  if (tracker.listed.exchange(true)) return;
  unlisted_ -= tracker.counts();
  list_.push_back(&tracker);
}

const std::vector<StreamTracker*>& StreamTrackers::listed() {
  const std::lock_guard lock(list_mutex_);
  copy_of_list_.assign(list_.begin(), list_.end());
  return copy_of_list_;
}

void StreamTrackers::sweep(const std::function<bool()>& in_call) {
  const auto pin = contexts_.try_pin();
  const std::lock_guard lock(mutex_);
  // look() may not have come as far as these.
  for (StreamTracker* tracker : listed()) {
    if (tracker->swept == tracker->submitted()) progress_of(*tracker, pin != nullptr);
  }
  const std::lock_guard list_lock(list_mutex_);
  std::erase_if(list_, [&](StreamTracker* tracker) {
    const std::uint64_t submitted = tracker->submitted();
    if (std::exchange(tracker->swept, submitted) != submitted || tracker->stopwatch.has_pending() ||
        progress_of(*tracker, false) != Progress::finished) {
      return false;
    }
    tracker->listed = false;
    if (in_call() || tracker->submitted() != submitted) {
      tracker->listed = true;
      return false;
    }
    unlisted_ += tracker->counts();
    return true;
  });
}

Progress StreamTrackers::progress_of(StreamTracker& tracker, bool may_query) {
  // Read before the query, so that a record made meanwhile is still owed one.
  const std::uint64_t records = tracker.records.get();
  if (records == tracker.finished && !tracker.markers.any()) return Progress::finished;
  if (!may_query) return Progress::blocked;
  const driver::CurrentContext current(tracker.context.load());
  // Markers are retired in any case, or their ring would stay full.
  const Progress marked = tracker.markers.look();
  if (records != tracker.finished && cuda().cuEventQuery(tracker.done) == CUDA_ERROR_NOT_READY)
    return Progress::running;
  tracker.finished = records;
  return marked;
}

StreamTrackers::Work StreamTrackers::look() {
  const auto pin = contexts_.try_pin();
  const std::lock_guard lock(mutex_);
  Work work;
  for (StreamTracker* tracker : listed()) {
    const Progress progress = progress_of(*tracker, pin != nullptr);
    work.in_graph_launch |= tracker->in_graph_launch.load(std::memory_order_relaxed);
    work.blocked += progress == Progress::blocked ? 1 : 0;
    work.unmarked += progress == Progress::running && tracker->finished != tracker->records.get() ? 1 : 0;
    if (progress == Progress::running && ++work.running == 2) break;
  }
  return work;
}

void StreamTrackers::busy_threads(std::vector<ThreadKey>& threads) {
  const auto pin = contexts_.try_pin();
  const std::lock_guard lock(mutex_);
  for (StreamTracker* tracker : listed()) {
    if (tracker->thread.load() != nullptr && progress_of(*tracker, pin != nullptr) != Progress::finished)
      threads.push_back(tracker->thread.load());
  }
}

GpuTime StreamTrackers::collect_times(KernelTimes& times, std::optional<board::Stamp> alone_under) {
  const auto pin = contexts_.try_pin();
  const std::lock_guard lock(mutex_);
  GpuTime correction{};
  for (StreamTracker* tracker : listed()) {
    if (!pin || !tracker->stopwatch.has_pending()) continue;
    const driver::CurrentContext current(tracker->context.load());
    correction += tracker->stopwatch.collect(times, alone_under);
  }
  return correction;
}

LaunchCounts StreamTrackers::counts() const noexcept {
  const std::lock_guard lock(list_mutex_);
  LaunchCounts sum = unlisted_;
  for (const StreamTracker* tracker : list_) sum += tracker->counts();
  return sum;
}

}  // namespace cugate::gate
