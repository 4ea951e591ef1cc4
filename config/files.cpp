#include "config/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "config/error.hpp"
#include "shim/base/file.hpp"
#include "shim/base/file_thread.hpp"

namespace cugate::config {
namespace {

[[noreturn]] void fail() { throw Error("cannot be read: " + std::generic_category().message(errno)); }

}  // namespace

std::string read_file(const std::filesystem::path& file) {
  if (file == "/dev/null") return {};
  struct stat status {};
  if (stat(file.c_str(), &status) != 0) fail();
  if (S_ISDIR(status.st_mode)) throw Error("is a directory; name the config file in it");
  if (!S_ISREG(status.st_mode)) throw Error("is a pipe or a device; a config must be a regular file");

  std::string text;
  base::on_file_thread([&] {
    const base::File source(file, O_RDONLY | O_NONBLOCK);
    if (!source || !source.read(text, largest_file)) fail();
  });
  if (text.size() > largest_file) throw Error("is larger than 1 MiB, the limit for a config");
  return text;
}

Fingerprint fingerprint(const std::vector<std::filesystem::path>& files) {
  Fingerprint result;
  for (const auto& file : files) {
    struct stat s {};
    if (stat(file.c_str(), &s) != 0) s = {};
    // The change time catches `cp -p` and chmod.
    result.push_back({static_cast<std::int64_t>(s.st_dev), static_cast<std::int64_t>(s.st_ino), s.st_size,
                      s.st_mtim.tv_sec, s.st_mtim.tv_nsec, s.st_ctim.tv_sec, s.st_ctim.tv_nsec});
  }
  return result;
}

}  // namespace cugate::config
