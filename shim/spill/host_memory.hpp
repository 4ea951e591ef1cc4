// The host's memory as this process may use it: the machine's, within the limits of its cgroup and those above that.
#pragma once

#include <string>

#include "shim/ledger/policy.hpp"

namespace cugate::spill {

struct HostMemory {
  Size total = 0, available = 0;

  // Spilled pages are pinned, so 15% is always left to everything else.
  Size spare() const { return excess(available, total / 20 * 3); }
};

// From /proc and /sys under `root`. All 0 if the machine's figures cannot be read.
HostMemory read_host_memory(const std::string& root = "");

}  // namespace cugate::spill
