#include "shim/base/file_thread.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <system_error>

#include "shim/base/descriptor_table.hpp"
#include "shim/base/fork_handler.hpp"

namespace cugate::base {
namespace {

// Its thread owns it, and so does whoever takes it from `idle_workers`, who must give it a job.
struct Worker : std::enable_shared_from_this<Worker> {
  std::optional<Job> job;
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

// One that has some of the program's descriptors serves a single job.
void serve(Worker& worker, int error, unsigned kept) {
  table_error = error;
  const bool reusable = error == 0 && kept == 0;
  // Whatever glibc or a crash handler prints on this thread must not reach a file of ours.
  for (int number = 0; reusable && number <= STDERR_FILENO; ++number) syscall(SYS_openat, AT_FDCWD, "/", O_PATH);
  for (bool stays = true; stays;) {
    wait([&] { return worker.has_job.exchange(false); }, woken_by(worker.given));
    const Job job = std::move(*worker.job);
    job.run();
    stays = reusable && become_idle(worker);  // first, so that the starter's next job finds this thread
    job.end();
  }
}

void forget_workers() {
  keeping = false;
  for (std::atomic<Worker*>& place : idle_workers) place = nullptr;
}

}  // namespace

Job start_file_job(std::function<void()> body, unsigned kept) {
  Job job(std::move(body));
  std::shared_ptr<Worker> worker;
  for (std::atomic<Worker*>& place : idle_workers) {
    if (Worker* idle = worker || kept != 0 ? nullptr : place.exchange(nullptr)) worker = idle->shared_from_this();
  }
  if (!worker) {
    worker = std::make_shared<Worker>();
    start_with_private_table(kept, [worker, kept](int error) { serve(*worker, error, kept); });
  }
  worker->job = job;
  worker->has_job = true;
  worker->given.wake();
  return job;
}

void on_file_thread(const std::function<void()>& job, unsigned kept) {
  if (!in_place && !table_error) {
    start_file_job([&] { on_file_thread(job); }, kept).ends_within(forever);
  } else if (const int error = table_error.value_or(0)) {
    throw std::system_error(error, std::generic_category(), "cannot start a thread for files");
  } else {
    job();
  }
}

int try_on_file_thread(const std::function<void()>& job, unsigned kept) {
  try {
    on_file_thread(job, kept);
    return 0;
  } catch (const std::system_error& failure) {
    return failure.code().value();
  }
}

void keep_file_threads() {
  static constinit ForkHandler fork_handler{.in_child = forget_workers};
  fork_handler.install();
  keeping = true;
}

void open_files_in_place() { in_place = true; }

}  // namespace cugate::base
