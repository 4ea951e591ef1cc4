#include "config/layer.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

namespace cugate::config {
namespace {

constexpr std::string_view tables[] = {"gate", "memory", "log", process_table, "profile", "user"};

// Its private functions throw LineError, which attempt() collects.
class Reader {
 public:
  Reader(const std::filesystem::path& file, Origin::Kind kind, const Sources& sources)
      : kind_(kind), context_{sources, file.parent_path()}, layer_{.file = file} {}

  Layer read() {
    try {
      Value root;
      attempt([&] { root = read_toml(layer_.file, errors_); });
      syntax_is_right_ = errors_.empty();
      for (const Value& table : root.items) attempt([&] { read_table(table); });
    } catch (const Error& error) {
      layer_.errors.push_back(printable(layer_.file.string()) + ": " + error.what());
    }
    std::multimap<unsigned, std::string> by_line;
    for (const LineError& error : errors_) by_line.emplace(error.line, error.what());
    for (const auto& [line, message] : by_line) layer_.errors.push_back(location(line) + ": " + message);
    return std::move(layer_);
  }

 private:
  std::string location(unsigned line) const { return printable(layer_.file.string()) + ':' + std::to_string(line); }

  bool attempt(const auto& step) {
    try {
      step();
      return true;
    } catch (const LineError& error) {
      errors_.push_back(error);
      return false;
    }
  }

  // Returns whether all were read. If not, a key that seems to be missing may be among the wrong ones.
  bool each_item(const Value& table, const auto& read) {
    bool whole = syntax_is_right_;
    for (const Value& item : table.items) whole &= attempt([&] { read(item); });
    return whole;
  }

  void read_table(const Value& table) {
    if (std::find(std::begin(tables), std::end(tables), table.key) == std::end(tables)) refuse(table);
    if (table.key == "user" && kind_ != Origin::Kind::system_file) {
      throw LineError(table.line, "[[user]] rules belong in " + context_.sources.system_file.string() +
                                      "; `cugate config check --site FILE` checks a draft of that");
    }
    if (table.key == "profile" || table.key == "user") {
      const auto is_table = [](const Value& item) { return item.kind == Value::Kind::table; };
      if (table.kind != Value::Kind::list || !std::all_of(table.items.begin(), table.items.end(), is_table))
        throw LineError(table.line, "each starts with [[" + table.key + "]], in double brackets, with its keys below");
      for (const Value& one : table.items) attempt([&] { table.key == "user" ? read_user(one) : read_profile(one); });
    } else if (table.kind == Value::Kind::table) {
      each_item(table, [&](const Value& item) { layer_.assignments.push_back(assignment(table.key, item)); });
    } else {
      throw LineError(table.line, "write [" + table.key + "] on a line of its own, with its keys below it");
    }
  }

  [[noreturn]] static void refuse(const Value& table) {
    const bool is_key =
        std::any_of(keys().begin(), keys().end(), [&](const Key& key) { return key.name == table.key; });
    if (is_key || table.kind == Value::Kind::scalar) throw LineError(table.line, explain_unknown_key("", table.key));
    throw LineError(table.line, "unknown table " + cited(table.key) + "; " + suggestion(table.key, tables));
  }

  Assignment assignment(std::string_view table, const Value& item) {
    const Key* key =
        table == "user" ? find_user_key(item.key) : find_key(table == "profile" ? process_table : table, item.key);
    if (key == nullptr) throw LineError(item.line, explain_unknown_key(table, item.key));
    // A value that is overridden here may be in force for the next program, so it is checked now.
    within(item, [&] { key->read(scratch_, item, context_); });
    return {key, item, {kind_, location(item.line)}, context_.directory};
  }

  static std::string program_name(const Value& item) {
    const std::string_view name = trimmed(item.scalar());
    if (!name.empty() && name.find_first_of("/*") == std::string_view::npos) return std::string(name);
    throw Error(cited(name) + R"( is not a name as `cugate status` shows it, such as "serve.py"; "match" takes globs)");
  }

  void read_profile(const Value& table) {
    Profile profile{.where = location(table.line)};
    const bool whole = each_item(table, [&](const Value& item) {
      if (item.key == "name") {
        profile.name = within(item, [&] { return trimmed(item.scalar()); });
      } else if (item.key == "program") {
        profile.program = within(item, [&] { return program_name(item); });
      } else if (item.key == "match") {
        profile.match = within(item, [&] { return codec::Glob::read(item, context_); });
      } else {
        profile.assignments.push_back(assignment("profile", item));
      }
    });
    if (profile.name.empty()) profile.name = profile.match.empty() ? profile.program : profile.match;
    if (profile.name.empty() && !whole) return;
    if (profile.name.empty()) throw LineError(table.line, R"(a profile needs a "name", a "program" or a "match")");
    if (!profile_names_.insert(folded(profile.name)).second)
      throw LineError(table.line, "there is already a profile named " + cited(profile.name));
    layer_.profiles.push_back(std::move(profile));
  }

  static std::string account_name(const Value& item) {
    const std::string name(trimmed(item.scalar()));
    if (name == "*" || (!name.empty() && name != "@" && name.find_first_of("*?,;=:") == std::string::npos))
      return name.starts_with('@') ? '@' + std::string(trimmed(name.substr(1))) : name;
    throw Error(cited(name) + R"( is not one user, one "@group" or "*")");
  }

  void read_user(const Value& table) {
    UserRule rule{.where = location(table.line)};
    scratch_.user = {};
    const bool whole = each_item(table, [&](const Value& item) {
      if (item.key == "match") {
        rule.match = within(item, [&] { return account_name(item); });
      } else {
        assignment("user", item);
      }
    });
    rule.settings = scratch_.user;
    if (rule.match.empty() && whole) throw LineError(table.line, R"(a [[user]] rule needs a "match")");
    if (!rule.match.empty()) layer_.users.push_back(std::move(rule));
  }

  Origin::Kind kind_;
  Context context_;
  Settings scratch_;
  Layer layer_;
  std::vector<LineError> errors_;
  std::set<std::string> profile_names_;
  bool syntax_is_right_ = true;
};

}  // namespace

void Assignment::apply(Settings& settings, const Sources& sources) const {
  try {
    key->read(settings, value, {sources, directory});
  } catch (const Error& error) {
    throw Error(origin.where + ": " + error.what());
  }
  settings.origins[key->full_name()] = origin;
}

Layer read_system_layer(const Sources& sources) {
  const std::filesystem::path& file = sources.system_file;
  if (access(file.c_str(), F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) return {.file = file};
  return Reader(file, Origin::Kind::system_file, sources).read();
}

Layer read_user_layer(const Sources& sources) {
  std::filesystem::path file;
  try {
    file = user_file(sources);
  } catch (const Error& error) {
    return {.errors = {error.what()}};
  }
  if (std::error_code absent; file.empty() || equivalent(file, sources.system_file, absent)) return {};
  if (access(file.c_str(), F_OK) != 0) {
    const bool missing = errno == ENOENT;
    // Any failure means absence here: after `sudo -u`, HOME may be a directory that we cannot enter.
    if (sources.variable("CUGATE_CONFIG").empty()) return {.file = file};
    const std::string named = sources.origin_of("CUGATE_CONFIG").where + ": " + printable(file.string());
    if (missing) return {.file = file, .errors = {named + " does not exist"}};
  }
  return Reader(file, Origin::Kind::user_file, sources).read();
}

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
    if (profile.match.empty() && profile.program.empty()) {
      profile.program = base.program;
      profile.match = base.match;
    }
    profile.assignments.insert(profile.assignments.begin(), base.assignments.begin(), base.assignments.end());
  }
  return user;
}

}  // namespace cugate::config
