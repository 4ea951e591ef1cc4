// From files and the environment to the settings of one process.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/error.hpp"
#include "config/settings.hpp"

namespace cugate::config {

// Each `cugate run` gives it a new value where the memory_reserve comes from a flag.
inline constexpr const char* reserve_owner_variable = "CUGATE_RUN_RESERVE";

// A process, as profiles see it.
struct Program {
  std::string name;  // as `cugate status` shows it; empty for another user's
  std::string command_line;

  static Program of(const std::string& executable, const std::vector<std::string>& words);
};

// All that loading depends on besides the files, so that a reload sees what the first load saw.
struct Sources {
  std::map<std::string, std::string> environment;
  std::vector<Program> programs;  // this process, then its ancestors
  std::filesystem::path system_file = "/etc/cugate/config.toml";
  std::filesystem::path working_directory;  // for relative paths in the environment
  std::filesystem::path account_home;       // stands in for a missing HOME
  std::string host;
  std::uint32_t user = 0;
  std::vector<std::uint32_t> groups;
  std::filesystem::path accounts_directory = "/etc";  // has `passwd` and `group`

  static Sources of_this_process();

  // Empty when unset: the two mean the same.
  std::string variable(const std::string& name) const;
  // Passes a flag of `cugate run` on as its variable ("--memory-limit" as CUGATE_MEMORY_LIMIT), and notes that it did.
  void set_flag(std::string_view flag, const std::string& value);
  // The flag while the variable still has the value that set_flag gave it, else the variable.
  Origin origin_of(const std::string& name) const;
};

// CUGATE_CONFIG, or else the XDG file, whether or not it exists. Empty if there is no home. Throws Error.
std::filesystem::path user_file(const Sources& sources);

// Throws the first Error.
Settings load(const Sources& sources);

// For a program that runs in any case, and must do so under the site's rules. A wrong variable is left out. So is a
// user's file with anything wrong, whole, for the one that `last` was made from. Settings::errors says what was wrong.
// Throws Error only for the site's file.
Settings load_leniently(const Sources& sources, const Settings& last = {});

// One KEY=VALUE of `cugate set`, validated as in a file. Returns the key's proper name. Throws Error, and then changes
// nothing.
std::string assign(Settings& settings, std::string_view assignment);

struct Entry {
  std::string key;
  std::string value;  // as TOML
  Origin origin;
};

// Every key that has a value, in the order of the reference, and then those of the [[user]] rule that applies.
std::vector<Entry> describe(const Settings& settings);

}  // namespace cugate::config
