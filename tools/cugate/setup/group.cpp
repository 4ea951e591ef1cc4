// The group is changed through the system's own tools, which know its locks and its caches.
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <grp.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "config/error.hpp"
#include "config/text.hpp"
#include "tools/cugate/passwd/users.hpp"
#include "tools/cugate/setup/plan.hpp"

namespace cugate::setup {
namespace {

// After `su`, PATH can lack the sbin directories.
void run_tool(std::vector<std::string> words) {
  setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", 1);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  std::signal(SIGCHLD, SIG_DFL);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (int status = 0; error == 0 && waitpid(child, &status, 0) == child && status == 0) return;
  throw std::runtime_error(fmt::format("`{}` failed{}; correct that, and run cugate setup again", fmt::join(words, " "),
                                       error != 0 ? std::string(": ") + std::strerror(error) : ""));
}

// By the user's own list, since a directory server need not list a group's members.
bool belongs(const passwd::User& user, gid_t group) {
  int count = 0;
  getgrouplist(user.name.c_str(), user.gid, nullptr, &count);
  std::vector<gid_t> groups(count, user.gid);
  getgrouplist(user.name.c_str(), user.gid, groups.data(), &count);
  return std::ranges::count(groups, group) != 0;
}

std::vector<passwd::User> named_users(const std::vector<std::string>& words) {
  std::vector<passwd::User> users;
  for (const std::string& word : words) {
    const auto user = passwd::find_user(std::string(config::trimmed(word)));
    if (!user) throw config::Error("--user: there is no user " + config::cited(word));
    users.push_back(*user);
  }
  return users;
}

// The administrator may come from a directory server.
std::vector<passwd::User> people() {
  std::vector<passwd::User> users = passwd::local_users();
  if (const char* caller = std::getenv("SUDO_USER")) {
    if (const auto user = passwd::find_user(caller)) users.push_back(*user);
  }
  std::erase_if(users, [](const passwd::User& user) { return !user.is_person(); });
  return users;
}

std::set<std::string> outside(const std::vector<passwd::User>& users, std::optional<gid_t> group) {
  std::set<std::string> names;
  for (const passwd::User& user : users) {
    if (!group || !belongs(user, *group)) names.insert(user.name);
  }
  return names;
}

}  // namespace

void plan_group(Plan& plan, const std::string& group, const std::vector<std::string>& users) {
  const ::group* entry = getgrnam(group.c_str());
  const std::optional<gid_t> gid = entry != nullptr ? std::optional(entry->gr_gid) : std::nullopt;
  if (gid == 0U) throw config::Error("--group: " + group + " is root's group; name one that may hold ordinary users");
  // A mistyped name would otherwise make a second group, and shut the members of the first out.
  if (!gid && group != default_group) {
    throw config::Error("--group: there is no group " + config::cited(group) + "; name one that exists");
  }
  // It needs no quoting in systemd's files then.
  if (group.find_first_of(" \t\"'\\%") != std::string::npos) {
    throw config::Error("--group: " + config::cited(group) + " has a space, a quote, \\ or %; name another group");
  }
  if (!gid) plan.steps.push_back({"Create the group " + group, "", [=] { run_tool({"groupadd", "--system", group}); }});

  const std::set<std::string> joining = outside(users.empty() && !gid ? people() : named_users(users), gid);
  if (!joining.empty()) {
    const auto add = [=] {
      for (const std::string& user : joining) run_tool({"gpasswd", "--add", user, group});
    };
    plan.steps.push_back({fmt::format("Add {} to the group {}", fmt::join(joining, ", "), group), "", add});
    plan.afterwards.emplace_back(
        "New members must log in again, and restart tmux or screen. Until then their new programs run unmanaged.");
  }
  std::set<std::string> left = outside(people(), gid);
  std::erase_if(left, [&](const std::string& name) { return joining.contains(name); });
  if (left.empty()) return;
  plan.afterwards.push_back(fmt::format("Users outside the group {} run unmanaged. To add them: cugate setup --user {}",
                                        group, fmt::join(left, ",")));
}

}  // namespace cugate::setup
