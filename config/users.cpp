#include "config/users.hpp"

#include <charconv>

#include "shim/base/file.hpp"

namespace cugate::config {
namespace {

std::optional<std::uint32_t> whole_id(std::string_view text) {
  std::uint32_t id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(id) : std::nullopt;
}

// Calls visit(name, id, fourth field) for each line of `passwd` or `group`.
void each_account(const std::filesystem::path& file, const auto& visit) {
  const std::string text = base::read_text(file);
  for (const std::string_view line : fields_of(text, '\n')) {
    const std::vector<std::string_view> fields = fields_of(line, ':');
    const auto id = fields.size() >= 4 ? whole_id(fields[2]) : std::nullopt;
    if (id) visit(std::string(fields[0]), *id, fields[3]);
  }
}

std::optional<std::uint32_t> id_from_command(const std::string& match, const Sources& sources) {
  const std::string ids = sources.variable(ids_variable);
  for (const std::string_view entry : fields_of(ids, ';')) {
    if (entry.starts_with(match + '=')) return whole_id(entry.substr(match.size() + 1));
  }
  return std::nullopt;
}

void note_lowered(Settings& settings, const std::string& key, const std::string& from, const std::string& to) {
  std::string& where = settings.origins[key].where;
  settings.notes.push_back(key + " " + from + " (" + where + ") is lowered to " + to + ", the most that " +
                           settings.user_rule + " allows this user");
  where += ", lowered by " + settings.user_rule;
}

}  // namespace

LocalAccounts::LocalAccounts(const Sources& sources) {
  each_account(sources.accounts_directory / "passwd",
               [&](const std::string& name, std::uint32_t id, std::string_view) { ids_.emplace(name, id); });
  each_account(sources.accounts_directory / "group", [&](const std::string& name, std::uint32_t id, auto members) {
    ids_.emplace('@' + name, id);
    for (const std::string_view member : fields_of(members, ',')) {
      if (id_of(std::string(trimmed(member))) == sources.user) listed_in_.push_back(id);
    }
  });
}

std::optional<std::uint32_t> LocalAccounts::id_of(const std::string& match) const {
  const auto found = ids_.find(match);
  return found != ids_.end() ? found->second : whole_id(std::string_view(match).substr(match.starts_with('@') ? 1 : 0));
}

void choose_user_rule(Settings& settings, const std::vector<UserRule>& rules, const Sources& sources) {
  if (rules.empty()) return;
  const LocalAccounts local(sources);
  const auto applies = [&](const UserRule& rule) {
    if (rule.match == "*") return true;
    std::optional<std::uint32_t> id = local.id_of(rule.match);
    if (!id) id = id_from_command(rule.match, sources);
    if (!id) {
      settings.notes.push_back(rule.where + ": this [[user]] rule is skipped, because the id of " + cited(rule.match) +
                               " is not known here; `cugate config check` says what to write in its place");
      return false;
    }
    if (!rule.match.starts_with('@')) return *id == sources.user;
    return std::count(sources.groups.begin(), sources.groups.end(), *id) != 0 || local.is_listed_in(*id);
  };
  const auto rule = std::find_if(rules.begin(), rules.end(), applies);
  if (rule == rules.end()) return;
  settings.user = rule->settings;
  settings.user_rule = rule->where;
}

void apply_ceilings(Settings& settings) {
  ProcessSettings& process = settings.process;
  const UserSettings& user = settings.user;
  if (process.priority > user.max_priority) {
    // Under a ceiling below normal, a program that asked for nothing has nothing to be told.
    const bool asked = settings.origins["priority"].kind != Origin::Kind::built_in;
    note_lowered(settings, "priority", format_priority(process.priority), format_priority(user.max_priority));
    if (!asked) settings.notes.pop_back();
    process.priority = user.max_priority;
  }
  if (const double most = user.max_min_share.value_or(0); process.min_share.value_or(0) > most) {
    note_lowered(settings, "min_share", format_percentage(*process.min_share), format_percentage(most));
    process.min_share = user.max_min_share;
  }
}

}  // namespace cugate::config
