#include "tools/cugate/doctor/setup.hpp"

#include <grp.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "config/text.hpp"
#include "shim/board/board.hpp"
#include "tools/cugate/text/figures.hpp"

namespace cugate::doctor {
namespace {

namespace fs = std::filesystem;

// The directory itself, or the one that it would be created under.
fs::path nearest_existing(fs::path dir) {
  while (access(dir.c_str(), F_OK) != 0 && dir.has_relative_path()) dir = dir.parent_path();
  return dir;
}

// Sets errno if not.
bool can_write(const fs::path& dir) { return access((dir / ".").c_str(), W_OK | X_OK) == 0; }

std::string sharers(const fs::path& dir) {
  struct stat info {};
  if (stat(dir.c_str(), &info) != 0 || (info.st_mode & (S_IWOTH | S_IWGRP)) == 0) return "for one user alone";
  if ((info.st_mode & S_IWOTH) != 0) return "shared by all users";
  const group* entry = getgrgid(info.st_gid);
  return "shared by the group " + (entry != nullptr ? entry->gr_name : std::to_string(info.st_gid));
}

}  // namespace

config::Settings check_config(Findings& findings, const config::Sources& sources) {
  if (config::means_on(sources.variable("CUGATE_DISABLE"))) {
    findings.problem("environment", "CUGATE_DISABLE is set, so the library does nothing", "unset CUGATE_DISABLE");
  }
  try {
    config::Settings settings = config::load(sources);
    std::string read;
    for (const fs::path& file : settings.files) {
      if (access(file.c_str(), F_OK) == 0) read.append(read.empty() ? "" : ", ").append(file);
    }
    findings.ok("config", read.empty() ? "no file, so the built-in settings apply" : read);
    return settings;
  } catch (const config::Error& error) {
    findings.problem("config", error.what(), "correct that, until `cugate config check` passes");
    return {.log = {.level = config::LogLevel::off}};
  }
}

void check_log(Findings& findings, const config::LogSettings& log) {
  if (log.level == config::LogLevel::off) return;
  constexpr const char* fix = "set `dir` in [log], or CUGATE_LOG_DIR, to a directory that you can write";
  if (log.dir.empty()) {
    findings.warning("log", "there is no home directory to keep it in", fix);
  } else if (!can_write(nearest_existing(log.dir))) {
    const std::string first = errno == EACCES ? "join the group that shares it, or " : "";
    const std::string cause = std::generic_category().message(errno);
    findings.warning("log", "cannot write " + log.dir.string() + ": " + cause, first + fix);
  } else {
    findings.ok("log", log.dir.string());
  }
}

fs::path check_board_directory(Findings& findings) {
  const fs::path dir = board::directory();
  fs::path ground = nearest_existing(dir);
  struct statfs disk {};
  try {
    if (ground == dir) board::prepare_directory(dir);
    if (!can_write(ground) || statfs(ground.c_str(), &disk) != 0) throw board::system_error("cannot write", dir);
  } catch (const board::Error& error) {
    findings.problem("board", error);
    return "/dev/shm";
  }
  // A tmpfs without a size has no blocks.
  if (const std::uint64_t room = disk.f_bavail * disk.f_bsize; disk.f_blocks != 0 && room < sizeof(board::Layout)) {
    findings.problem(
        "board", dir.string() + " has " + text::size(room) + " free",
        "make room for " + text::size(sizeof(board::Layout)) + " a GPU, or set CUGATE_DIR to another tmpfs");
    return "/dev/shm";
  }
  if (disk.f_type == TMPFS_MAGIC) {
    findings.ok("board", dir.string() + ", on a tmpfs, " + sharers(dir));
  } else {
    findings.warning("board", dir.string() + " is not on a tmpfs, where the driver may refuse pause points",
                     "set CUGATE_DIR to a directory under /dev/shm or /run");
  }
  return ground;
}

void check_other_boards(Findings& findings, const live::Snapshot& snapshot) {
  std::error_code missing;
  if (const std::string warning = snapshot.other_boards_warning(); !warning.empty()) {
    const std::size_t cut = warning.rfind("; ");
    findings.warning("sharing", warning.substr(0, cut), warning.substr(cut + 2));
  } else if (fs::is_directory(board::machine_directory, missing) &&
             !fs::equivalent(snapshot.dir, board::machine_directory, missing)) {
    findings.warning("sharing",
                     std::string("CUGATE_DIR keeps your programs apart from those in ") + board::machine_directory,
                     "unset CUGATE_DIR");
  }
}

}  // namespace cugate::doctor
