// The trackers of one GPU, and whether their work is done. Thread-safe.
//
// Only the trackers in recent use are on the list that is looked at, so idle threads and streams cost nothing. A launch
// lists its tracker once it is past Permit::enter(). `mutex_` guards the trackers and is held across driver calls;
// `list_mutex_` guards the list, comes after it, and never is. The watcher needs that one, so a launch holds it with
// signals blocked.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <tuple>

#include "shim/board/decision_store.hpp"
#include "shim/contexts/contexts.hpp"
#include "shim/driver/guards.hpp"
#include "shim/gate/permit/stream_tracker.hpp"

namespace cugate::gate {

namespace detail {

struct ThreadTrackers {
  std::array<StreamTracker*, 16> recent;
  bool forked;

  StreamTracker*& entry(CUstream stream) { return recent[mix(0, reinterpret_cast<std::uintptr_t>(stream)) >> 60]; }
};

// Initial-exec, because any other model may allocate on first use.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadTrackers thread_trackers{};

}  // namespace detail

inline ThreadKey this_thread() noexcept { return &detail::thread_trackers; }

// This thread's tracker for an explicit stream, if it has used it lately. Takes no lock.
inline StreamTracker* recent_tracker(CUstream stream) noexcept {
  StreamTracker* tracker = detail::thread_trackers.entry(stream);
  if (tracker == nullptr || tracker->thread.load() != this_thread() || tracker->stream.load() != stream) [[unlikely]]
    return nullptr;
  return !contexts::is_default_stream(stream) || tracker->context.load() == driver::current_context() ? tracker
                                                                                                      : nullptr;
}
// In a forked child.
void forget_recent_trackers() noexcept;

class StreamTrackers {
 public:
  StreamTrackers(Gate& gate, contexts::Contexts& contexts);

  // This thread's tracker. Null if the driver makes no event in the context, where the launch will fail as well.
  StreamTracker* take(CUstream stream, CUcontext context);
  void forget_stream(CUstream stream);
  void forget_context(CUcontext context);

  // seq_cst: a launch enters the permit and reads the flag, while sweep() clears the flag and reads the permit.
  void keep_listed(StreamTracker& tracker) noexcept {
    if (!tracker.listed.load()) [[unlikely]]
      list(tracker);
  }
  // Takes the trackers that have been idle since the last call off the list. `in_call` says whether a launch is under
  // way.
  void sweep(const std::function<bool()>& in_call);

  struct Work {
    unsigned running = 0, blocked = 0;  // trackers, by their Progress
    unsigned unmarked = 0;  // of the running, those that may as well be blocked: they have launches with no markers
    bool in_graph_launch = false;
    bool unfinished() const { return running + blocked != 0; }
  };
  // These query events, in relaxed capture mode. While a context is being destroyed, work counts as blocked.
  // look() stops at the second tracker that is running.
  Work look();
  bool any_unfinished() { return look().unfinished(); }
  // The threads with unfinished work.
  void busy_threads(std::vector<ThreadKey>& threads);
  // Returns what the kernels that were launched unknown have taken beyond the guess. See Stopwatch::collect().
  GpuTime collect_times(KernelTimes& times, std::optional<board::Stamp> alone_under);

  // Never waits for the driver.
  LaunchCounts counts() const noexcept;

 private:
  using Key = std::tuple<ThreadKey, CUstream, CUcontext>;

  static Progress progress_of(StreamTracker& tracker, bool may_query);
  static void retire_thread(void* trackers);
  void list(StreamTracker& tracker) noexcept;
  const std::vector<StreamTracker*>& listed();
  StreamTracker* find_free(CUcontext context);
  void release_if(auto predicate);

  Gate& gate_;
  contexts::Contexts& contexts_;
  pthread_key_t exit_key_{};

  std::mutex mutex_;
  std::deque<StreamTracker> trackers_;
  std::map<Key, StreamTracker*> taken_;
  std::vector<StreamTracker*> free_, copy_of_list_;

  mutable std::mutex list_mutex_;
  std::vector<StreamTracker*> list_;  // has room for every tracker
  LaunchCounts unlisted_;             // the sum over the others
};

}  // namespace cugate::gate
