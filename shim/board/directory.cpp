#include "shim/board/directory.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "shim/base/file.hpp"
#include "shim/base/file_thread.hpp"
#include "shim/board/layout.hpp"

namespace cugate::board {
namespace {

namespace fs = std::filesystem;

// The layout's number follows. Layout 1 has none, and opens every file that ends in this, so the number comes last.
constexpr std::string_view extension_start = ".board";
constexpr const char* advice = "; set CUGATE_DIR to a writable directory on a tmpfs";

std::string own_extension() { return std::string(extension_start) + std::to_string(layout_version); }

std::string trimmed_variable(const char* name) {
  constexpr const char* spaces = " \t\r\n";
  const char* value = secure_getenv(name);
  std::string text = value != nullptr ? value : "";
  text.erase(text.find_last_not_of(spaces) + 1);
  return text.erase(0, text.find_first_not_of(spaces));
}

}  // namespace

Error system_error(std::string_view action, const fs::path& path) {
  const std::string cause = std::generic_category().message(errno);
  // A directory of their own would only keep this user apart from the others.
  const bool is_outsider = errno == EACCES && (path == machine_directory || path.parent_path() == machine_directory);
  const std::string join = "; have root run `cugate setup --user " + std::to_string(geteuid()) + "`, and log in again";
  return Error{std::string(action) + " " + path.string() + ": " + cause + (is_outsider ? join : advice)};
}

fs::path own_directory() { return user_directory_start + std::to_string(geteuid()); }

fs::path directory() {
  std::error_code ignored;
  // A variable from a file has passed no shell, and may end in a CR. Taken as it is, it would make a second gate.
  const std::string chosen = trimmed_variable("CUGATE_DIR"), home = trimmed_variable("HOME");
  const bool from_home = !home.empty() && (chosen == "~" || chosen.starts_with("~/"));
  if (!chosen.empty()) return fs::absolute(from_home ? home + chosen.substr(1) : chosen, ignored);
  return fs::is_directory(machine_directory, ignored) ? machine_directory : own_directory();
}

void prepare_directory(const fs::path& dir) {
  std::error_code reported_by_mkdir;
  fs::create_directories(dir.parent_path(), reported_by_mkdir);
  if (mkdir(dir.c_str(), 0700) != 0 && errno != EEXIST) throw system_error("cannot create", dir);
  struct stat info {};
  if (dir == own_directory() &&
      (lstat(dir.c_str(), &info) != 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid())) {
    throw Error(dir.string() + " is not a directory that this user owns" + advice);
  }
  // Other users may learn that it has a board for their GPU. They can neither list it nor open one.
  if (dir == own_directory() && (info.st_mode & 07777) == 0700) chmod(dir.c_str(), 0711);
}

fs::path board_path(const fs::path& dir, std::string_view uuid) { return dir / (std::string(uuid) + own_extension()); }

std::vector<fs::path> list_boards(const fs::path& dir) {
  std::vector<fs::path> paths;
  for (const std::string& name : base::list_directory(dir)) {
    if (fs::path(name).extension() == own_extension()) paths.push_back(dir / name);
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::optional<fs::path> other_layout_in_use(const fs::path& board) {
  const std::string start = board.stem().string().append(extension_start);
  std::optional<fs::path> found;
  base::on_file_thread([&] {
    for (const std::string& name : base::list_directory(board.parent_path())) {
      const bool is_board = name.starts_with(start) && name.find_first_not_of("0123456789", start.size()) == name.npos;
      if (!is_board || name == board.filename()) continue;
      // Its members hold locks on it. Nothing in it is read.
      const base::File file(board.parent_path() / name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
      struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
      if (file.lock(F_OFD_GETLK, whole) && whole.l_type != F_UNLCK) found = board.parent_path() / name;
    }
  });
  return found;
}

}  // namespace cugate::board
