// Which of a GPU's users run without cugate, from what NVML lists. Pure.
//
// In a container, NVML may list processes by the host's PIDs, or leave out those of other containers. So members are
// matched by PID where that works, and else by their number or their memory.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace cugate::gate {

struct GpuUser {
  std::optional<int> pid;  // none for a member in another PID namespace
  std::uint64_t bytes;
};

struct StrangerCount {
  bool hidden;                // memory is in use that nobody listed or known accounts for
  std::vector<int> suspects;  // empty if there is no stranger. They may include members that could not be matched
};

// `members` are those with a context, and `used` is the whole GPU's figure.
StrangerCount count_strangers(std::vector<GpuUser> listed, const std::vector<GpuUser>& members, std::uint64_t used);

}  // namespace cugate::gate
