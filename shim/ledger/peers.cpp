#include "shim/ledger/peers.hpp"

#include <unistd.h>

#include "shim/board/unmanaged.hpp"
#include "shim/ledger/quota.hpp"

namespace cugate::ledger {
namespace {

Size size_of(const board::Shared<std::uint64_t>& field) { return std::min(field.load(), largest_size); }

// The members of a group have one `job`.
std::uint64_t process_key(const board::Tenancy& member) {
  return member.demand.job ^ (member.identity.pid_namespace << 32) ^ static_cast<std::uint32_t>(member.identity.pid);
}

}  // namespace

std::vector<Peer> read_peers(const board::Board& board) {
  const Time heard_since = base::now() - board::silence_limit(board.header().rules.max_wait);
  std::vector<Peer> peers;
  board.each_member([&](std::size_t slot, const board::Tenancy& member) {
    const board::Memory& memory = member.memory;
    const Size pending = size_of(memory.pending);  // before `used`: see read_group
    const Size reserve = size_of(memory.reserve);
    const std::uint64_t reserve_owner = reserve != 0 ? memory.reserve_owner.load() : 0;
    peers.push_back({.slot = slot,
                     .process = reserve_owner != 0 ? reserve_owner : process_key(member),
                     .priority = member.demand.priority,
                     .joined_at = member.identity.joined_at,
                     .last_active = member.totals.last_active,
                     .responsive = member.demand.heartbeat.load() >= heard_since,
                     .reach = memory.reach,
                     .used = size_of(memory.used),
                     .context = size_of(memory.kinds[static_cast<std::size_t>(board::MemoryKind::context)]),
                     .limit = size_of(memory.limit),
                     .reserve = reserve,
                     .grant = memory.grant,
                     .reserve_owner = reserve_owner,
                     .waiting_since = memory.wait.since,
                     .wanted = size_of(memory.wait.wanted),
                     .need = memory.wait.need,
                     .queues = memory.wait.queues != 0,
                     .resting = memory.wait.resting != 0,
                     .has_allocated = memory.has_allocated != 0,
                     .spilled = size_of(memory.spilled),
                     .spillable = size_of(memory.spillable),
                     .offered = size_of(memory.offered),
                     .lends_to_lower = memory.lends_to_lower != 0,
                     .resident_until = memory.resident_until,
                     .user = member.demand.user,
                     .quota = size_of(memory.quota),
                     .managed = size_of(memory.kinds[static_cast<std::size_t>(board::MemoryKind::managed)]),
                     .pending = pending,
                     .group = member.demand.group});
  });
  divide_shared_reserves(peers, board.locked_slot());
  cap_group_reserves(peers, board.locked_slot());
  return peers;
}

PeerSnapshot snapshot_peers(const board::Board& board, int priority) {
  PeerSnapshot snapshot{{.slot = board.locked_slot(), .priority = priority, .joined_at = Time::max()}};
  for (const Peer& peer : read_peers(board)) {
    if (peer.slot == board.locked_slot()) snapshot.me = peer;
    if (peer.slot != board.locked_slot()) snapshot.others.push_back(peer);
  }
  if (board.locked_slot() == board::slot_count) snapshot.me.user = geteuid();
  hide_waits_for_quotas(snapshot.others, snapshot.me);
  return snapshot;
}

Size unmanaged_memory(const board::Board& board, Size used) {
  return board::unmanaged_memory(used, read_peers(board), &Peer::used);
}

bool is_alone(const board::OwnSlot& own_slot) {
  const board::GpuMemory& gpu = own_slot.header().memory;
  return snapshot_peers(own_slot.board()).others.empty() &&
         !is_a_program(unmanaged_memory(own_slot.board(), gpu.used), gpu.capacity);
}

GroupUse read_group(const board::Board& board, std::uint64_t group) {
  GroupUse use;
  if (group == 0) return use;
  board.each_member([&](std::size_t slot, const board::Tenancy& member) {
    if (slot == board.locked_slot() || member.demand.group.load() != group) return;
    // In this order an allocation that commits meanwhile is seen twice, and never missed.
    use.pending += size_of(member.memory.pending);
    use.used += size_of(member.memory.used) + size_of(member.memory.spilled);
  });
  return use;
}

void announce_claims(const board::OwnSlot& own_slot) { own_slot.header().memory.claimed_until = base::now() + 2s; }

void renew_claims(const board::OwnSlot& own_slot) {
  bool any = false;
  own_slot.board().each_member([&](std::size_t, const board::Tenancy& member) { any |= member.memory.reserve != 0; });
  if (any) announce_claims(own_slot);
}

}  // namespace cugate::ledger
