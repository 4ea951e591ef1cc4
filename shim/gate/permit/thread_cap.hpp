// `concurrent_threads`: how many of the process's threads may have kernels unfinished at once. Thread-safe.
#pragma once

#include "shim/gate/permit/stream_trackers.hpp"

namespace cugate::gate {

class ThreadCap {
 public:
  explicit ThreadCap(StreamTrackers& trackers) : trackers_(trackers) {}

  void set_limit(std::size_t limit) { limit_ = limit; }  // 0: none
  bool is_set() const { return limit_.load() != 0; }

  // Around a launch call. Threads are let in by order of arrival, or after `patience` regardless, since the kernels
  // of those inside may be waiting for this one's.
  void enter(Duration patience);
  void leave() noexcept;

 private:
  bool may_enter();

  StreamTrackers& trackers_;
  std::atomic<std::size_t> limit_{0};
  std::mutex mutex_;
  std::vector<ThreadKey> launching_, line_, busy_;
};

}  // namespace cugate::gate
