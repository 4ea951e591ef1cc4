#include "shim/admission/under_quota.hpp"

#include <algorithm>

#include "shim/ledger/quota.hpp"

namespace cugate::admission {
namespace {

// A waiter's allocation is pending too, but its place in the queue speaks for it.
Size under_way(Peers own) {
  Size sum = 0;
  for (const Peer& peer : own) sum += peer.waits() ? 0 : peer.pending;
  return sum;
}

}  // namespace

bool fits_quota(Peers others, const Peer& me, Size size) {
  if (me.quota == 0 || size == 0) return true;
  const std::vector<Peer> own = ledger::same_user(others, me);
  const Size with_other_threads = me.waits() ? size : std::max(size, me.pending);
  return ledger::resident_of_user(own, me) + under_way(own) + kept_from(own, me, size) + with_other_threads <= me.quota;
}

std::optional<QuotaVerdict> judge_quota(Peers others, const Peer& me, const Verdict& real, Time now) {
  if (me.quota == 0) return std::nullopt;
  QuotaVerdict result{.others = ledger::same_user(others, me)};
  result.card = {ledger::resident_of_user(others, me), me.quota};
  Verdict& verdict = result.verdict = judge(result.others, me, result.card, now);
  const Size pending = under_way(result.others);
  if (verdict.shortfall == 0 && me.wanted + pending <= verdict.available) return std::nullopt;
  if (verdict.shortfall == 0) {
    // It depends on how a neighbour's allocation ends, which takes a moment.
    verdict.shortfall = me.wanted + pending - verdict.available;
    verdict.step = Step::queue;
  }
  verdict.available = std::min(excess(verdict.available, pending), real.available);
  return result;
}

}  // namespace cugate::admission
