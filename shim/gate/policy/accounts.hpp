// The policy's bookkeeping for one slot: totals, and the credit behind max_share. Pure.
#pragma once

#include "shim/gate/policy/policy.hpp"

namespace cugate::gate {

// Adds the time since the last decision to each turn, clears the turns of slots that changed hands, and returns that
// time.
Duration settle_accounts(const Snapshot& snapshot, Time now, Decision& decision);

bool out_of_credit(const Member& member, const board::Turn& turn);

// How long until out_of_credit() changes by the clock alone, or Duration::max().
Duration until_credit_changes(const Member& member, const board::Turn& turn);

}  // namespace cugate::gate
