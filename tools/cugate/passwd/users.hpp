// The machine's users. Unlike the library, the command may ask NSS, so those of a directory server are found too.
// For the main thread alone.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace cugate::passwd {

struct User {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::filesystem::path home, shell;

  // Whether it is a person's account, and not root's or a service's.
  bool is_person() const;
};

std::optional<User> find_user(uid_t uid);
// By name, or else by number.
std::optional<User> find_user(const std::string& word);

// The number itself if it has no name.
std::string name_of(uid_t uid);
// A number becomes its user's name. The library writes one for a user who is not in /etc/passwd.
std::string resolved(const std::string& word);

// Those in /etc/passwd. A directory server can hold a whole university's.
std::vector<User> local_users();

// Who runs this command, for the log: "alice", or under sudo "alice as root".
std::string actor();

}  // namespace cugate::passwd
