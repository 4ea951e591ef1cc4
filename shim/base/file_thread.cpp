#include "shim/base/file_thread.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

#include "shim/base/descriptor_table.hpp"
#include "shim/base/fork_handler.hpp"
#include "shim/base/wait.hpp"

namespace cugate::base {

struct FileJob::State {
  std::function<void()> job;
  std::exception_ptr failure;
  std::atomic<bool> done{false};  // set after `failure`, and read before it
  Futex ended;
};

namespace {

// Its thread owns it, and so does whoever takes it from `idle_workers`, who must give it a job.
struct Worker : std::enable_shared_from_this<Worker> {
  std::shared_ptr<FileJob::State> job;
  std::atomic<bool> has_job{false};  // set after `job`, and read before it
  Futex given;
};

// Atomics and not a mutex, because a fork or a signal handler may come between any two steps. The exchanges hand a
// worker from one caller to the next.
constinit std::array<std::atomic<Worker*>, 3> idle_workers{};
constinit std::atomic<bool> keeping{false};
constinit bool in_place = false;
// Set on file threads alone: 0, or the errno with which the system refused it a table of its own.
constinit thread_local std::optional<int> table_error;

bool become_idle(Worker& worker) {
  for (std::atomic<Worker*>& place : idle_workers) {
    if (Worker* none = nullptr; keeping.load() && place.compare_exchange_strong(none, &worker)) return true;
  }
  return false;
}

void serve(Worker& worker, int error) {
  table_error = error;
  // Whatever glibc or a crash handler prints on this thread must not reach a file of ours.
  for (int number = 0; error == 0 && number <= STDERR_FILENO; ++number) syscall(SYS_openat, AT_FDCWD, "/", O_PATH);
  for (bool stays = true; stays;) {
    wait([&] { return worker.has_job.exchange(false); }, woken_by(worker.given));
    const std::shared_ptr<FileJob::State> state = std::move(worker.job);
    try {
      state->job();
    } catch (...) {
      state->failure = std::current_exception();
    }
    stays = error == 0 && become_idle(worker);  // first, so that the starter's next job finds this thread
    state->done = true;
    state->ended.wake();
  }
}

void forget_workers() {
  keeping = false;
  for (std::atomic<Worker*>& place : idle_workers) place = nullptr;
}

}  // namespace

FileJob::FileJob(std::function<void()> job) : state_(std::make_shared<State>()) {
  state_->job = std::move(job);
  std::shared_ptr<Worker> worker;
  for (std::atomic<Worker*>& place : idle_workers) {
    if (Worker* idle = worker ? nullptr : place.exchange(nullptr)) worker = idle->shared_from_this();
  }
  if (!worker) {
    worker = std::make_shared<Worker>();
    start_with_private_table("cugate-files", 0, [worker](int error) { serve(*worker, error); });
  }
  worker->job = state_;
  worker->has_job = true;
  worker->given.wake();
}

bool FileJob::ends_within(Duration limit) const {
  if (!wait_for(
          limit, [this] { return state_->done.load(); }, woken_by(state_->ended)))
    return false;
  if (state_->failure) std::rethrow_exception(state_->failure);
  return true;
}

void on_file_thread(const std::function<void()>& job) {
  if (!in_place && !table_error) {
    FileJob([&] { on_file_thread(job); }).ends_within(forever);
  } else if (const int error = table_error.value_or(0)) {
    throw std::system_error(error, std::generic_category(), "cannot start a thread for files");
  } else {
    job();
  }
}

void keep_file_threads() {
  static constinit ForkHandler fork_handler{.in_child = forget_workers};
  fork_handler.install();
  keeping = true;
}

void open_files_in_place() { in_place = true; }

}  // namespace cugate::base
