#include "shim/base/file_thread.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <exception>
#include <memory>
#include <system_error>
#include <utility>

#include "shim/base/descriptor_table.hpp"
#include "shim/base/event.hpp"

namespace cugate::base {
namespace {

// Owned by its thread. Whoever has taken it from `idle_workers`, or has started it, may use it until it puts it back or
// dismisses it.
struct Worker {
  Event begun, ended;                          // these order the accesses to the rest
  const std::function<void()>* job = nullptr;  // null: end the thread
  std::exception_ptr failure;
  bool usable = true;
};

// Atomics and not a mutex, because a fork or a signal handler may come between any two steps. The exchanges hand a
// worker from one caller to the next.
constinit std::array<std::atomic<Worker*>, 3> idle_workers{};
constinit std::atomic<bool> keeping{false};
constinit bool in_place = false;
constinit thread_local bool is_file_thread = false;

void serve(Worker& worker, int error) {
  is_file_thread = true;
  // Whatever glibc or a crash handler prints on this thread must not reach a file of ours.
  for (int number = 0; error == 0 && number <= STDERR_FILENO; ++number) syscall(SYS_openat, AT_FDCWD, "/", O_PATH);
  for (worker.begun.wait(); worker.job != nullptr; worker.begun.wait()) {
    try {
      worker.usable = error == 0;
      if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread for files");
      (*worker.job)();
    } catch (...) {
      worker.failure = std::current_exception();
    }
    worker.ended.set();
  }
}

Worker& take_worker() {
  for (std::atomic<Worker*>& place : idle_workers) {
    if (Worker* idle = place.exchange(nullptr)) return *idle;
  }
  auto worker = std::make_shared<Worker>();
  start_with_private_table("cugate-files", 0, [worker](int error) { serve(*worker, error); });
  return *worker;
}

void put_back(Worker& worker) {
  for (std::atomic<Worker*>& place : idle_workers) {
    if (Worker* none = nullptr; worker.usable && keeping.load() && place.compare_exchange_strong(none, &worker)) return;
  }
  worker.job = nullptr;
  worker.begun.set();
}

void forget_workers() {
  keeping = false;
  for (std::atomic<Worker*>& place : idle_workers) place = nullptr;
}

}  // namespace

void on_file_thread(const std::function<void()>& job) {
  if (in_place || is_file_thread) return job();
  Worker& worker = take_worker();
  worker.job = &job;
  worker.begun.set();
  worker.ended.wait();
  const std::exception_ptr failure = std::exchange(worker.failure, nullptr);
  put_back(worker);
  if (failure) std::rethrow_exception(failure);
}

void keep_file_threads() {
  static constinit std::atomic<bool> prepared{false};
  if (!prepared.exchange(true)) pthread_atfork(nullptr, nullptr, forget_workers);
  keeping = true;
}

void open_files_in_place() { in_place = true; }

}  // namespace cugate::base
