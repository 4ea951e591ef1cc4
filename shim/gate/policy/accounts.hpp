// The policy's bookkeeping for one slot: totals, and the credit behind max_share. Pure.
#pragma once

#include "shim/gate/policy/policy.hpp"

namespace cugate::gate {

// Adds the time since the last decision to each turn, clears the turns of slots that changed hands, and returns that
// time.
Duration settle_accounts(const Snapshot& snapshot, Time now, Decision& decision);

bool out_of_credit(const Member& member, const board::Turn& turn);

// The bucket behind a max_share of `share` thousandths, in microseconds.
std::int32_t full_credit(std::uint32_t share);
std::int32_t next_credit(std::int64_t credit, std::uint32_t share, Duration elapsed, bool ran);
bool is_spent(std::int32_t credit, std::uint32_t share, bool throttled);
// How long until is_spent() changes by the clock alone, or Duration::max().
Duration until_credit_changes(std::int32_t credit, std::uint32_t share, Status status);

}  // namespace cugate::gate
