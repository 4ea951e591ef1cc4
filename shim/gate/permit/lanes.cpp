#include "shim/gate/permit/lanes.hpp"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <system_error>
#include <utility>

#include "shim/base/signals.hpp"
#include "shim/driver/guards.hpp"

namespace cugate::gate {

using detail::thread_lanes;
using driver::cuda;

bool detail::is_in_current_context(const Lane& lane) noexcept {
  CUcontext context = nullptr;
  cuda().cuCtxGetCurrent(&context);
  return lane.context.load() == context;
}

void forget_recent_lanes() noexcept { thread_lanes = {.forked = true}; }

Lanes::Lanes(Gate& gate, contexts::Contexts& contexts) : gate_(gate), contexts_(contexts) {
  if (const int error = pthread_key_create(&exit_key_, retire_thread); error != 0) {
    throw std::system_error(error, std::generic_category(), "pthread_key_create");
  }
}

template <class Predicate>
void Lanes::release_if(Predicate predicate) {
  std::erase_if(taken_, [&](const auto& entry) {
    Lane& lane = *entry.second;
    if (!predicate(lane)) return false;
    lane.thread = nullptr;
    free_.push_back(&lane);
    return true;
  });
}

void Lanes::retire_thread(void* lanes) {
  if (thread_lanes.forked) return;  // the lock may have been copied while held
  auto& self = *static_cast<Lanes*>(lanes);
  const std::lock_guard lock(self.mutex_);
  self.release_if([](const Lane& lane) { return lane.thread.load() == this_thread(); });
}

// Leaves it last in `free_`.
Lane* Lanes::find_free(CUcontext context) {
  const auto found = std::find_if(free_.rbegin(), free_.rend(), [&](Lane* lane) {
    return lane->done == nullptr || (lane->context.load() == context && progress_of(*lane, true) == Progress::finished);
  });
  if (found != free_.rend()) {
    std::iter_swap(found, free_.rbegin());
    return free_.back();
  }
  // Room for every lane, so that nothing later has to allocate.
  const std::size_t room = std::bit_ceil(lanes_.size() + 1);
  free_.reserve(room);
  copy_of_list_.reserve(room);
  const std::lock_guard lock(list_mutex_);
  list_.reserve(room);
  return free_.emplace_back(&lanes_.emplace_back(gate_, lanes_.size()));
}

Lane* Lanes::take(CUstream stream, CUcontext context) {
  const std::lock_guard lock(mutex_);
  const Key key{this_thread(), stream, context};
  if (const auto found = taken_.find(key); found != taken_.end()) return thread_lanes.entry(stream) = found->second;

  const driver::RelaxedCapture relaxed;
  Lane& lane = *find_free(context);
  if (lane.done == nullptr) {
    const driver::CurrentContext current(context);
    CUevent event = nullptr;
    if (cuda().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return nullptr;
    lane.done = event;
  }
  lane.context = context;
  taken_.emplace(key, &lane);
  free_.pop_back();
  lane.stream = stream;
  lane.thread = this_thread();
  pthread_setspecific(exit_key_, this);
  return thread_lanes.entry(stream) = &lane;
}

void Lanes::forget_stream(CUstream stream) {
  const std::lock_guard lock(mutex_);
  release_if([&](const Lane& lane) { return lane.stream.load() == stream; });
}

void Lanes::forget_context(CUcontext context) {
  const std::lock_guard lock(mutex_);
  release_if([&](const Lane& lane) { return lane.context.load() == context; });
  for (Lane* lane : free_) {
    if (lane->context.load() != context) continue;
    lane->context = nullptr;
    lane->done = nullptr;
    lane->finished = lane->records.get();
    lane->markers.forget();
    lane->stopwatch.forget();
    lane->pace = {};
  }
}

void Lanes::list(Lane& lane) noexcept {
  const base::SignalsBlocked no_handlers;
  const std::lock_guard lock(list_mutex_);
  if (lane.listed.exchange(true)) return;
  unlisted_ -= lane.counts();
  list_.push_back(&lane);
}

const std::vector<Lane*>& Lanes::listed() {
  const std::lock_guard lock(list_mutex_);
  copy_of_list_.assign(list_.begin(), list_.end());
  return copy_of_list_;
}

void Lanes::sweep(const std::function<bool()>& in_call) {
  const auto pin = contexts_.try_pin();
  const std::lock_guard lock(mutex_);
  // look() may not have come as far as these.
  for (Lane* lane : listed()) {
    if (lane->swept == lane->submitted()) progress_of(*lane, pin.owns_lock());
  }
  const std::lock_guard list_lock(list_mutex_);
  std::erase_if(list_, [&](Lane* lane) {
    const std::uint64_t submitted = lane->submitted();
    if (std::exchange(lane->swept, submitted) != submitted || lane->stopwatch.has_pending() ||
        progress_of(*lane, false) != Progress::finished) {
      return false;
    }
    lane->listed = false;
    if (in_call() || lane->submitted() != submitted) {
      lane->listed = true;
      return false;
    }
    unlisted_ += lane->counts();
    return true;
  });
}

Progress Lanes::progress_of(Lane& lane, bool may_query) {
  // Read before the query, so that a record made meanwhile is still owed one.
  const std::uint64_t records = lane.records.get();
  if (records == lane.finished && !lane.markers.any()) return Progress::finished;
  if (!may_query) return Progress::blocked;
  const driver::CurrentContext current(lane.context.load());
  // Markers are retired in any case, or their ring would stay full.
  const Progress marked = lane.markers.look();
  if (records != lane.finished && cuda().cuEventQuery(lane.done) == CUDA_ERROR_NOT_READY) return Progress::running;
  lane.finished = records;
  return marked;
}

Lanes::Work Lanes::look() {
  const auto pin = contexts_.try_pin();
  const std::lock_guard lock(mutex_);
  Work work;
  for (Lane* lane : listed()) {
    const Progress progress = progress_of(*lane, pin.owns_lock());
    work.blocked += progress == Progress::blocked ? 1 : 0;
    if (progress == Progress::running && ++work.running == 2) break;
  }
  return work;
}

void Lanes::busy_threads(std::vector<ThreadKey>& threads) {
  const auto pin = contexts_.try_pin();
  const std::lock_guard lock(mutex_);
  for (Lane* lane : listed()) {
    if (lane->thread.load() != nullptr && progress_of(*lane, pin.owns_lock()) != Progress::finished)
      threads.push_back(lane->thread.load());
  }
}

GpuTime Lanes::collect_times(KernelTimes& times, std::optional<board::Stamp> alone_under) {
  const auto pin = contexts_.try_pin();
  const std::lock_guard lock(mutex_);
  GpuTime correction{};
  for (Lane* lane : listed()) {
    if (!pin || !lane->stopwatch.has_pending()) continue;
    const driver::CurrentContext current(lane->context.load());
    correction += lane->stopwatch.collect(times, alone_under);
  }
  return correction;
}

LaunchCounts Lanes::counts() const noexcept {
  const std::lock_guard lock(list_mutex_);
  LaunchCounts sum = unlisted_;
  for (const Lane* lane : list_) sum += lane->counts();
  return sum;
}

}  // namespace cugate::gate
