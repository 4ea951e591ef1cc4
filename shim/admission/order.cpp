#include "shim/admission/order.hpp"

#include <algorithm>

namespace cugate::admission {
namespace {

bool goes_before(const Peer& other, const Peer& me) {
  if (!other.responsive || !other.waits()) return false;
  if (other.resting) return ledger::starts_after(me, other);
  // A running job that has passed a resting reserve must not lose to it what was freed meanwhile.
  const bool has_passed = me.waits_for_reserve() && me.resting && !ledger::starts_after(other, me);
  return other.place() < me.place() || (has_passed && other.need != Need::reserve && other.priority == me.priority);
}

// A resting reserve asks nobody, so a failed allocation behind it may. Reserves are granted one context at a time.
bool is_first(Peers others, const Peer& me) {
  return std::none_of(others.begin(), others.end(), [&](const Peer& other) {
    if (me.need != Need::reserve) return !other.resting && goes_before(other, me);
    return goes_before(other, me) || (other.responsive && other.grant == board::Grant::arriving);
  });
}

Step step_of_allocation(Peers others, const Peer& me, Usage gpu, const Verdict& verdict) {
  if (verdict.first) return ledger::could_free(verdict.donors, verdict.shortfall) ? Step::ask : Step::give_up;
  // Those ahead may ask processes that this one may not, and leave something over.
  const Size missing = excess(me.wanted, gpu.free());
  return missing == 0 || ledger::could_free(ledger::eviction_order(others), missing) ? Step::queue : Step::give_up;
}

// A restore takes whatever it can get, but waits out the residency of an equal.
Step step_of_restore(const Peer& me, Time now, Verdict& verdict) {
  if (!verdict.first) return Step::queue;
  const auto is_resident = [&](const Peer& peer) {
    return peer.priority == me.priority && peer.resident_until > now &&
           peer.resident_until <= now + 2 * longest_residency;
  };
  const bool any_resident = std::erase_if(verdict.donors, is_resident) != 0;
  return any_resident && spillable_by(verdict.donors) < verdict.shortfall ? Step::rest : Step::ask;
}

Step step_of_reserve(Time now, Verdict& verdict) {
  if (!verdict.first) return Step::rest;
  if (verdict.shortfall == 0) return Step::queue;
  // A reserve can wait, so it disturbs only idle processes.
  std::erase_if(verdict.donors, [&](const Peer& peer) { return peer.last_active > now - idle_after; });
  return ledger::could_free(verdict.donors, verdict.shortfall) ? Step::ask : Step::rest;
}

}  // namespace

Verdict judge(Peers others, const Peer& me, Usage gpu, Time now) {
  const Size kept = kept_from(others, me, me.wanted);
  Verdict verdict{.kept = kept,
                  .available = excess(gpu.free(), kept),
                  .shortfall = excess(me.wanted + kept, gpu.free()),
                  .first = is_first(others, me),
                  .donors = ledger::donors(others, me)};
  verdict.step = me.need == Need::allocation ? step_of_allocation(others, me, gpu, verdict)
                 : me.need == Need::restore  ? step_of_restore(me, now, verdict)
                                             : step_of_reserve(now, verdict);
  return verdict;
}

Size kept_from(Peers others, const Peer& me, Size size) {
  // What is within its own reserve has been kept for it.
  if (!me.waits_for_reserve() && size <= ledger::unfilled(me)) return 0;
  Size sum = 0;
  for (const Peer& other : others) sum += std::max(ledger::unfilled(other), goes_before(other, me) ? other.wanted : 0);
  return sum;
}

Size reserve_need(Peers others, const Peer& me, Size capacity) {
  // An unused GPU still has a few pages taken.
  const Size most = excess(capacity, 16 * page);
  return excess(std::min(ledger::claim(me, ledger::usual_context(others)), most), me.used);
}

}  // namespace cugate::admission
