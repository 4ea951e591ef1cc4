// Who gives memory back, and what is kept for whom: pure functions of plain values.
//
// Nothing here is counted or locked on the board. Claims derive from the living peers each time, so a
// process that dies or stops drops out by itself.
#pragma once

#include <span>
#include <tuple>
#include <vector>

#include "shim/board/layout.hpp"
#include "shim/ledger/units.hpp"

namespace cugate::ledger {

// One process on the board.
struct Peer {
  std::size_t slot = 0;
  std::uint64_t process = 0;  // the same on each of its GPUs, and for all that share a reserve
  int priority = 0;
  Time joined_at{}, last_active{};
  bool responsive = true;  // has a heartbeat
  board::Reach reach = board::Reach::own;
  Size used = 0, context = 0, limit = 0;
  Size reserve = 0;
  board::Grant grant = board::Grant::queued;
  std::uint64_t reserve_owner = 0;
  Time waiting_since{};  // these five are its board::Wait
  Size wanted = 0;
  board::Need need = board::Need::allocation;
  bool queues = false;
  bool resting = false;
  bool has_allocated = false;
  Size spilled = 0, spillable = 0, offered = 0;
  bool lends_to_lower = false;
  Time resident_until{};
  std::uint32_t user = 0;
  Size quota = 0, managed = 0, pending = 0;
  bool waits_for_quota = false;  // of another user. It does not count as waiting here, and keeps nothing
  std::uint64_t group = 0;

  bool waits() const { return waiting_since != Time{}; }
  bool waits_for_reserve() const { return waits() && need == board::Need::reserve; }
  bool waits_under_queue() const { return waits() && queues; }
  // Either of those. It waits for as long as it takes, and rests while it waits for others to finish.
  bool is_queued() const { return waits_for_reserve() || waits_under_queue(); }
  bool needs_memory_now() const { return waits() && !resting; }
  Size resident() const { return excess(used, managed); }  // managed pages keep nobody out
  bool spills() const { return spillable + spilled != 0; }
  // In the queue for memory: by priority, then arrival. One that does not wait yet is last of its priority.
  // A job under `queue` waits again and again as it grows, and keeps the place that it got when it started.
  auto place() const {
    return std::tuple(-std::int64_t{priority}, !waits() ? Time::max() : queues ? joined_at : waiting_since, slot);
  }
};
using Peers = std::span<const Peer>;

// Of a field, or of a function of a peer.
template <class Part>
Size sum_of(Peers peers, Part part) {
  Size sum = 0;
  for (const Peer& peer : peers) sum += std::invoke(part, peer);
  return sum;
}

// Those that can be asked to evict, lowest priority first and then longest idle.
std::vector<Peer> eviction_order(Peers peers);
// A higher priority lends only once it has been idle for its spill_after.
inline bool lends_to(const Peer& peer, int priority) { return peer.priority <= priority || peer.lends_to_lower; }
// Of those, the ones that `asker` may take memory from.
std::vector<Peer> donors(Peers others, const Peer& asker);
// Whether asking them could make up the shortfall.
bool could_free(Peers donors, Size shortfall);

// The peers' slots, in the same order.
std::vector<std::size_t> slots_of(Peers peers);

// What a reserve covers: allocations, and a context of this size on top, within any limit and quota.
Size claim(const Peer& peer, Size context);
// What it holds beyond that. What a peer frees within its reserve stays its own.
inline Size unreserved(const Peer& peer) { return excess(peer.used, claim(peer, peer.context)); }
// What a granted reserve still keeps for its owner.
Size unfilled(const Peer& peer);
// What it keeps from the others, in use or by its reserve.
inline Size held(const Peer& peer) { return peer.used + unfilled(peer); }
inline Size claimed(Peers others) { return sum_of(others, unfilled); }
// Divides each reserve that several processes share, so that the functions above count it once. Each has what it has
// allocated of it. The rest goes to the peer in the slot `viewer` if that is one of them, since any of them may use it.
void divide_shared_reserves(std::span<Peer> peers, std::size_t viewer);
// Cuts the reserves of a group to what its one limit lets it allocate, that of `viewer` last.
void cap_group_reserves(std::span<Peer> peers, std::size_t viewer);
// Whether `other` is queued, and `me` must leave it the free memory because it starts later or has a lower priority.
// A job that is running never must: the other waits for it to finish.
bool starts_after(const Peer& me, const Peer& other);

// Unmanaged bytes are a program without cugate once they are more than contexts could be.
inline bool is_a_program(Size unmanaged, Size capacity) { return unmanaged >= capacity / 10; }

// A context takes much the same in every process. 0 if no peer's has been measured.
Size usual_context(Peers others);

// The GPU that a process is shown. `limit` is 0 for none, and `own` is the use of its whole group.
// Like a real card, it is whole pages.
Usage shown(Usage gpu, Size limit, Size own);

// What spill moves at a time: large enough that the calls around a copy cost little beside it, and small enough to move
// no more than is needed.
Size chunk_size(Size capacity);
// Spilled on top of what a neighbour asks for. The driver takes memory of its own for code and local variables, and
// nothing can rescue that.
inline Size headroom(Size capacity) { return 2 * chunk_size(capacity); }

// The rest after an eviction that did not help, given the one before it (0 for none).
Duration next_backoff(Duration previous);

// What the driver loses beside a plain block: a large one takes whole pages, and small ones share a page.
Size page_slack(Size size);

}  // namespace cugate::ledger
