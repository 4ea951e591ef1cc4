#include "shim/board/other_boards.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "shim/base/file.hpp"
#include "shim/board/directory.hpp"

namespace cugate::board {
namespace {

// As /proc/locks names it. Empty if it is no file, or lies behind a link, which could lead to a disk that hangs.
std::string lock_name(const std::filesystem::path& file) {
  struct stat info {};
  if (lstat(file.parent_path().c_str(), &info) != 0 || !S_ISDIR(info.st_mode) || lstat(file.c_str(), &info) != 0)
    return "";
  return fmt::format(" {:02x}:{:02x}:{} ", major(info.st_dev), minor(info.st_dev), info.st_ino);
}

}  // namespace

std::vector<std::filesystem::path> other_boards_in_use(const std::filesystem::path& board) {
  std::vector<std::filesystem::path> dirs{machine_directory};
  const std::filesystem::path start = user_directory_start;
  for (const std::string& name : base::list_directory(start.parent_path())) {
    if (name.starts_with(start.filename().native()) &&
        name.find_first_not_of("0123456789", start.filename().native().size()) == name.npos) {
      dirs.push_back(start.parent_path() / name);
    }
  }
  // Who chose a directory of their own is apart from their other programs on purpose.
  if (board.parent_path() != machine_directory) std::erase(dirs, own_directory());
  std::string locks;
  const std::string own = lock_name(board);
  std::erase_if(dirs, [&](const std::filesystem::path& dir) {
    const std::string name = lock_name(dir / board.filename());
    if (name.empty() || name == own) return true;
    if (locks.empty()) locks = base::read_text("/proc/locks");
    return locks.find(name) == locks.npos;
  });
  return dirs;
}

std::string how_to_share(const std::filesystem::path& dir) {
  std::error_code missing;
  if (!is_directory(std::filesystem::path(machine_directory), missing)) {
    return "have root run `cugate setup`, and then restart the programs";
  }
  return equivalent(dir, machine_directory, missing)
             ? fmt::format("restart those programs, which moves them to {}", machine_directory)
             : fmt::format("restart the programs without CUGATE_DIR, which moves them to {}", machine_directory);
}

}  // namespace cugate::board
