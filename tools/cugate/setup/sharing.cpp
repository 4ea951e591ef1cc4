// The boards are under /run, which no logout cleans, as systemd cleans /dev/shm. tmpfiles makes their directory again
// at boot. The log directory is sticky, and each file in it is its owner's alone.
#include <fmt/format.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <system_error>

#include "config/load.hpp"
#include "config/text.hpp"
#include "shim/base/file.hpp"
#include "tools/cugate/setup/plan.hpp"
#include "tools/cugate/text/replace_file.hpp"

namespace cugate::setup {
namespace {

namespace fs = std::filesystem;

constexpr const char* tmpfiles_file = "/etc/tmpfiles.d/cugate.conf";
constexpr mode_t board_mode = 02770, log_mode = 01770;

constexpr std::string_view config_opening =
    R"(# cugate's settings for all users. `cugate config check` validates this file.
)";
constexpr std::string_view config_examples = R"(
# Rules for each user. The first that matches applies.
# [[user]]
# match = "svc"
# max_priority = "high"
#
# [[user]]
# match = "*"
# max_priority = "normal"
# memory_quota = "40%"
)";

std::string tmpfiles_start() { return fmt::format("d {} {:o} root ", board_directory, board_mode); }

// Empty if tmpfiles does not make the directory as setup would.
std::string tmpfiles_group() {
  std::istringstream lines(base::read_text(tmpfiles_file));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string type, path, mode, user, group;
    words >> type >> path >> mode >> user >> group;
    if (fmt::format("{} {} {} {} ", type, path, mode, user) == tmpfiles_start()) return group;
  }
  return "";
}

// The boards that are there already get the directory's group too, since only they are ever opened.
void share_boards(const fs::path& dir, gid_t group) {
  for (const std::string& name : base::list_directory(dir)) {
    const base::File board(dir / name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    const struct stat info = board.status();
    if (!fs::path(name).extension().string().starts_with(".board") || !S_ISREG(info.st_mode) || info.st_nlink != 1) {
      continue;
    }
    if (board.set_group(group)) board.set_mode(board_mode & 0666);
  }
}

void share_directory(const fs::path& dir, mode_t mode, const std::string& group) {
  const ::group* entry = getgrnam(group.c_str());
  if (entry == nullptr) throw std::runtime_error("the group " + group + " is not known yet; run cugate setup again");
  fs::create_directories(dir);
  if (chown(dir.c_str(), 0, entry->gr_gid) != 0 || chmod(dir.c_str(), mode) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot share " + dir.string());
  }
  if (dir == board_directory) share_boards(dir, entry->gr_gid);
}

// Returns whether it is new.
bool plan_directory(Plan& plan, const fs::path& dir, mode_t mode, const std::string& group, std::string_view use) {
  struct stat info {};
  const bool exists = lstat(dir.c_str(), &info) == 0;
  if (exists && (stat(dir.c_str(), &info) != 0 || !S_ISDIR(info.st_mode))) {
    throw std::runtime_error(dir.string() + " is not a directory; remove it, and run cugate setup again");
  }
  const ::group* entry = getgrnam(group.c_str());
  if (exists && entry != nullptr && info.st_uid == 0 && info.st_gid == entry->gr_gid &&
      (info.st_mode & 07777) == mode) {
    return false;
  }
  plan.steps.push_back({fmt::format("{} {}, for {}: owner root, group {}, mode {:o}", exists ? "Change" : "Create",
                                    dir.string(), use, group, mode),
                        "", [=] { share_directory(dir, mode, group); }});
  return !exists;
}

// Without the caller's own file and variables. Throws config::Error.
config::Settings load_system_file(const fs::path& file) {
  return config::load({.environment = {{"CUGATE_CONFIG", "/dev/null"}}, .system_file = file, .account_home = "/"});
}

bool sets_log_directory(const std::string& text) {
  const base::File draft(memfd_create("config", MFD_CLOEXEC));
  try {
    return draft.write(text) &&
           load_system_file(fmt::format("/proc/self/fd/{}", draft.descriptor())).log.dir == log_directory;
  } catch (const config::Error&) {
    return false;
  }
}

// The administrator's text stays as it is. The key goes under [log], in a new such table, or before all tables:
// wherever the parser takes it. Empty if that is nowhere.
std::string with_log_directory(const std::string& text, const std::string& assignment) {
  std::vector<std::string> drafts;
  for (std::size_t at = 0, end = 0; (end = text.find('\n', at)) != std::string::npos; at = end + 1) {
    const std::string line = config::folded(std::string_view(text).substr(at, end - at));
    if (line.starts_with('[') && line.find("log") < line.find(']')) {
      drafts.push_back(std::string(text).insert(end + 1, assignment));
    }
  }
  drafts.push_back(text + "\n[log]\n" + assignment);
  drafts.push_back(text + '\n' + assignment);
  drafts.push_back("log." + assignment + text);
  const auto found = std::ranges::find_if(drafts, sets_log_directory);
  return found != drafts.end() ? *found : "";
}

void plan_logs(Plan& plan, const std::string& group) {
  const fs::path file = config::Sources().system_file;
  const config::Settings settings = load_system_file(file);
  const bool chosen = settings.origins.at("log.dir").kind == config::Origin::Kind::system_file;
  if (chosen && settings.log.dir != log_directory) {
    plan.afterwards.push_back(fmt::format(
        "{} has its own log.dir, which is left alone. Reports on all users need one directory that all can write.",
        file.string()));
    return;
  }
  plan_directory(plan, log_directory, log_mode, group, "the logs");
  if (chosen) return;
  const std::string assignment = fmt::format("dir = \"{}\"\n", log_directory);
  if (!fs::exists(file)) {
    plan_file(plan, file, fmt::format("{}\n[log]\n{}{}", config_opening, assignment, config_examples));
    plan.afterwards.push_back("Write the rules for your users in " + file.string() + '.');
  } else if (const std::string text = with_log_directory(base::read_text(file), assignment); !text.empty()) {
    plan.steps.push_back({"Add to [log] in " + file.string(), assignment, [=] { text::replace_file(file, text); }});
  } else {
    plan.afterwards.push_back(fmt::format("Add {} to `log` in {}.", config::trimmed(assignment), file.string()));
  }
}

// No rule applies to a user who cannot read it.
void plan_readable(Plan& plan, const fs::path& path, fs::perms needed) {
  if (!fs::exists(path) || (fs::status(path).permissions() & needed) == needed) return;
  plan.steps.push_back(
      {"Let all users read " + path.string(), "", [=] { fs::permissions(path, needed, fs::perm_options::add); }});
}

}  // namespace

std::string group_in_use() {
  const std::string group = tmpfiles_group();
  return getgrnam(group.c_str()) != nullptr ? group : std::string(default_group);
}

void plan_sharing(Plan& plan, const std::string& group) {
  if (tmpfiles_group() != group) {
    plan_file(
        plan, tmpfiles_file,
        fmt::format("# Written by `cugate setup`: the boards' directory, at boot.\n{}{} -\n", tmpfiles_start(), group));
  }
  if (plan_directory(plan, board_directory, board_mode, group, "the boards")) {
    plan.afterwards.emplace_back(
        "Restart the programs that run under cugate now. Until then they keep their old boards.");
  }
  plan_logs(plan, group);
  const fs::path file = config::Sources().system_file;
  plan_readable(plan, file.parent_path(), fs::perms::group_exec | fs::perms::others_exec);
  plan_readable(plan, file, fs::perms::group_read | fs::perms::others_read);
}

}  // namespace cugate::setup
