// The log directory: what its files are called, and when they are removed. Any thread may call these, and the last two
// may wait for the disk.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace cugate::log {

// "cugate-20260131T031000.123456Z-HOST-PID", for a log that starts now. A PID alone would not do: containers share
// them.
std::string new_file_stem(int pid);

// "STEM.PART.jsonl". Parts count from 0.
std::string file_name(const std::string& stem, unsigned part);

// Creates what is missing of the path, for this user alone. Returns 0 or an errno.
int make_directory(const std::filesystem::path& dir);

// Removes this user's log files that were last written over `keep` ago, except those of `own_stem`. It examines only
// the `most` that started first, besides other users' expired ones, and returns true if another pass could remove more.
bool remove_expired(const std::filesystem::path& dir, std::chrono::nanoseconds keep, const std::string& own_stem,
                    std::size_t most = 500);

}  // namespace cugate::log
