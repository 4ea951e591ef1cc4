#include "shim/base/file.hpp"

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstring>

#include "shim/base/file_thread.hpp"
#include "shim/base/guards.hpp"

namespace cugate::base {
namespace {

template <class... Arguments>
long call_kernel(long number, Arguments... arguments) {
  return TEMP_FAILURE_RETRY(syscall(number, arguments...));
}

}  // namespace

File::File(const std::filesystem::path& path, int flags, mode_t mode)
    : descriptor_(
          static_cast<int>(call_kernel(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode))) {}

File::~File() {
  const ErrnoKept errno_kept;
  if (descriptor_ >= 0) syscall(SYS_close, descriptor_);
}

struct stat File::status() const {
  struct stat result {};
  if (descriptor_ >= 0) call_kernel(SYS_fstat, descriptor_, &result);
  return result;
}

bool File::read(std::string& text, std::size_t most) const {
  std::array<char, 4096> block{};
  while (text.size() <= most) {
    const long count = call_kernel(SYS_read, descriptor_, block.data(), block.size());
    if (count <= 0) return count == 0;
    text.append(block.data(), static_cast<std::size_t>(count));
  }
  return true;
}

bool File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const long count = call_kernel(SYS_write, descriptor_, bytes.data(), bytes.size());
    if (count == 0) errno = EIO;
    if (count <= 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

bool File::truncate(off_t size) const { return call_kernel(SYS_ftruncate, descriptor_, size) == 0; }

bool File::allocate(off_t size) const {
  if (call_kernel(SYS_fallocate, descriptor_, 0, off_t{0}, size) == 0) return true;
  if (errno != EOPNOTSUPP) return false;
  // As posix_fallocate does: a byte in each block.
  for (off_t end = size; end > 0; end -= 4096) {
    if (call_kernel(SYS_pwrite64, descriptor_, "", std::size_t{1}, end - 1) != 1) return false;
  }
  return true;
}

bool File::set_mode(mode_t mode) const { return call_kernel(SYS_fchmod, descriptor_, mode) == 0; }

bool File::set_group(gid_t group) const { return call_kernel(SYS_fchown, descriptor_, -1, group) == 0; }

bool File::lock(int command, struct flock& range) const {
  return call_kernel(SYS_fcntl, descriptor_, command, &range) == 0;
}

std::vector<std::string> File::names() const {
  std::vector<std::string> found;
  std::array<char, 8192> block{};
  for (long size = 0; (size = call_kernel(SYS_getdents64, descriptor_, block.data(), block.size())) > 0;) {
    unsigned short length = 0;
    for (const char* entry = block.data(); entry < block.data() + size; entry += length) {
      std::memcpy(&length, entry + offsetof(dirent64, d_reclen), sizeof length);
      const std::string_view name = entry + offsetof(dirent64, d_name);
      if (name != "." && name != "..") found.emplace_back(name);
    }
  }
  return found;
}

std::string read_text(const std::filesystem::path& file) {
  std::string text;
  bool whole = false;
  try_on_file_thread([&] { whole = File(file, O_RDONLY).read(text, text.max_size()); });
  return whole ? text : "";
}

std::vector<std::string> list_directory(const std::filesystem::path& directory) {
  std::vector<std::string> names;
  try_on_file_thread([&] { names = File(directory, O_RDONLY | O_DIRECTORY).names(); });
  return names;
}

}  // namespace cugate::base
