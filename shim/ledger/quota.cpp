#include "shim/ledger/quota.hpp"

#include <algorithm>

namespace cugate::ledger {
namespace {

bool waits_for_quota(Peers peers, const Peer& waiter) {
  Size needed = waiter.wanted + waiter.resident();
  for (const Peer& peer : peers) {
    if (peer.user != waiter.user || peer.slot == waiter.slot) continue;
    const bool is_ahead =
        peer.resting ? starts_after(waiter, peer) : peer.responsive && peer.waits() && peer.place() < waiter.place();
    needed += peer.resident() + std::max(unfilled(peer), is_ahead ? peer.wanted : 0);
  }
  return needed > waiter.quota;
}

}  // namespace

Size quota_of(const config::Settings& settings, Size capacity) {
  return std::min(settings.user.memory_quota.value_or(config::Amount{}).of({capacity}).count, capacity);
}

std::vector<Peer> same_user(Peers others, const Peer& me) {
  std::vector<Peer> own(others.begin(), others.end());
  std::erase_if(own, [&](const Peer& peer) { return peer.user != me.user; });
  return own;
}

Size resident_of_user(Peers others, const Peer& me) {
  Size sum = me.resident();
  for (const Peer& peer : others) sum += peer.user == me.user ? peer.resident() : 0;
  return sum;
}

Size quota_used(Peers others, const Peer& me) {
  Size sum = resident_of_user(others, me);
  for (const Peer& peer : others) sum += peer.user == me.user ? unfilled(peer) : 0;
  return sum;
}

void hide_waits_for_quotas(std::vector<Peer>& others, const Peer& me) {
  std::vector<Peer*> hidden;
  for (Peer& peer : others) {
    if (peer.user != me.user && peer.quota != 0 && peer.waits() && waits_for_quota(others, peer))
      hidden.push_back(&peer);
  }
  for (Peer* peer : hidden) std::tie(peer->waiting_since, peer->waits_for_quota) = std::pair(Time{}, true);
}

}  // namespace cugate::ledger
