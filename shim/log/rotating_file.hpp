// One process's log on disk, as numbered parts of bounded size. Only a flush calls it, under the log's file lock.
// A part holds whole lines alone, and only its owner can read it. No descriptor outlives a call.
#pragma once

#include <deque>

#include "shim/log/directory.hpp"
#include "shim/log/log.hpp"

namespace cugate::log {

class RotatingFile {
 public:
  explicit RotatingFile(int pid) : stem_(new_file_stem(pid)) {}

  // Takes whole lines, and returns those that could not be written; the first failure sets `complaint`.
  // `heading` starts each part that does not start with the first lines ever given.
  std::string_view append(std::string_view lines, std::string_view heading, const Options& options,
                          std::string& complaint);

 private:
  // These run on a file thread, and return 0 or an errno.
  int append_all(std::string_view& lines, std::string_view heading, const Options& options);
  int append_some(std::string_view& lines, std::string_view heading, const Options& options);
  int start_part(const Options& options);
  int write_to_part(std::string_view bytes);

  std::string stem_;
  std::deque<std::filesystem::path> parts_;  // oldest first
  std::filesystem::path dir_;                // of the last part
  std::uint64_t size_ = 0;                   // of the last part
  unsigned next_part_ = 0;
  bool continuing_ = false;
  bool complained_ = false;
  std::chrono::steady_clock::time_point next_expiry_ = std::chrono::steady_clock::time_point::min();
};

}  // namespace cugate::log
