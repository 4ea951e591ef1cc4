// The memory queue under a memory_quota: pure functions of plain values.
//
// A waiter who is over the quota is judged as on a full card of that size, by the rules of order.hpp, among the user's
// own processes alone. So only their memory gives way. Once it fits there, it is judged on the real card like anybody
// else.
#pragma once

#include <optional>

#include "shim/admission/order.hpp"

namespace cugate::admission {

// Whether `me` may take `size` more without waiting. Its slot shows the allocation as pending by now, so of two that
// race, at least one sees the other.
bool fits_quota(Peers others, const Peer& me, Size size);

struct QuotaVerdict {
  std::vector<Peer> others;  // the user's own
  Usage card;                // the quota
  Verdict verdict;
};

// For the waiter `me`, whose verdict on the real card is `real`. Nothing if the quota is not in its way.
std::optional<QuotaVerdict> judge_quota(Peers others, const Peer& me, const Verdict& real, Time now);

}  // namespace cugate::admission
