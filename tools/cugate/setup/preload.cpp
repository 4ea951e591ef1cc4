// The preload goes through the environment. /etc/ld.so.preload would also reach set-user-ID programs and the boot, and
// nobody could turn it off for one program.
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <sstream>

#include "config/error.hpp"
#include "config/text.hpp"
#include "shim/base/file.hpp"
#include "tools/cugate/setup/plan.hpp"

namespace cugate::setup {
namespace {

namespace fs = std::filesystem;

constexpr const char* profile_file = "/etc/profile.d/cugate.sh";
// The first is where administrators write.
constexpr const char* unit_directories[] = {
    "/etc/systemd/system",     "/run/systemd/system", "/run/systemd/generator",     "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system", "/lib/systemd/system", "/run/systemd/generator.late"};

constexpr std::string_view profile_script = R"(# Written by `cugate setup --logins`. Remove this file to undo it.
if [ -r {0} ]; then
  case "${{LD_PRELOAD-}}" in
    *libcugate.so*) ;;
    *) export LD_PRELOAD="${{LD_PRELOAD:+$LD_PRELOAD:}}{0}" ;;
  esac
fi
)";

constexpr std::string_view drop_in = R"(# Written by `cugate setup --service`. Remove this file to undo it.
[Service]
Environment=LD_PRELOAD={}
SupplementaryGroups={}
ReadWritePaths=-{} -{}
)";

// Whether it means the same to a shell, to systemd and to the loader, without quotes.
bool has_only(std::string_view text, std::string_view signs) {
  return std::ranges::all_of(text, [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || signs.find(c) != signs.npos;
  });
}

// Root's own programs will load it, so whoever can replace it is root.
void check_library(const fs::path& library) {
  const auto refuse = [&](const std::string& why) {
    throw std::runtime_error(
        fmt::format("{} cannot be preloaded for others, since {}; install cugate as root, in /usr "
                    "or /opt, and run that one",
                    library.string(), why));
  };
  if (!has_only(library.native(), "/._+-~@")) refuse("its path has a space or an unusual sign");
  for (const fs::path& start : {library, fs::canonical(library)}) {
    for (fs::path path = start; path.has_relative_path(); path = path.parent_path()) {
      struct stat info {};
      if (stat(path.c_str(), &info) != 0) refuse(path.string() + " cannot be read");
      const bool is_open = (info.st_mode & S_IWOTH) != 0 || ((info.st_mode & S_IWGRP) != 0 && info.st_gid != 0);
      const bool is_sticky = S_ISDIR(info.st_mode) && (info.st_mode & S_ISVTX) != 0;
      if (info.st_uid != 0 || (is_open && !is_sticky)) refuse("a user other than root can change " + path.string());
      if ((info.st_mode & (S_ISDIR(info.st_mode) ? S_IXOTH : S_IROTH)) == 0) {
        refuse("other users cannot read " + path.string());
      }
    }
  }
}

// The unit's file and its drop-ins, with those of its template. Empty if there is no such unit.
std::vector<fs::path> files_of_unit(const std::string& unit) {
  std::vector<std::string> names{unit};
  if (const std::size_t at = unit.find('@'); at != std::string::npos) names.push_back(unit.substr(0, at) + "@.service");
  std::vector<fs::path> files;
  bool exists = false;
  for (const fs::path dir : unit_directories) {
    for (const std::string& name : names) {
      exists |= fs::exists(files.emplace_back(dir / name));
      const fs::path additions = dir / (name + ".d");
      for (const std::string& file : base::list_directory(additions)) {
        if (file.ends_with(".conf")) files.push_back(additions / file);
      }
    }
  }
  return exists ? files : std::vector<fs::path>();
}

// On any line, since one may continue another, or in a file of variables that the unit names.
bool sets_preload(const fs::path& file, bool is_unit = true) {
  std::istringstream lines(base::read_text(file));
  for (std::string whole; std::getline(lines, whole);) {
    const std::string_view line = config::trimmed(whole);
    if (line.starts_with('#') || line.starts_with(';')) continue;
    if (line.find("LD_PRELOAD=") != line.npos) return true;
    const std::size_t path = line.find('/');
    if (is_unit && line.starts_with("EnvironmentFile") && path != line.npos && sets_preload(line.substr(path), false))
      return true;
  }
  return false;
}

fs::path drop_in_of(const std::string& unit) { return fs::path(unit_directories[0]) / (unit + ".d") / "cugate.conf"; }

void plan_drop_in(Plan& plan, const std::string& unit, const std::string& text) {
  if (!plan_file(plan, drop_in_of(unit), text)) return;
  plan.afterwards.push_back("Restart the service: systemctl daemon-reload && systemctl restart " +
                            (has_only(unit, "._-:@") ? unit : '\'' + unit + '\''));
}

}  // namespace

void plan_logins(Plan& plan, const fs::path& library) {
  check_library(library);
  if (plan_file(plan, profile_file, fmt::format(profile_script, library.string()))) {
    plan.afterwards.emplace_back("The preload starts with each user's next login shell.");
  }
}

void plan_service(Plan& plan, const std::string& service, const std::string& group, const fs::path& library) {
  std::string unit(config::trimmed(service));
  if (!unit.ends_with(".service")) unit += ".service";
  const std::vector<fs::path> files = has_only(unit, "._-:@\\") ? files_of_unit(unit) : std::vector<fs::path>();
  if (files.empty()) {
    throw config::Error("--service: there is no unit " + config::cited(unit) +
                        "; systemctl list-unit-files lists them");
  }
  check_library(library);
  for (const fs::path& file : files) {
    if (file.filename() == drop_in_of(unit).filename() || !sets_preload(file)) continue;
    throw std::runtime_error(
        fmt::format("{} sets LD_PRELOAD itself, and would lose it; put `cugate run --` in the "
                    "unit's ExecStart, and add its user with --user",
                    file.string()));
  }
  plan_drop_in(plan, unit, fmt::format(drop_in, library.string(), group, board_directory, log_directory));
}

void plan_earlier_services(Plan& plan, const std::string& group) {
  constexpr std::string_view key = "\nSupplementaryGroups=";
  for (const fs::path name : base::list_directory(unit_directories[0])) {
    std::string text = name.extension() == ".d" ? base::read_text(drop_in_of(name.stem())) : "";
    const std::size_t at = text.find(key);
    if (at == std::string::npos) continue;
    const std::size_t value = at + key.size();
    plan_drop_in(plan, name.stem(), text.replace(value, text.find('\n', value) - value, group));
  }
}

}  // namespace cugate::setup
