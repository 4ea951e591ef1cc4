// The lanes of one GPU, and whether their work is done. Thread-safe.
//
// Only the lanes in recent use are on the list that is looked at, so idle threads and streams cost nothing. A launch
// lists its lane once it is past Permit::enter(). `mutex_` guards the lanes and is held across driver calls;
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
#include "shim/gate/permit/lane.hpp"

namespace cugate::gate {

namespace detail {

struct ThreadLanes {
  std::array<Lane*, 16> recent;
  bool forked;

  Lane*& entry(CUstream stream) { return recent[mix(0, reinterpret_cast<std::uintptr_t>(stream)) >> 60]; }
};

// Initial-exec, because any other model may allocate on first use.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadLanes thread_lanes{};

bool is_in_current_context(const Lane& lane) noexcept;

}  // namespace detail

inline ThreadKey this_thread() noexcept { return &detail::thread_lanes; }

// This thread's lane for an explicit stream, if it has used it lately. Takes no lock.
inline Lane* recent_lane(CUstream stream) noexcept {
  Lane* lane = detail::thread_lanes.entry(stream);
  if (lane == nullptr || lane->thread.load() != this_thread() || lane->stream.load() != stream) return nullptr;
  return !contexts::is_default_stream(stream) || detail::is_in_current_context(*lane) ? lane : nullptr;
}
// In a forked child.
void forget_recent_lanes() noexcept;

class Lanes {
 public:
  Lanes(Gate& gate, contexts::Contexts& contexts);

  // This thread's lane. Null if the driver makes no event in the context, where the launch will fail as well.
  Lane* take(CUstream stream, CUcontext context);
  void forget_stream(CUstream stream);
  void forget_context(CUcontext context);

  // seq_cst: a launch enters the permit and reads the flag, while sweep() clears the flag and reads the permit.
  void keep_listed(Lane& lane) noexcept {
    if (!lane.listed.load()) list(lane);
  }
  // Takes the lanes that have been idle since the last call off the list. `in_call` says whether a launch is under way.
  void sweep(const std::function<bool()>& in_call);

  struct Work {
    unsigned running = 0, blocked = 0;  // lanes, by their Progress
    bool unfinished() const { return running + blocked != 0; }
  };
  // These query events, in relaxed capture mode. While a context is being destroyed, work counts as blocked.
  // look() stops at the second lane that is running.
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

  static Progress progress_of(Lane& lane, bool may_query);
  static void retire_thread(void* lanes);
  void list(Lane& lane) noexcept;
  const std::vector<Lane*>& listed();
  Lane* find_free(CUcontext context);
  template <class Predicate>
  void release_if(Predicate predicate);

  Gate& gate_;
  contexts::Contexts& contexts_;
  pthread_key_t exit_key_{};

  std::mutex mutex_;
  std::deque<Lane> lanes_;
  std::map<Key, Lane*> taken_;
  std::vector<Lane*> free_, copy_of_list_;

  mutable std::mutex list_mutex_;
  std::vector<Lane*> list_;  // has room for every lane
  LaunchCounts unlisted_;    // the sum over the others
};

}  // namespace cugate::gate
