#include "shim/ledger/policy.hpp"

#include <algorithm>
#include <tuple>

namespace cugate::ledger {
namespace {

using namespace std::chrono_literals;

bool starves_ahead(const Peer& other, const Peer& me) {
  const auto place = [](const Peer& peer) {
    return std::tuple(-std::int64_t{peer.priority}, peer.starved() ? peer.starved_at : Time::max(), peer.slot);
  };
  return other.responsive && other.starved() && place(other) < place(me);
}

Size claim(const Peer& peer, Size context) {
  return peer.limit != 0 ? std::min(peer.reserve + context, peer.limit) : peer.reserve + context;
}

}  // namespace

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
  std::erase_if(order, [&](const Peer& peer) {
    // What a peer frees within its reserve stays its own.
    const bool has_spare = peer.used > claim(peer, peer.context) || peer.reach == board::Reach::any;
    return peer.priority > asker.priority || !has_spare;
  });
  return order;
}

bool could_free(Peers donors, Size shortfall) {
  Size most = 0;
  for (const Peer& donor : donors) {
    if (donor.reach == board::Reach::any) return true;
    most += excess(donor.used, claim(donor, donor.context));
  }
  return !donors.empty() && most >= shortfall;
}

bool is_beyond_reach(Peers others, Size size, Usage gpu) {
  return size > gpu.free() && !could_free(eviction_order(others), size - gpu.free());
}

bool is_first_starved(Peers others, const Peer& me) {
  return std::none_of(others.begin(), others.end(), [&](const Peer& other) { return starves_ahead(other, me); });
}

Size unfilled(const Peer& peer) {
  return peer.reserve == 0 || peer.queued() ? 0 : excess(claim(peer, peer.context), peer.used);
}

Size claimed(Peers others) {
  Size sum = 0;
  for (const Peer& other : others) sum += unfilled(other);
  return sum;
}

Size kept_from(Peers others, const Peer& me, Size size) {
  if (size <= unfilled(me)) return 0;
  Size sum = 0;
  for (const Peer& other : others) sum += std::max(unfilled(other), starves_ahead(other, me) ? other.wanted : 0);
  return sum;
}

bool is_first_queued(Peers others, const Peer& me) {
  return std::none_of(others.begin(), others.end(), [&](const Peer& other) {
    const bool earlier = other.queued() && std::tie(other.queued_at, other.slot) < std::tie(me.queued_at, me.slot);
    return other.responsive && (earlier || other.arriving);
  });
}

Size usual_context(Peers others) {
  Size context = 0;
  for (const Peer& other : others) {
    if (other.context != 0 && (context == 0 || other.context < context)) context = other.context;
  }
  return context;
}

Size reserve_shortfall(Peers others, const Peer& me, Usage gpu) {
  // An unused GPU still has a few pages taken.
  const Size most = excess(gpu.capacity, 16 * page);
  const Size need = excess(std::min(claim(me, usual_context(others)), most), me.used);
  return excess(need + claimed(others), gpu.free());
}

Usage shown(Usage gpu, Size limit, Size own) {
  const bool smaller = limit != 0 && limit < gpu.capacity;
  const Size capacity = !smaller ? gpu.capacity : limit < page ? limit : limit / page * page;
  const Size free = limit != 0 ? std::min(gpu.free(), excess(capacity, own)) : gpu.free();
  return {capacity - free, capacity};
}

Duration next_backoff(Duration previous) { return 2 * std::clamp<Duration>(previous, 5s, 30min); }

Size page_slack(Size size) {
  constexpr Size alignment = 512;
  if (size == 0) return 0;
  if (size > page / 2) return (page - size % page) % page;
  return page / (page / ((size + alignment - 1) / alignment * alignment)) - size;
}

}  // namespace cugate::ledger
