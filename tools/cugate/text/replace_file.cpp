#include "tools/cugate/text/replace_file.hpp"

#include <unistd.h>

#include <cstdio>
#include <system_error>

#include "shim/base/file.hpp"

namespace cugate::text {

void replace_file(const std::filesystem::path& path, const std::string& contents) {
  std::error_code missing;
  const std::filesystem::path target = std::filesystem::canonical(path, missing);
  const std::string name = missing ? path : target;
  // It has another extension, so those who read a whole directory, as node_exporter and systemd do, pass over it.
  const std::string draft = name + '.' + std::to_string(getpid()) + ".tmp";
  const base::File file(draft, O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (struct stat old{}; file && stat(name.c_str(), &old) == 0) {
    file.set_group(old.st_gid);
    file.set_mode(old.st_mode & 0777);
  }
  if (file && file.write(contents) && std::rename(draft.c_str(), name.c_str()) == 0) return;
  const int error = errno;
  unlink(draft.c_str());
  throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

}  // namespace cugate::text
