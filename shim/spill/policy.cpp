#include "shim/spill/policy.hpp"

#include <algorithm>
#include <optional>

#include "shim/admission/order.hpp"

namespace cugate::spill {

std::vector<std::size_t> choose(std::span<const Size> sizes, Size wanted, Size usual) {
  std::vector<std::size_t> chosen;
  std::optional<std::size_t> smallest_passed;
  for (std::size_t i = 0; i < sizes.size() && wanted != 0; ++i) {
    if (sizes[i] > std::max(wanted, usual)) {
      smallest_passed = i;
      continue;
    }
    chosen.push_back(i);
    wanted = excess(wanted, sizes[i]);
  }
  if (wanted == 0 || !smallest_passed) return chosen;
  // It alone makes up for everything that came after it.
  std::erase_if(chosen, [&](std::size_t i) { return i > *smallest_passed; });
  chosen.push_back(*smallest_passed);
  return chosen;
}

Size expected_spill(ledger::Peers others, const ledger::Peer& me, Usage gpu, Size target) {
  // A round of eviction stops at the first processes that it asks.
  Size over = excess(gpu.used, target / 10 * 9);
  std::vector<ledger::Peer> all(others.begin(), others.end());
  all.push_back(me);
  for (const ledger::Peer& peer : ledger::eviction_order(all)) {
    if (peer.slot == me.slot) break;
    over = excess(over, peer.spillable);
  }
  Size owed = 0;
  for (const ledger::Peer& other : others) {
    if (other.priority >= me.priority && other.spilled > gpu.free()) owed = std::max(owed, other.spilled - gpu.free());
  }
  return std::max(over, owed != 0 ? owed + headroom(gpu.capacity) : 0);
}

Duration residency_for(Duration cost) { return std::clamp<Duration>(10 * cost, 100ms, admission::longest_residency); }

}  // namespace cugate::spill
