#include "shim/log/directory.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "shim/base/file.hpp"

namespace cugate::log {
namespace {

using std::chrono::system_clock;

constexpr std::string_view name_start = "cugate-########T######.######Z-";  // # is a digit
constexpr std::string_view name_end = ".jsonl";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_log_file(std::string_view name) {
  if (name.size() <= name_start.size() + name_end.size() || !name.ends_with(name_end)) return false;
  return is_digit(name[name.size() - name_end.size() - 1]) &&
         std::equal(name_start.begin(), name_start.end(), name.begin(),
                    [](char wanted, char found) { return wanted == '#' ? is_digit(found) : wanted == found; });
}

std::string host_name() {
  utsname system{};
  uname(&system);
  std::string host = system.nodename;
  const auto is_odd = [](char c) { return !is_digit(c) && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z'); };
  std::replace_if(host.begin(), host.end(), is_odd, '-');
  return host;
}

}  // namespace

std::string new_file_stem(int pid) {
  // Not gmtime_r, whose lock a forked child can inherit locked.
  const auto now = std::chrono::floor<std::chrono::microseconds>(system_clock::now());
  const auto midnight = std::chrono::floor<std::chrono::days>(now);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss time(now - midnight);
  return fmt::format("cugate-{:04}{:02}{:02}T{:02}{:02}{:02}.{:06}Z-{}-{}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), time.hours().count(),
                     time.minutes().count(), time.seconds().count(), time.subseconds().count(), host_name(), pid);
}

std::string file_name(const std::string& stem, unsigned part) { return fmt::format("{}.{}{}", stem, part, name_end); }

int make_directory(const std::filesystem::path& dir) {
  const auto attempt = [&] { return mkdir(dir.c_str(), 0700) == 0 || errno == EEXIST ? 0 : errno; };
  int error = attempt();
  if (error == ENOENT && dir.has_relative_path() && (error = make_directory(dir.parent_path())) == 0) error = attempt();
  return error;
}

bool remove_expired(const std::filesystem::path& dir, std::chrono::nanoseconds keep, const std::string& own_stem,
                    std::size_t most) {
  std::vector<std::string> names = base::list_directory(dir);
  std::erase_if(names, [&](const std::string& name) { return !is_log_file(name) || name.starts_with(own_stem + '.'); });
  // Names are cheap to list and sort by start time. A stat for each would take seconds on a network disk.
  std::sort(names.begin(), names.end());
  const std::time_t cutoff = system_clock::to_time_t(system_clock::now() - keep);
  const uid_t user = geteuid();
  bool removed = false;
  for (const std::string& name : names) {
    if (most == 0) return removed;
    struct stat status {};
    // In a shared directory the oldest can all be those of a user who has left.
    if (lstat((dir / name).c_str(), &status) != 0 || (status.st_uid != user && status.st_mtime < cutoff)) continue;
    --most;
    if (S_ISREG(status.st_mode) && status.st_mtime < cutoff) removed |= unlink((dir / name).c_str()) == 0;
  }
  return false;
}

}  // namespace cugate::log
