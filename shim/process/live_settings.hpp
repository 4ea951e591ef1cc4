// The settings in force as they change: the files and the environment, with `cugate set` on top. One thread.
#pragma once

#include <memory>

#include "config/files.hpp"
#include "config/load.hpp"
#include "shim/board/layout.hpp"
#include "shim/log/log.hpp"

namespace cugate::process {

using SharedSettings = std::shared_ptr<const config::Settings>;

class LiveSettings {
 public:
  // Throws config::Error.
  LiveSettings();

  const SharedSettings& get() const { return current_; }

  // Each logs what changed. reload() returns whether anything may have; a bad edit keeps the last good settings.
  bool reload(log::Log& log);
  void take_overrides(const board::Overrides& overrides, log::Log& log);

 private:
  void combine(log::Log& log, std::string_view message);

  const config::Sources sources_;
  config::Settings loaded_;
  config::Fingerprint loaded_files_, seen_files_;
  std::int64_t priority_ = board::Overrides::unset, weight_ = board::Overrides::unset,
               min_share_ = board::Overrides::unset, max_share_ = board::Overrides::unset,
               memory_limit_ = board::Overrides::unset;
  SharedSettings current_;
};

// Puts what `cugate set` has changed into a new slot.
void write_overrides(board::Overrides& overrides, const config::Settings& settings);

// {KEY: {value, from}}.
log::Fields settings_fields(const std::vector<config::Entry>& entries);

}  // namespace cugate::process
