// The threads on which cugate opens files. Each has a private descriptor table (see descriptor_table.hpp).
//
// A job never waits for another: if no file thread is idle, a new one starts. So a disk that hangs holds up only the
// job that touched it. Any thread may call these.
#pragma once

#include <functional>

namespace cugate::base {

// Runs `job` on a file thread, waits for it, and rethrows what it threw. Throws std::system_error if there can be no
// such thread. A job may call this again.
//
// A job sees none of the program's descriptors, so it can neither call the driver nor write to stderr. It must not call
// the dynamic loader, whose lock its caller may hold. It closes all that it opens.
void on_file_thread(const std::function<void()>& job);

// From now on, and until a fork, a few idle file threads wait for the next job. Before, each ends with its job, so
// that a program that only asks NVML a question is left with no thread of cugate's.
void keep_file_threads();

// For cugate's own programs, whose descriptor table is nobody else's: jobs run on the thread that has them.
// Call it before starting any thread.
void open_files_in_place();

}  // namespace cugate::base
