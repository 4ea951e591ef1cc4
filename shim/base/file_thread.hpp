// The threads on which cugate opens files. Each has a private descriptor table (see descriptor_table.hpp).
//
// A job never waits for another: if no file thread is idle, a new one starts. So a disk that hangs holds up only the
// job that touched it. Any thread may call these.
#pragma once

#include "shim/base/job.hpp"

namespace cugate::base {

// Starts a job on a file thread. Throws std::system_error if no thread can start.
//
// The job sees none of the program's descriptors but the first `kept`, so it can neither call the driver nor write to
// stderr. It must not call the dynamic loader, whose lock its starter may hold. It opens files within
// on_file_thread(), and closes them all.
Job start_file_job(std::function<void()> body, unsigned kept = 0);

// Runs `job` on a file thread, waits for it, and rethrows what it threw. Throws std::system_error if there can be no
// such thread, or the system grants it no table of its own. On a file thread it runs the job in place.
void on_file_thread(const std::function<void()>& job, unsigned kept = 0);
// The same, but it returns that error as an errno, or else 0.
int try_on_file_thread(const std::function<void()>& job, unsigned kept = 0);

// From now on, and until a fork, a few idle file threads wait for the next job. Before, each ends with its job, so
// that a program that only asks NVML a question is left with no thread of cugate's.
void keep_file_threads();

// For cugate's own programs, whose descriptor table is nobody else's: on_file_thread() runs its job in place.
// Call it before starting any thread.
void open_files_in_place();

}  // namespace cugate::base
