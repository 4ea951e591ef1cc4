// The settings in force as they change: the files and the environment, with `cugate set` on top.
// read_edit() may wait for a disk, so it runs as a FileJob, without a lock, and never at the same time as take_edit().
// All else is called under the Process's lock.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "config/files.hpp"
#include "config/load.hpp"
#include "shim/board/layout.hpp"
#include "shim/log/log.hpp"

namespace cugate::process {

using SharedSettings = std::shared_ptr<const config::Settings>;

// Reads this process's config for the first time. Throws config::Error, also if the disk does not answer in time.
std::pair<config::Sources, config::Settings> load_settings();

class LiveSettings {
 public:
  // Throws config::Error.
  LiveSettings() : LiveSettings(load_settings()) {}

  const SharedSettings& get() const { return current_; }

  // The files' new settings, if they were edited. A bad edit is logged, and gives nothing.
  std::optional<config::Settings> read_edit(log::Log& log);
  // Each logs what changed.
  void take_edit(config::Settings fresh, log::Log& log);
  void take_overrides(const board::Overrides& overrides, log::Log& log);

 private:
  explicit LiveSettings(std::pair<config::Sources, config::Settings> first);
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
log::Fields settings_fields(const std::vector<config::Entry>& entries, const config::Settings& settings);

}  // namespace cugate::process
