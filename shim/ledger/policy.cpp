#include "shim/ledger/policy.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace cugate::ledger {

std::vector<Peer> eviction_order(Peers peers) {
  std::vector<Peer> order(peers.begin(), peers.end());
  std::erase_if(order, [](const Peer& peer) { return !peer.responsive || peer.reach == board::Reach::nothing; });
  std::sort(order.begin(), order.end(), [](const Peer& a, const Peer& b) {
    return std::tie(a.priority, a.last_active, a.slot) < std::tie(b.priority, b.last_active, b.slot);
  });
  return order;
}

std::vector<Peer> donors(Peers others, const Peer& asker) {
  std::vector<Peer> order = eviction_order(others);
  const auto has_spare = [](const Peer& peer) { return unreserved(peer) != 0 || peer.reach == board::Reach::any; };
  std::erase_if(order, [&](const Peer& peer) { return !lends_to(peer, asker.priority) || !has_spare(peer); });
  return order;
}

bool could_free(Peers donors, Size shortfall) {
  if (std::ranges::count(donors, board::Reach::any, &Peer::reach) != 0) return true;
  return !donors.empty() && sum_of(donors, unreserved) >= shortfall;
}

std::vector<std::size_t> slots_of(Peers peers) {
  std::vector<std::size_t> slots;
  for (const Peer& peer : peers) slots.push_back(peer.slot);
  return slots;
}

Size claim(const Peer& peer, Size context) {
  const auto within = [](Size size, Size bound) { return bound != 0 ? std::min(size, bound) : size; };
  return within(within(peer.reserve + context, peer.limit), peer.quota);
}

Size unfilled(const Peer& peer) {
  return peer.reserve == 0 || peer.grant == board::Grant::queued ? 0 : excess(claim(peer, peer.context), peer.used);
}

void divide_shared_reserves(std::span<Peer> peers, std::size_t viewer) {
  std::map<std::uint64_t, Peer*> keepers;
  const auto shares = [](const Peer& peer) { return peer.reserve_owner != 0 && peer.grant != board::Grant::queued; };
  for (Peer& peer : peers) {
    if (!shares(peer)) continue;
    peer.has_allocated = true;  // it is running, even if its part comes to nothing
    if (Peer*& keeper = keepers[peer.reserve_owner]; keeper == nullptr || peer.slot == viewer) keeper = &peer;
  }
  for (Peer& peer : peers) {
    Peer* keeper = shares(peer) ? keepers[peer.reserve_owner] : &peer;
    if (keeper == &peer) continue;
    peer.reserve = std::min(excess(peer.used, peer.context), keeper->reserve);
    keeper->reserve -= peer.reserve;
  }
}

void cap_group_reserves(std::span<Peer> peers, std::size_t viewer) {
  for (const bool viewers_turn : {false, true}) {
    for (Peer& peer : peers) {
      if ((peer.slot == viewer) != viewers_turn || peer.group == 0 || peer.limit == 0 || unfilled(peer) == 0) continue;
      const Size taken = sum_of(
          peers, [&](const Peer& member) { return member.group == peer.group ? held(member) + member.spilled : 0; });
      if (taken <= peer.limit) continue;
      peer.reserve = excess(peer.used + excess(unfilled(peer), taken - peer.limit), peer.context);
      peer.has_allocated = true;  // it is running, even if its reserve comes to nothing
    }
  }
}

bool starts_after(const Peer& me, const Peer& other) {
  if (!other.responsive || !other.is_queued()) return false;
  if (me.waits_for_reserve() || (me.waits_under_queue() && other.queues)) return other.place() < me.place();
  if (me.has_allocated || me.reserve != 0) return false;
  return other.priority != me.priority ? other.priority > me.priority : other.waiting_since < me.joined_at;
}

Size usual_context(Peers others) {
  Size context = 0;
  for (const Peer& other : others) {
    if (other.context != 0 && (context == 0 || other.context < context)) context = other.context;
  }
  return context;
}

Usage shown(Usage gpu, Size limit, Size own) {
  const bool smaller = limit != 0 && limit < gpu.capacity;
  const Size capacity = !smaller ? gpu.capacity : limit < page ? limit : limit / page * page;
  const Size free = limit != 0 ? std::min(gpu.free(), excess(capacity, own)) : gpu.free();
  return {capacity - free, capacity};
}

Size chunk_size(Size capacity) { return std::clamp<Size>(std::bit_floor(capacity / 512), page, 64 * page); }

Duration next_backoff(Duration previous) { return 2 * std::clamp<Duration>(previous, 5s, 30min); }

Size page_slack(Size size) {
  if (size == 0) return 0;
  if (size > page / 2) return (page - size % page) % page;
  return page / (page / round_up(size, alignment)) - size;
}

}  // namespace cugate::ledger
