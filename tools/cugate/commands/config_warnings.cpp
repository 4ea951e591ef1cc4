#include "tools/cugate/commands/config_warnings.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include "config/users.hpp"
#include "tools/cugate/common/ids.hpp"

namespace cugate::command {
namespace {

using config::Assignment;
using config::cited;
using config::Profile;
using config::UserRule;

bool is_chosen_by_itself(const Profile& profile) { return !profile.program.empty() || !profile.match.empty(); }

// Whether `first` fits every process that `second` does. It may miss a case, but finds no false one.
bool shadows(const Profile& first, const Profile& second) {
  if (!is_chosen_by_itself(first) || (!first.program.empty() && first.program != second.program)) return false;
  if (first.match.empty() || first.match == second.match) return true;
  if (first.match.find_first_of("?[\\") != std::string::npos || second.match.find('[') != std::string::npos)
    return false;
  // In the second pattern a star is only text, which nothing but a star of the first can fit.
  const std::string pattern = second.match.empty() ? '*' + second.program + '*' : second.match;
  return fnmatch(first.match.c_str(), pattern.c_str(), 0) == 0;
}

// "serve.py" for "*serve.py*". Empty for a pattern that is more than a file's name between stars.
std::string file_named_by(const std::string& pattern) {
  if (pattern.size() < 3 || !pattern.starts_with('*') || !pattern.ends_with('*')) return {};
  std::string name = pattern.substr(1, pattern.size() - 2);
  return name.find('.') != std::string::npos && name.find_first_of("*?[/ ") == std::string::npos ? name : "";
}

class Warnings {
 public:
  Warnings(const config::Layer& system, const config::Layer& user, const config::Sources& sources)
      : system_(system), user_(user), sources_(sources) {}

  std::vector<std::string> find() {
    check_readable();
    const config::Settings site = settings_of({&system_.assignments});
    for (const Assignment& assignment : user_.assignments) check_against_site(assignment, site);
    for (const config::Layer* layer : {&system_, &user_}) {
      for (const Assignment& assignment : layer->assignments) check_paths(assignment);
    }
    note_evictors(settings_of({&system_.assignments, &user_.assignments}));
    const std::vector<Profile> profiles = config::merge_profiles(user_.profiles, system_.profiles);
    for (const Profile& profile : profiles) {
      const config::Settings settings = settings_of({&system_.assignments, &user_.assignments, &profile.assignments});
      check_selectors(profile, {profiles.data(), &profile}, settings);
      for (const Assignment& assignment : profile.assignments) check_paths(assignment);
      note_evictors(settings);
    }
    for (const auto& [where, complaint] : unused_) {
      if (!complaint.empty()) add(where, complaint);
    }
    check_rules();
    return found_;
  }

 private:
  void add(const std::string& where, const std::string& text) { found_.push_back(where + ": warning: " + text); }

  config::Settings settings_of(std::initializer_list<const std::vector<Assignment>*> lists) const {
    config::Settings settings;
    for (const auto* list : lists) {
      for (const Assignment& assignment : *list) assignment.apply(settings, sources_);
    }
    return settings;
  }

  // Only for the site's file itself: a draft may lie anywhere.
  void check_readable() {
    namespace fs = std::filesystem;
    const auto lacks = [](const fs::path& path, fs::perms needed) {
      std::error_code absent;  // which gives all permissions
      return (fs::status(path, absent).permissions() & needed) == fs::perms::none;
    };
    const fs::path& file = system_.file;
    if (file != config::Sources().system_file) return;
    if (lacks(file, fs::perms::others_read) || lacks(file.parent_path(), fs::perms::others_exec))
      add(file, "other users cannot read it, so their programs run unmanaged; sudo cugate setup corrects that");
  }

  void check_against_site(const Assignment& assignment, const config::Settings& site) {
    const config::Key& key = *assignment.key;
    const auto origin = site.origins.find(key.full_name());
    config::Settings own;
    assignment.apply(own, sources_);
    if (origin == site.origins.end() || key.show(own) == key.show(site)) return;
    if (key.gpu_wide()) {
      add(assignment.origin.where, fmt::format("{} has no effect, because {} sets it", key.name, origin->second.where));
    } else if (key.show(own) == key.show({})) {
      add(assignment.origin.where, fmt::format("{} is set to its built-in value, which undoes {}; remove the line "
                                               "unless you mean that",
                                               key.name, origin->second.where));
    }
  }

  // The value is not shown, since a command's arguments can hold secrets.
  void check_paths(const Assignment& assignment) {
    const std::string_view key = assignment.key->name;
    if (key != "dir" && key != "evict_plugins" && key != "evict_command") return;
    const auto has_variable = [](const config::Value& value) { return value.text.find('$') != std::string::npos; };
    const std::vector<config::Value>& items = assignment.value.items;
    // A command's arguments may be meant for a shell that it starts.
    const auto end = key == "evict_command" && !items.empty() ? items.begin() + 1 : items.end();
    if (has_variable(assignment.value) || std::any_of(items.begin(), end, has_variable))
      add(assignment.origin.where, fmt::format(R"({} has a "$", but variables are not expanded in paths)", key));
  }

  void check_selectors(const Profile& profile, std::span<const Profile> earlier, const config::Settings& settings) {
    if (!is_chosen_by_itself(profile)) return;
    if (!profile.match.empty() && profile.match.find('*') == std::string::npos) {
      add(profile.where,
          "match = " + cited(profile.match) +
              R"( has no "*", so it must be the whole command line; for a program's name, use "program")");
    }
    if (profile.program.find(' ') != std::string::npos) {
      add(profile.where, "program = " + cited(profile.program) +
                             R"( has a space, but is one name as `cugate status` shows it, such as "serve.py")");
    }
    const std::string file = file_named_by(profile.match);
    if (!file.empty() && profile.program.empty() && settings.process.priority > config::normal_priority) {
      add(profile.where, fmt::format("match = {} gives its priority to any command that mentions the name, and to "
                                     "all that it starts; write program = {}",
                                     cited(profile.match), cited(file)));
    }
    const auto first = std::find_if(earlier.begin(), earlier.end(), [&](auto& one) { return shadows(one, profile); });
    if (first == earlier.end()) return;
    add(profile.where, fmt::format("the profile {} is only chosen by name, because {} ({}) is tried first and fits the "
                                   "same programs",
                                   cited(profile.name), cited(first->name), first->where));
  }

  // A key is in order if any one profile runs the evictor that uses it.
  void note_evictors(const config::Settings& settings) {
    const config::ProcessSettings& process = settings.process;
    const auto note = [&](const char* key, bool is_set, config::Evictor evictor, const char* name) {
      if (!is_set) return;
      const std::string text = fmt::format(R"({} has no effect, because "{}" is not in evict)", key, name);
      std::string& complaint = unused_.emplace(settings.origins.at(key).where, text).first->second;
      if (std::count(process.evict.begin(), process.evict.end(), evictor) != 0) complaint.clear();
    };
    note("evict_command", !process.evict_command.empty(), config::Evictor::command, "command");
    note("evict_plugins", !process.evict_plugins.empty(), config::Evictor::callbacks, "callbacks");
  }

  void check_rules() {
    const config::LocalAccounts local(sources_);
    std::map<std::string, const UserRule*> by_id;
    for (const UserRule& rule : system_.users) {
      const std::string id = rule.match == "*" ? "*" : check_name(rule, local);
      const auto first = by_id.find(by_id.contains("*") ? "*" : id);
      if (first != by_id.end())
        add(rule.where, "this rule never applies, because " + first->second->where + " comes first and matches too");
      by_id.emplace(id, &rule);
    }
    const auto has_ceiling = [](const UserRule& rule) {
      return rule.settings.max_priority != config::UserSettings().max_priority;
    };
    if (!by_id.contains("*") && std::any_of(system_.users.begin(), system_.users.end(), has_ceiling)) {
      add(system_.users.back().where,
          R"(a user whom no rule matches may take any priority; end with a rule that has match = "*")");
    }
  }

  // Returns the rule's `match` as a number, if it has one.
  std::string check_name(const UserRule& rule, const config::LocalAccounts& local) {
    const bool is_group = rule.match.starts_with('@');
    const auto as_match = [&](std::uint32_t id) { return (is_group ? "@" : "") + std::to_string(id); };
    if (const auto id = local.id_of(rule.match)) return as_match(*id);
    const auto id = look_up_id(rule.match);
    if (!id) {
      const bool lacks_at = !is_group && look_up_id('@' + rule.match);
      add(rule.where,
          fmt::format("there is no {} {}, so this rule is skipped{}", is_group ? "group" : "user", cited(rule.match),
                      lacks_at ? "; for the group, write " + cited('@' + rule.match) : ""));
      return rule.match;
    }
    add(rule.where,
        fmt::format("{} is not in /etc/{}, so this rule is skipped under a bare LD_PRELOAD; write match = {}",
                    cited(rule.match), is_group ? "group" : "passwd", cited(as_match(*id))));
    return as_match(*id);
  }

  const config::Layer &system_, &user_;
  const config::Sources& sources_;
  std::map<std::string, std::string> unused_;  // by FILE:LINE; empty once something uses it
  std::vector<std::string> found_;
};

}  // namespace

std::vector<std::string> config_warnings(const config::Layer& system, const config::Layer& user,
                                         const config::Sources& sources) {
  return Warnings(system, user, sources).find();
}

}  // namespace cugate::command
