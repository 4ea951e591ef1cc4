// The ways in which a process gives memory back. Each takes a bounded time, and returns whether it did anything.
#pragma once

#include <cugate/cugate.h>

#include <set>

#include "shim/ledger/usage_probe.hpp"

namespace cugate::evict {

// An evictor that misbehaves does so each time, and is reported once. Thread-safe.
class Warnings {
 public:
  explicit Warnings(log::Log& log) : log_(log) {}
  void add(const std::string& message) {
    const std::lock_guard lock(mutex_);
    if (made_.size() < most && made_.insert(message).second) log_.warn(message);
  }

 private:
  static constexpr std::size_t most = 256;

  log::Log& log_;
  std::mutex mutex_;
  std::set<std::string> made_;
};

// One run of one evictor. The references outlive any thread that it leaves behind.
struct Eviction {
  const ledger::Site& site;
  Warnings& warnings;
  std::string_view reason;
  Usage gpu;
  Size wanted;
  Duration limit;               // on each piece of foreign code
  std::function<Size()> freed;  // so far

  std::string overran() const {
    return " has not returned in " + config::format_duration(limit) + " (half of oom_wait)";
  }
};

bool run_callbacks(const Eviction& eviction);

// Runs `body` as an errand, unless the last one that `busy` guards has not returned.
bool run_guarded(const Eviction& eviction, const std::string& name, std::atomic<bool>& busy,
                 std::function<bool()> body);

// Such a body.
bool trim_pools(const ledger::Site& site, ledger::Pools& pools);

bool run_command(const Eviction& eviction, const std::vector<std::string>& command);

}  // namespace cugate::evict
