// One config file, read and validated, ready to be laid over the settings. Nothing here throws for a wrong file.
#pragma once

#include "config/keys.hpp"

namespace cugate::config {

struct Assignment {
  const Key* key;
  Value value;
  Origin origin;
  std::filesystem::path directory;  // of its relative paths

  // Throws an Error that starts with the origin.
  void apply(Settings& settings, const Sources& sources) const;
};

struct Profile {
  std::string name;     // its program or its pattern, if it was given no name
  std::string program;  // these two choose it, where they are not empty
  std::string match;
  std::string where;  // FILE:LINE
  std::vector<Assignment> assignments;
};

struct UserRule {
  std::string match;  // a name or a number, the same after "@" for a group, or "*"
  std::string where;
  UserSettings settings;
};

// What is wrong is left out, and is in `errors`.
struct Layer {
  std::filesystem::path file;           // need not exist; empty where a user has no home
  std::vector<Assignment> assignments;  // all outside profiles
  std::vector<Profile> profiles;
  std::vector<UserRule> users;
  std::vector<std::string> errors;  // by line; each starts with FILE:LINE, or with what names the file
};

Layer read_system_layer(const Sources& sources);
Layer read_user_layer(const Sources& sources);

// In the order in which they are tried: the user's first. One that shares a name with a system profile extends it.
std::vector<Profile> merge_profiles(std::vector<Profile> user, std::vector<Profile> system);

// The settings that the layers and the environment give, with all that is wrong in Settings::errors.
Settings combine(const Layer& system, const Layer& user, const Sources& sources);

}  // namespace cugate::config
