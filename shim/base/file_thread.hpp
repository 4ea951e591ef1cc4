// The threads on which cugate opens files. Each has a private descriptor table (see descriptor_table.hpp).
//
// A job never waits for another: if no file thread is idle, a new one starts. So a disk that hangs holds up only the
// job that touched it. Any thread may call these.
#pragma once

#include <functional>
#include <memory>

#include "shim/base/clock.hpp"

namespace cugate::base {

// A job that runs on a file thread while its starter goes on. Destroying this never waits, so a job that may be left
// behind must own what it uses.
//
// A job sees none of the program's descriptors, so it can neither call the driver nor write to stderr. It must not call
// the dynamic loader, whose lock its starter may hold. It opens files within on_file_thread(), and closes them all.
class FileJob {
 public:
  struct State;

  // Throws std::system_error if no thread can start.
  explicit FileJob(std::function<void()> job);

  // Whether the job ended within `limit`, as wait_for() counts it. Rethrows what the job threw.
  bool ends_within(Duration limit) const;

 private:
  std::shared_ptr<State> state_;
};

// Runs `job` on a file thread, waits for it, and rethrows what it threw. Throws std::system_error if there can be no
// such thread, or the system grants it no table of its own. On a file thread it runs the job in place.
void on_file_thread(const std::function<void()>& job);

// From now on, and until a fork, a few idle file threads wait for the next job. Before, each ends with its job, so
// that a program that only asks NVML a question is left with no thread of cugate's.
void keep_file_threads();

// For cugate's own programs, whose descriptor table is nobody else's: on_file_thread() runs its job in place.
// Call it before starting any thread.
void open_files_in_place();

}  // namespace cugate::base
