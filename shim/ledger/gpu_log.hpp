// The process's log, for the records and warnings that concern one GPU's memory. Any thread may call it.
// Its lock comes before the log's own, and after every other.
#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>
#include "shim/log/log.hpp"

namespace cugate::ledger {

class GpuLog {
 public:
  GpuLog(log::Log& log, std::string uuid) : log_(log), uuid_(std::move(uuid)) {}

  // The fields with which each record begins.
  log::Fields record() const { return log::Fields().text("gpu", uuid_); }
  void write(std::string_view event, const log::Fields& fields, log::Level level = log::Level::info) {
    log_.write(event, fields, level);
  }
  void warn(std::string_view message) { log_.warn(message); }
  // For a fault that recurs, such as an evictor that misbehaves each time.
  void warn_once(const std::string& message) {
    const std::lock_guard lock(mutex_);
    if (given_.size() < most_warnings && given_.insert(message).second) warn(message);
  }

 private:
  static constexpr std::size_t most_warnings = 512;

  log::Log& log_;
  const std::string uuid_;
  std::mutex mutex_;  // for `given_`
  std::set<std::string> given_;
};

}  // namespace cugate::ledger
