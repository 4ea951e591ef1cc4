// Files, for code that lives in someone else's program. The library opens none in any other way.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cugate::base {

// Owns a descriptor. In the library it is made, used and destroyed within one job of on_file_thread(). cugate's own
// programs use it anywhere.
//
// Its calls go straight to the kernel. Sanitizers, and preloaded libraries that speed up sockets or storage, keep a
// table of descriptors by number, and would take ours for the program's. A call that returns false has set errno.
class File {
 public:
  File() = default;
  File(const std::filesystem::path& path, int flags, mode_t mode = 0);
  // Takes over a descriptor, or -1.
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

  // All zero on failure.
  struct stat status() const;
  // Appends to `text` until the file ends, or `text` is longer than `most`.
  bool read(std::string& text, std::size_t most) const;
  bool write(std::string_view bytes) const;
  bool truncate(off_t size) const;
  // Of an empty file. Takes the room now, so that a full disk is an error here and never a SIGBUS later.
  bool allocate(off_t size) const;
  bool set_mode(mode_t mode) const;
  bool set_group(gid_t group) const;
  // fcntl, with one of the commands for locks.
  bool lock(int command, struct flock& range) const;
  // Of a directory: its entries, without "." and "..".
  std::vector<std::string> names() const;

 private:
  int descriptor_ = -1;
};

// Any thread may call these two. Each is empty if it cannot be read.
std::string read_text(const std::filesystem::path& file);
std::vector<std::string> list_directory(const std::filesystem::path& directory);

}  // namespace cugate::base
