// Where a command looks for logs.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace cugate::records {

struct Places {
  std::filesystem::path dir;
  // Default directories in homes, which hold logs unless or until the machine has a shared one. They all exist.
  std::vector<std::filesystem::path> homes;
  std::string missing;       // whose logs are not in any of these, if that is known
  std::string config_error;  // why `dir` is not the config's

  std::vector<std::filesystem::path> all() const;
};

// `named` is --dir. It, CUGATE_LOG_DIR and a user's own `log.dir` are read alone. Otherwise the caller's home is read
// too, and for root those of all users. A broken config hides no log: it may be what one needs to see. With
// `about_users`, or on a machine whose users share their boards, a reader who can have only their own logs is told so.
Places find_places(const std::string& named, bool about_users = false);

}  // namespace cugate::records
