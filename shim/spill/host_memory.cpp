#include "shim/spill/host_memory.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "shim/base/file.hpp"

namespace cugate::spill {
namespace {

// After a newline, so that the first line can be searched for like the others.
std::string text_of(const std::string& path) { return '\n' + base::read_text(path); }

std::optional<Size> number_after(const std::string& text, const std::string& key) {
  const std::size_t found = text.find('\n' + key);
  const std::size_t start = found != text.npos ? text.find_first_not_of(' ', found + 1 + key.size()) : text.npos;
  Size number = 0;
  if (start == text.npos || std::from_chars(&text[start], text.data() + text.size(), number).ec != std::errc())
    return {};
  return number;
}

struct Hierarchy {
  const char *marker, *mount, *limit, *usage, *reclaimable;
};
constexpr std::array<Hierarchy, 2> hierarchies{{
    {"\n0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", "inactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_inactive_file "},
}};

void narrow(HostMemory& memory, const std::string& folder, const Hierarchy& names) {
  const std::optional<Size> limit = number_after(text_of(folder + names.limit), "");
  if (!limit || *limit >= Size{1} << 60) return;
  const Size used = excess(number_after(text_of(folder + names.usage), "").value_or(0),
                           number_after(text_of(folder + "/memory.stat"), names.reclaimable).value_or(0));
  memory.total = std::min(memory.total, *limit);
  memory.available = std::min(memory.available, excess(*limit, used));
}

}  // namespace

HostMemory read_host_memory(const std::string& root) {
  const std::string machine = text_of(root + "/proc/meminfo"), groups = text_of(root + "/proc/self/cgroup");
  HostMemory memory{number_after(machine, "MemTotal:").value_or(0) << 10,
                    number_after(machine, "MemAvailable:").value_or(0) << 10};
  for (const Hierarchy& names : hierarchies) {
    const std::size_t found = groups.find(names.marker);
    if (found == groups.npos) continue;
    const std::size_t start = found + std::string_view(names.marker).size();
    // A container has its own group at the top, whatever the path says.
    const std::string top = root + names.mount;
    for (std::string path = groups.substr(start, groups.find('\n', start) - start); path.size() > 1;) {
      narrow(memory, top + path, names);
      path.resize(path.find('/') != path.npos ? path.rfind('/') : 0);
    }
    narrow(memory, top, names);
  }
  return memory;
}

}  // namespace cugate::spill
