// Runs an evictor's code, which may never return, as a job that can be left behind. The eviction's own thread waits
// here for a bounded time.
//
// That code may wait for the process's queued work, or for a lock whose owner is asleep at the gate. So while the
// process is paused, the waiting thread makes it quiescent now and then: what is queued runs, and nothing new starts.
// The intervals double, so that a slow evictor lets only a few launches through.
//
// It may also wait for the GIL or an allocator's lock, whose owner waits in the memory queue, behind the very neighbour
// that asked for the eviction. A spill needs no such lock, so one that was to follow is made meanwhile. Where there is
// none, the neighbour stops waiting by itself: see EvictionRequest::advance().
#pragma once

#include <map>
#include <string>
#include "shim/admission/memory_queue.hpp"
#include "shim/base/job.hpp"
#include "shim/contexts/contexts.hpp"
#include "shim/evict/evictor.hpp"
#include "shim/evict/launch_hold.hpp"
#include "shim/ledger/own_gpu.hpp"

namespace cugate::evict {

// For a warning.
std::string overran(Duration limit);

class Runner {
 public:
  Runner(ledger::OwnGpu& gpu, contexts::Contexts& contexts, gate::Gate& gate, const admission::MemoryQueue& queue,
         LaunchHold& launch_hold)
      : gpu_(gpu), contexts_(contexts), gate_(gate), queue_(queue), launch_hold_(launch_hold) {}

  // Runs `body` with the GPU's context current and capture relaxed, and returns its answer. A body that is still
  // running after the limit is left behind with a warning, and counts as true, so it must own whatever it uses. Until
  // it returns, another of that name is not run, and counts as false. Throws std::system_error if no thread can start.
  bool run(const std::string& name, const Eviction& eviction, std::function<bool()> body);
  // Waits in the same way for anything else. False on a timeout.
  bool wait(Duration limit, const std::function<bool()>& is_done, const base::Recheck& recheck = {});

  // At exit, from any thread: every wait ends as if it had succeeded.
  void close() { closed_ = true; }
  bool is_closed() const { return closed_.load(); }

 private:
  void prepare_thread();
  bool wait_for_job(const base::Job& job, const Eviction& eviction);
  bool is_paused();

  ledger::OwnGpu& gpu_;
  contexts::Contexts& contexts_;
  gate::Gate& gate_;
  const admission::MemoryQueue& queue_;
  LaunchHold& launch_hold_;
  std::map<std::string, base::Job> left_behind_;
  std::atomic<bool> closed_{false};
};

}  // namespace cugate::evict
