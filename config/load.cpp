#include "config/load.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <cerrno>

#include "config/layer.hpp"

namespace cugate::config {
namespace {

namespace fs = std::filesystem;

// The XDG rule: the variable counts only if it is an absolute path. Empty if there is no home either.
fs::path xdg_directory(const Context& context, const std::string& variable, std::string_view under_home) {
  const fs::path base = context.sources.variable(variable);
  if (base.is_absolute()) return base / "cugate";
  return context.home().empty() ? fs::path() : context.home() / under_home / "cugate";
}

std::string label_of(const Sources& sources) {
  if (std::string label = sources.variable("CUGATE_LABEL"); !label.empty()) return label;
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    if (const std::string job = sources.variable(name); !job.empty()) return "job " + job;
  }
  return sources.host;
}

Layer read_system_file(const Sources& sources, Settings& settings) {
  const fs::path& file = settings.files.emplace_back(sources.system_file);
  if (access(file.c_str(), F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) return {};
  return read_layer(file, Origin::Kind::system_file, sources);
}

Layer read_user_file(const Sources& sources, Settings& settings) {
  const fs::path file = user_file(sources);
  if (file.empty()) return {};
  settings.files.push_back(file);
  if (access(file.c_str(), F_OK) != 0) {
    const bool missing = errno == ENOENT;
    // Any failure means absence here: after `sudo -u`, HOME may be a directory that we cannot enter.
    if (sources.variable("CUGATE_CONFIG").empty()) return {};
    if (missing)
      throw Error(sources.origin_of("CUGATE_CONFIG").where + ": " + printable(file.string()) + " does not exist");
  }
  return read_layer(file, Origin::Kind::user_file, sources);
}

// The user's come first. One that shares a name with a system profile extends it.
std::vector<Profile> merge_profiles(std::vector<Profile> user, std::vector<Profile> system) {
  std::map<std::string, std::size_t> positions;
  for (std::size_t i = 0; i < user.size(); ++i) positions[folded(user[i].name)] = i;
  for (Profile& base : system) {
    const auto found = positions.find(folded(base.name));
    if (found == positions.end()) {
      user.push_back(std::move(base));
      continue;
    }
    Profile& profile = user[found->second];
    if (profile.match.empty()) profile.match = base.match;
    profile.assignments.insert(profile.assignments.begin(), base.assignments.begin(), base.assignments.end());
  }
  return user;
}

const Profile& named_profile(const std::vector<Profile>& profiles, const std::string& name, const Origin& origin) {
  std::vector<std::string_view> names;
  for (const Profile& profile : profiles) {
    if (folded(profile.name) == folded(name)) return profile;
    names.emplace_back(profile.name);
  }
  throw Error(origin.where + ": there is no profile " + cited(name) + "; " +
              (names.empty() ? "the config has no [[profile]]" : suggestion(name, names)));
}

const Profile* choose_profile(const std::vector<Profile>& profiles, const Sources& sources) {
  if (const std::string name = sources.variable("CUGATE_PROFILE"); !name.empty()) {
    return &named_profile(profiles, name, sources.origin_of("CUGATE_PROFILE"));
  }
  for (const std::string& line : sources.command_lines) {
    for (const Profile& profile : profiles) {
      if (!profile.match.empty() && fnmatch(profile.match.c_str(), line.c_str(), 0) == 0) return &profile;
    }
  }
  return nullptr;
}

void apply_environment(Settings& settings, const Sources& sources) {
  for (const Key& key : keys()) {
    const std::string name(key.variable);
    const Value value{.text = sources.variable(name)};
    if (name.empty() || value.text.empty()) continue;
    Assignment{&key, value, sources.origin_of(name), sources.working_directory}.apply(settings, sources);
  }
}

// A size and a percentage cannot be compared without a GPU.
bool exceeds(const Amount& a, const Amount& b) {
  return (a.fraction > 0) == (b.fraction > 0) && (a.fraction > b.fraction || a.bytes > b.bytes);
}

void require_order(const Settings& settings, const std::string& lesser_key, const Amount& lesser,
                   const std::string& greater_key, const Amount& greater) {
  if (!exceeds(lesser, greater)) return;
  throw Error(settings.origins.at(lesser_key).where + ": " + lesser_key + " (" + format_amount(lesser) + ") is above " +
              greater_key + " (" + format_amount(greater) + ", " + settings.origins.at(greater_key).where +
              "); lower the first or raise the second");
}

// What a process is guaranteed must fit under its caps.
void check_guarantees(const Settings& settings) {
  const ProcessSettings& process = settings.process;
  if (process.min_share) {
    require_order(settings, "min_share", {.fraction = *process.min_share}, "max_share",
                  {.fraction = process.max_share});
  }
  if (!process.memory_reserve || !process.memory_limit) return;
  require_order(settings, "memory_reserve", *process.memory_reserve, "memory_limit", *process.memory_limit);
}

// Each value was checked as it was read; this checks each profile's values against each other.
void check_profiles(const std::vector<Profile>& profiles, const Sources& sources) {
  for (const Profile& profile : profiles) {
    Settings alone;
    for (const Assignment& assignment : profile.assignments) assignment.apply(alone, sources);
    check_guarantees(alone);
  }
}

// Where the built-in target would not lie under the threshold, it keeps the built-in proportion to it.
void settle_target(Settings& settings) {
  MemorySettings& memory = settings.memory;
  Origin& origin = settings.origins.at("memory.target");
  if (origin.kind == Origin::Kind::built_in && memory.threshold.fraction <= memory.target.fraction) {
    memory.target = {{memory.threshold.bytes.count / 8 * 7}, memory.threshold.fraction / 8 * 7};
    origin.where = "built-in, 7/8 of the threshold";
  }
  require_order(settings, "memory.target", memory.target, "memory.threshold", memory.threshold);
}

}  // namespace

fs::path user_file(const Sources& sources) {
  const Context context{sources, sources.working_directory};
  const std::string named = sources.variable("CUGATE_CONFIG");
  if (named.empty()) {
    const fs::path directory = xdg_directory(context, "XDG_CONFIG_HOME", ".config");
    return directory.empty() ? directory : directory / "config.toml";
  }
  try {
    return context.resolve(named);
  } catch (const Error& error) {
    throw Error(sources.origin_of("CUGATE_CONFIG").where + ": " + error.what());
  }
}

Settings load(const Sources& sources) {
  const Context context{sources, sources.working_directory};
  Settings settings;
  settings.log.dir = xdg_directory(context, "XDG_STATE_HOME", ".local/state");
  settings.label = label_of(sources);
  for (const Key& key : keys()) settings.origins[key.full_name()] = {};

  Layer system = read_system_file(sources, settings);
  Layer user = read_user_file(sources, settings);
  for (const Assignment& assignment : system.assignments) assignment.apply(settings, sources);
  for (const Assignment& assignment : user.assignments) {
    const bool set_by_system = settings.origins.at(assignment.key->full_name()).kind == Origin::Kind::system_file;
    if (!(assignment.key->gpu_wide() && set_by_system)) assignment.apply(settings, sources);
  }
  settle_target(settings);

  const auto profiles = merge_profiles(std::move(user.profiles), std::move(system.profiles));
  check_profiles(profiles, sources);
  if (const Profile* profile = choose_profile(profiles, sources)) {
    settings.profile = profile->name;
    for (const Assignment& assignment : profile->assignments) assignment.apply(settings, sources);
  }
  apply_environment(settings, sources);
  check_guarantees(settings);
  return settings;
}

}  // namespace cugate::config
