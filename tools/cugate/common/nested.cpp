#include "tools/cugate/common/nested.hpp"

#include <optional>
#include <utility>

#include "config/keys.hpp"

namespace cugate::command {
namespace {

std::optional<config::Settings> try_load(const config::Sources& sources) {
  try {
    return config::load(sources);
  } catch (const config::Error&) {
    return std::nullopt;  // the real load says why
  }
}

bool is_outer(const config::Sources& sources, const SettingFlags& flags, const std::string& variable) {
  if (!variable.starts_with("CUGATE_") || !sources.environment.contains(variable)) return false;
  const config::Origin origin = sources.origin_of(variable);
  return origin.kind == config::Origin::Kind::flag && !flags.contains(origin.where);
}

// A variable would beat the profile that this run names.
void drop_what_the_profile_sets(config::Sources& sources, const SettingFlags& flags) {
  config::Sources trial = sources;
  std::vector<const config::Key*> outer;
  for (const config::Key& key : config::keys()) {
    if (!is_outer(sources, flags, std::string(key.variable))) continue;
    outer.push_back(&key);
    trial.environment.erase(std::string(key.variable));
  }
  if (outer.empty()) return;
  const auto with_profile = try_load(trial);
  trial.environment.erase("CUGATE_PROFILE");
  trial.programs.clear();
  const auto without = try_load(trial);
  if (!with_profile) return;
  for (const config::Key* key : outer) {
    const std::string name = key->full_name();
    if (without && with_profile->origins.at(name).where == without->origins.at(name).where) continue;
    sources.environment.erase(std::string(key->variable));
  }
}

// Takes the variable out if that is what stands between `trial` and settings that load.
void drop_if_in_the_way(config::Sources& sources, config::Sources trial, const std::string& variable) {
  if (try_load(trial)) return;
  trial.environment.erase(variable);
  if (try_load(trial)) sources.environment.erase(variable);
}

// A profile that this run's config lacks, or a reserve above this run's limit.
void drop_what_cannot_load(config::Sources& sources, const SettingFlags& flags) {
  if (flags.contains("--config") && is_outer(sources, flags, "CUGATE_PROFILE")) {
    config::Sources without_amounts = sources;
    for (const char* name : {"CUGATE_MEMORY_LIMIT", "CUGATE_MEMORY_RESERVE"}) without_amounts.environment.erase(name);
    drop_if_in_the_way(sources, std::move(without_amounts), "CUGATE_PROFILE");
  }
  if (is_outer(sources, flags, "CUGATE_MEMORY_RESERVE")) drop_if_in_the_way(sources, sources, "CUGATE_MEMORY_RESERVE");
}

// An entry that is out of date would pass off a variable of the user's as a flag, to the next run inside this one.
void note_flags_afresh(config::Sources& sources) {
  SettingFlags in_force;
  for (const auto& [name, value] : sources.environment) {
    if (is_outer(sources, {}, name)) in_force[sources.origin_of(name).where] = value;
  }
  sources.environment.erase("CUGATE_RUN_FLAGS");
  for (const auto& [flag, value] : in_force) sources.set_flag(flag, value);
}

}  // namespace

void drop_outer_flags(config::Sources& sources, const SettingFlags& flags) {
  if (flags.contains("--profile")) drop_what_the_profile_sets(sources, flags);
  if (!flags.empty()) drop_what_cannot_load(sources, flags);
  note_flags_afresh(sources);
}

}  // namespace cugate::command
