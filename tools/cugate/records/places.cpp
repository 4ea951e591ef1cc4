#include "tools/cugate/records/places.hpp"

#include <unistd.h>

#include <algorithm>

#include "config/load.hpp"
#include "shim/board/directory.hpp"
#include "tools/cugate/passwd/users.hpp"
#include "tools/cugate/text/figures.hpp"

namespace cugate::records {
namespace {

namespace fs = std::filesystem;

// Leaves out the caller's other variables, then the user's file, and then the system's, until the rest loads.
config::Settings load_what_works(std::string& first_error) {
  config::Sources sources = config::Sources::of_this_process();
  for (int attempt = 0;; ++attempt) {
    try {
      return config::load(sources);
    } catch (const config::Error& error) {
      if (attempt == 3) throw;
      if (attempt == 0) first_error = error.what();
    }
    std::erase_if(sources.environment, [](const auto& variable) {
      return variable.first.starts_with("CUGATE_") && variable.first != "CUGATE_LOG_DIR" &&
             variable.first != "CUGATE_CONFIG";
    });
    if (attempt == 1) sources.environment["CUGATE_CONFIG"] = "/dev/null";
    if (attempt == 2) sources.system_file = "/dev/null";
  }
}

fs::path own_default() {
  config::Sources sources = config::Sources::of_this_process();
  std::erase_if(sources.environment, [](const auto& variable) { return variable.first.starts_with("CUGATE_"); });
  sources.environment["CUGATE_CONFIG"] = sources.system_file = "/dev/null";
  return config::load(sources).log.dir;
}

// False if it may be there, and is closed to us, as a home on NFS is to root.
bool add_home(Places& places, const fs::path& dir) {
  if (access((dir / ".").c_str(), R_OK | X_OK) != 0) return errno != EACCES;
  const auto is_it = [&](const fs::path& known) {
    std::error_code missing;
    return fs::equivalent(known, dir, missing);
  };
  if (std::ranges::none_of(places.all(), is_it)) places.homes.push_back(dir);
  return true;
}

// Returns how many homes were closed.
int add_other_homes(Places& places) {
  int closed = 0;
  for (const passwd::User& user : passwd::local_users()) {
    if (user.uid != geteuid() && user.home.is_absolute())
      closed += !add_home(places, user.home / ".local/state/cugate");
  }
  return closed;
}

}  // namespace

std::vector<fs::path> Places::all() const {
  std::vector<fs::path> dirs{dir};
  dirs.insert(dirs.end(), homes.begin(), homes.end());
  return dirs;
}

Places find_places(const std::string& named, bool about_users) {
  using Kind = config::Origin::Kind;
  if (!named.empty()) return {named};
  Places places;
  const config::Settings settings = load_what_works(places.config_error);
  places.dir = settings.log.dir;
  const Kind origin = settings.origins.at("log.dir").kind;
  if (origin != Kind::built_in && origin != Kind::system_file) {
    if (about_users) places.missing = "only the logs in " + places.dir.string() + " were read";
    return places;
  }
  if (const fs::path own = own_default(); !own.empty()) add_home(places, own);
  const bool is_root = geteuid() == 0;
  const int closed = is_root ? add_other_homes(places) : 0;
  if (origin == Kind::system_file) return places;
  if (is_root && (about_users || closed > 0 || !places.homes.empty())) {
    places.missing =
        "only logs in the homes of local users were read" +
        (closed > 0 ? ", less " + text::counted(closed, "home", "homes") + " that root cannot enter" : "") +
        "; `cugate setup` gives all users one log directory";
  } else if (!is_root && (about_users || access(board::machine_directory, F_OK) == 0)) {
    places.missing = "these are your own logs alone; root can read all";
  }
  return places;
}

}  // namespace cugate::records
