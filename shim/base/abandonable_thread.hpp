// Runs code that may never return on a thread that can be left behind: the program's own code, a wait in the driver,
// a read from a disk that hangs. One thread owns the object. Destroying it never waits.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "shim/base/thread.hpp"
#include "shim/base/wait.hpp"

namespace cugate::base {

template <class Result>
class AbandonableThread {
 public:
  // Starts `Result body(const std::atomic<bool>& abandoned)`. The flag is raised when this object is destroyed. The
  // body may run on after that, so it must own whatever it uses. Throws std::system_error if no thread can start.
  template <class Body>
  AbandonableThread(const char* name, Body body) {
    start_thread(name, [state = state_, body = std::move(body)]() mutable {
      try {
        state->result.emplace(body(std::as_const(state->abandoned)));
      } catch (const std::exception&) {
        state->failure = std::current_exception();
      }
      state->done = true;
      state->finished.wake();
    });
  }
  AbandonableThread(const AbandonableThread&) = delete;
  ~AbandonableThread() { state_->abandoned = true; }

  bool is_done() const noexcept { return state_->done.load(); }
  // To wait for is_done() together with a condition of the caller's, which is then tested at this interval.
  Recheck recheck(Duration interval) const noexcept { return woken_by(state_->finished, interval); }

  // What the body returned, or nothing if it is still running after `limit`. Rethrows what it threw. Time in which the
  // process was stopped does not count. The result can be taken once.
  std::optional<Result> result_within(Duration limit) {
    if (!wait_for(
            limit, [this] { return is_done(); }, woken_by(state_->finished)))
      return std::nullopt;
    if (state_->failure) std::rethrow_exception(state_->failure);
    return std::move(state_->result);
  }

 private:
  struct State {
    std::optional<Result> result;
    std::exception_ptr failure;
    std::atomic<bool> done{false};  // set after the two above, and read before them
    std::atomic<bool> abandoned{false};
    Futex finished;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace cugate::base
