#include "shim/log/rotating_file.hpp"

#include <system_error>

#include "shim/base/file.hpp"
#include "shim/base/file_thread.hpp"
#include "shim/base/guards.hpp"

namespace cugate::log {
namespace {

constexpr int open_flags = O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK;

std::string describe_failure(const std::filesystem::path& dir, int error) {
  const std::string cause =
      dir.empty() ? "there is no home directory for the log"
                  : "cannot write the log in " + dir.string() + ": " + std::generic_category().message(error);
  return cause + "; records are dropped meanwhile. " +
         (error == EACCES ? "Join the group that shares it, or set CUGATE_LOG_DIR."
                          : "Set CUGATE_LOG_DIR to a directory with room.");
}

}  // namespace

std::string_view RotatingFile::append(std::string_view lines, std::string_view heading, const Options& options,
                                      std::string& complaint) {
  const base::ErrnoKept errno_kept;
  int error = 0;
  if (const int refusal = base::try_on_file_thread([&] { error = append_all(lines, heading, options); }))
    error = refusal;
  if (error != 0 && !std::exchange(complained_, true)) complaint = describe_failure(options.dir, error);
  return lines;
}

int RotatingFile::append_all(std::string_view& lines, std::string_view heading, const Options& options) {
  // Old files go first, since that may make room.
  const auto now = std::chrono::steady_clock::now();
  if (options.keep.count() > 0 && now >= next_expiry_ && !remove_expired(options.dir, options.keep, stem_))
    next_expiry_ = now + std::chrono::hours(1);
  int error = 0;
  while (!lines.empty() && error == 0) {
    error = append_some(lines, heading, options);
    if (error == ENOENT) {  // someone cleaned up under a running process
      dir_.clear();
      error = append_some(lines, heading, options);
    }
    continuing_ = true;
  }
  return error;
}

int RotatingFile::append_some(std::string_view& lines, std::string_view heading, const Options& options) {
  if (options.dir.empty()) return ENOENT;
  const std::size_t first_line = lines.find('\n') + 1;
  if (dir_ != options.dir || (size_ > 0 && size_ + first_line > options.part_bytes)) {
    if (const int error = start_part(options)) return error;
  }
  std::string bytes(size_ == 0 && continuing_ ? heading : "");
  const std::uint64_t room = options.part_bytes - std::min(options.part_bytes, size_ + bytes.size());
  const std::size_t count = room > first_line ? lines.rfind('\n', room - 1) + 1 : first_line;
  if (const int error = write_to_part(bytes.append(lines.substr(0, count)))) return error;
  lines.remove_prefix(count);
  return 0;
}

int RotatingFile::start_part(const Options& options) {
  if (const int error = make_directory(options.dir)) return error;
  std::filesystem::path part = options.dir / file_name(stem_, next_part_);
  const base::File file(part, open_flags | O_CREAT | O_EXCL, 0600);
  if (file || errno == EEXIST) ++next_part_;
  if (!file) return errno;
  parts_.push_back(std::move(part));
  dir_ = options.dir;
  size_ = 0;
  for (; parts_.size() > std::max(options.parts, 1U); parts_.pop_front()) unlink(parts_.front().c_str());
  return 0;
}

int RotatingFile::write_to_part(std::string_view bytes) {
  const base::File file(parts_.back(), open_flags);
  if (!file) return errno;
  const off_t before = file.status().st_size;
  const int error = file.write(bytes) ? 0 : errno;
  // Half a line would spoil the next record too. If it cannot be taken back, the next goes to a new part.
  if (error != 0 && !file.truncate(before)) dir_.clear();
  if (error == 0) size_ = static_cast<std::uint64_t>(before) + bytes.size();
  return error;
}

}  // namespace cugate::log
