#include "tools/cugate/passwd/users.hpp"

#include <pwd.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace cugate::passwd {
namespace {

std::optional<User> user_of(const ::passwd* entry) {
  if (entry == nullptr) return std::nullopt;
  const auto text = [](const char* field) { return field != nullptr ? field : ""; };
  return User{entry->pw_name, entry->pw_uid, entry->pw_gid, text(entry->pw_dir), text(entry->pw_shell)};
}

std::optional<uid_t> number_in(const std::string& word) {
  uid_t uid = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), uid);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(uid) : std::nullopt;
}

}  // namespace

bool User::is_person() const {
  constexpr uid_t first = 1000, nobody = 65534;
  return uid >= first && uid != nobody && shell.filename() != "nologin" && shell.filename() != "false";
}

std::optional<User> find_user(uid_t uid) { return user_of(getpwuid(uid)); }

std::optional<User> find_user(const std::string& word) {
  if (auto user = user_of(getpwnam(word.c_str()))) return user;
  const std::optional<uid_t> uid = number_in(word);
  return uid ? find_user(*uid) : std::nullopt;
}

std::string name_of(uid_t uid) {
  const std::optional<User> user = find_user(uid);
  return user ? user->name : std::to_string(uid);
}

std::string resolved(const std::string& word) {
  const std::optional<uid_t> uid = number_in(word);
  return uid ? name_of(*uid) : word;
}

std::vector<User> local_users() {
  std::vector<User> users;
  std::FILE* file = std::fopen("/etc/passwd", "re");
  if (file == nullptr) return users;
  while (const std::optional<User> user = user_of(fgetpwent(file))) users.push_back(*user);
  std::fclose(file);
  return users;
}

std::string actor() {
  const std::string own = name_of(geteuid());
  const char* caller = std::getenv("SUDO_USER");
  return caller != nullptr && *caller != '\0' && caller != own ? caller + (" as " + own) : own;
}

}  // namespace cugate::passwd
