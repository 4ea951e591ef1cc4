// Work that runs on another thread, and may never return: the program's own code, a wait in the driver, a read from a
// disk that hangs. Its starter waits for as long as it likes. Destroying a Job never waits, so a job that may be left
// behind must own whatever it uses.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <utility>

#include "shim/base/thread.hpp"
#include "shim/base/wait.hpp"

namespace cugate::base {

class Job {
 public:
  explicit Job(std::function<void()> body) { state_->body = std::move(body); }

  // For the thread that does the work: these two, in this order. What the body owns is gone after the first.
  void run() const {
    try {
      std::exchange(state_->body, nullptr)();
    } catch (const std::exception&) {
      state_->failure = std::current_exception();
    }
  }
  void end() const noexcept {
    state_->done = true;
    state_->ended.wake();
  }

  bool is_done() const noexcept { return state_->done.load(); }
  // To wait for is_done() together with a condition of the caller's, which is then tested at this interval.
  Recheck recheck(Duration interval) const noexcept { return woken_by(state_->ended, interval); }

  // Whether it ended within `limit`, as wait_for() counts that. Rethrows what it threw.
  bool ends_within(Duration limit) const {
    const auto has_ended = [this] { return is_done(); };
    if (!wait_for(limit, has_ended, woken_by(state_->ended))) return false;
    if (state_->failure) std::rethrow_exception(state_->failure);
    return true;
  }

 private:
  struct State {
    std::function<void()> body;
    std::exception_ptr failure;
    std::atomic<bool> done{false};  // set after `failure`, and read before it
    Futex ended;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// On a `cugate-job` thread that ends with it, so that no job holds up another. Throws std::system_error.
inline Job start_job(std::function<void()> body) {
  Job job(std::move(body));
  start_thread("cugate-job", [job] {
    job.run();
    job.end();
  });
  return job;
}

}  // namespace cugate::base
