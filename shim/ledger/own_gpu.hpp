// The GPU that a part of the memory side works on: the device, this process's slot on its board, the settings in force,
// and the log for what concerns it. It leads to no other part. Any thread may call it.
//
// Its lock comes before the log's own, and after every other.
#pragma once

#include <mutex>
#include <set>

#include "shim/base/bytes.hpp"
#include "shim/base/message.hpp"
#include "shim/driver/cuda.hpp"
#include "shim/ledger/peers.hpp"
#include "shim/log/log.hpp"

namespace cugate::ledger {

// For a message.
inline std::string size_text(Size size) { return base::to_text({size}); }

class OwnGpu {
 public:
  OwnGpu(const driver::Device& device, const board::Member& member, std::function<SharedSettings()> settings,
         log::Log& log)
      : device(device), settings(std::move(settings)), member_(member), log_(log) {}

  const driver::Device& device;
  const std::function<SharedSettings()> settings;

  // 0 if the driver does not say.
  int attribute(CUdevice_attribute which) const {
    int value = 0;
    driver::cuda().cuDeviceGetAttribute(&value, which, device.ordinal);
    return std::max(value, 0);
  }

  // The slot changes when the board's file is replaced, so take these afresh for each job.
  const board::OwnSlot& slot() const { return member_.own_slot(); }
  board::Memory& mine() const { return slot().mine().memory; }
  PeerSnapshot peers() const { return snapshot_peers(slot().board()); }
  void wake_memory_thread() const { slot().mine().wakeups.memory.wake(); }

  // The fields with which each record begins.
  log::Fields record() const { return log::Fields().text("gpu", device.uuid); }
  void write(std::string_view event, const log::Fields& fields, log::Level level = log::Level::info) {
    log_.write(event, fields, level);
  }
  void warn(std::string_view message) { log_.warn(message); }
  // For a fault that recurs, such as an evictor that misbehaves each time. Returns whether this was the first time.
  bool warn_once(const std::string& message) {
    const std::lock_guard lock(mutex_);
    const bool first = given_.size() < most_warnings && given_.insert(message).second;
    if (first) warn(message);
    return first;
  }
  // The same, and on stderr too.
  void tell_once(const std::string& message) {
    if (warn_once(message)) base::tell_user(message);
  }

 private:
  static constexpr std::size_t most_warnings = 512;

  const board::Member& member_;
  log::Log& log_;
  std::mutex mutex_;  // for `given_`
  std::set<std::string> given_;
};

}  // namespace cugate::ledger
