// Reads the board's slots into the plain values that the memory policy works on. Any thread may call these.
//
// They take no lock, so a snapshot may mix moments. Every size is cut to `largest_size`, whatever the board holds.
#pragma once

#include "shim/board/member.hpp"
#include "shim/ledger/policy.hpp"

namespace cugate::ledger {

struct PeerSnapshot {
  Peer me;
  std::vector<Peer> others;
};

std::vector<Peer> read_peers(const board::Board& board);
// `me` is the board's own slot. A process that has none yet stands there as a newcomer of this priority.
PeerSnapshot snapshot_peers(const board::Board& board, int priority = 0);

// The part of `used` that no member accounts for.
Size unmanaged_memory(const board::Board& board, Size used);
// Whether nobody could want this process's memory: no other member, and no sizeable program without cugate.
bool is_alone(const board::OwnSlot& own_slot);

struct GroupUse {
  Size used = 0, pending = 0;
};
// Of the group's members other than the board's own slot. `group` is a hash, or 0 for none.
GroupUse read_group(const board::Board& board, std::uint64_t group);

// Whether any slot may have a reserve, or wait for memory. Cheap enough for every allocation.
inline bool may_have_claims(const board::OwnSlot& own_slot) {
  return base::now() < own_slot.header().memory.claimed_until.load();
}
// Makes that true for the next few ticks.
void announce_claims(const board::OwnSlot& own_slot);
// The same if any slot has a reserve, since its owner may be stopped.
void renew_claims(const board::OwnSlot& own_slot);

}  // namespace cugate::ledger
