// Who gives memory back, who gets it, and who waits: pure functions of plain values.
//
// Nothing here is counted or locked on the board. Queues and claims derive from the living peers each time, so a
// process that dies or stops drops out by itself.
#pragma once

#include <span>
#include <vector>

#include "shim/board/layout.hpp"
#include "shim/ledger/units.hpp"

namespace cugate::ledger {

// One process on the board.
struct Peer {
  std::size_t slot = 0;
  int priority = 0;
  Time last_active{};
  bool responsive = true;  // has a heartbeat
  board::Reach reach = board::Reach::own;
  Size used = 0, context = 0, limit = 0;
  Size reserve = 0;
  Time queued_at{};
  bool arriving = false;
  Size wanted = 0;
  Time starved_at{};
  Size spilled = 0, spillable = 0;
  Time resident_until{};

  bool queued() const { return queued_at != Time{}; }
  bool starved() const { return starved_at != Time{}; }
};
using Peers = std::span<const Peer>;

// Those that can be asked to evict, lowest priority first and then longest idle.
std::vector<Peer> eviction_order(Peers peers);
// Of those, the ones that `asker` may take memory from.
std::vector<Peer> donors(Peers others, const Peer& asker);
// Whether asking them could make up the shortfall.
bool could_free(Peers donors, Size shortfall);

// Whether `size` would not fit even if all the others gave up all that they can, for whoever asked.
bool is_beyond_reach(Peers others, Size size, Usage gpu);

// Failed allocations wait by priority, then arrival. One that has not failed yet is last of its priority.
bool is_first_starved(Peers others, const Peer& me);
// What a reserve still keeps for its owner. It covers allocations: the context comes on top, within any limit.
Size unfilled(const Peer& peer);
Size claimed(Peers others);
// The free memory that `me` must leave alone when it allocates `size`: claims, and what those ahead of it wait for.
Size kept_from(Peers others, const Peer& me, Size size);

// A context takes much the same in every process. 0 if no peer's has been measured.
Size usual_context(Peers others);
// Reserves are granted in order of arrival, one context at a time.
bool is_first_queued(Peers others, const Peer& me);
// How much more must be free before the reserve of `me` can be granted.
Size reserve_shortfall(Peers others, const Peer& me, Usage gpu);

// The GPU that a process is shown. `limit` is 0 for none, and `own` is the use of its whole group.
// Like a real card, it is whole pages.
Usage shown(Usage gpu, Size limit, Size own);

// The rest after an eviction that did not help, given the one before it (0 for none).
Duration next_backoff(Duration previous);

// What the driver loses beside a plain block: a large one takes whole pages, and small ones share a page.
Size page_slack(Size size);

}  // namespace cugate::ledger
