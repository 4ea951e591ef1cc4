#include "shim/gate/policy/strangers.hpp"

#include <algorithm>

namespace cugate::gate {

StrangerCount count_strangers(std::vector<GpuUser> listed, const std::vector<GpuUser>& members, std::uint64_t used) {
  // NVML's figures for processes leave out a little for each, and a display's frame buffer.
  std::uint64_t explained = (256 + 16 * (listed.size() + members.size())) << 20;
  for (const GpuUser& user : listed) explained += user.bytes;
  const bool lists_all = used <= explained;

  std::size_t unmatched = 0;
  for (const GpuUser& member : members) {
    if (member.pid && std::erase_if(listed, [&](const GpuUser& user) { return user.pid == member.pid; }) != 0) continue;
    ++unmatched;
    explained += member.bytes;
  }
  StrangerCount result{.hidden = used > explained};
  if (listed.size() <= (lists_all ? unmatched : 0)) return result;
  for (const GpuUser& user : listed) result.suspects.push_back(user.pid.value_or(0));
  return result;
}

}  // namespace cugate::gate
