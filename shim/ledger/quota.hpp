// What counts against a user's memory_quota: pure functions of plain values.
//
// A quota is a card of that size on which only the user's own processes are. It holds what they have on the GPU and
// what their reserves keep. Spilled and managed memory do not count, since neither keeps anybody out.
#pragma once

#include "shim/ledger/policy.hpp"

namespace cugate::ledger {

// In bytes, or 0 for none.
Size quota_of(const config::Settings& settings, Size capacity);

// Those of the user of `me`.
std::vector<Peer> same_user(Peers others, const Peer& me);

// What the user's processes have on the GPU, `me` among them, without reserves.
Size resident_of_user(Peers others, const Peer& me);
// The same with what is kept for the user's other processes.
Size quota_used(Peers others, const Peer& me);

// One who waits for room under a quota must hold up no other user. So for `me`, such peers no longer wait.
void hide_waits_for_quotas(std::vector<Peer>& others, const Peer& me);

}  // namespace cugate::ledger
