#include "shim/evict/evict_list.hpp"
#include "shim/base/guards.hpp"

namespace cugate::evict {

namespace {

constexpr std::array<std::string_view, 5> evictor_names{"callbacks", "pools", "frameworks", "command", "spill"};

// Half, so that a waiting neighbour still has time for the evictors behind one that hangs.
Duration time_limit(const config::ProcessSettings& settings) {
  return std::max<Duration>(std::chrono::ceil<Duration>(settings.oom_wait / 2), 1s);
}

bool spill_follows(config::Evictor kind, EvictorSet allowed, const config::ProcessSettings& settings) {
  const std::vector<config::Evictor> all = settings.evictors();
  return (allowed & only(config::Evictor::spill)).any() &&
         std::ranges::find(all, kind) < std::ranges::find(all, config::Evictor::spill);
}

}  // namespace

EvictorSet EvictList::usable(const config::ProcessSettings& settings) const {
  EvictorSet ready;
  for (const config::Evictor kind : settings.evictors()) {
    if (find(kind) != nullptr && find(kind)->has_work(settings)) ready |= only(kind);
  }
  return probe_.has_context() ? ready : EvictorSet();
}

Duration EvictList::refresh() {
  Duration soonest = base::forever;
  for (Evictor* evictor : evictors_) {
    if (evictor != nullptr) soonest = std::min(soonest, evictor->refresh());
  }
  return soonest;
}

EvictList::Result EvictList::run(const Order& order, const config::ProcessSettings& settings) {
  Result result;
  const Time deadline = base::now() + time_limit(settings);
  for (const config::Evictor kind : settings.evictors()) {
    if (!order.everything && result.freed >= order.wanted) break;
    if ((only(kind) & order.allowed).none() || !find(kind)->prepare(order.reason, deadline)) continue;
    base::CallBarrier::Pass no_new_captures;
    const auto no_capture_is_open = [&] {
      no_new_captures = capture_hold_.delay_captures();
      if (captures_.any()) no_new_captures.reset();
      return no_new_captures || runner_.is_closed();
    };
    if (!base::wait_until(deadline, no_capture_is_open) || runner_.is_closed()) break;
    const Size wanted = order.everything ? std::max(ledger_.allocated(), page) : order.wanted - result.freed;
    const Size freed = run_one(kind, order, wanted, settings);
    result.freed += freed;
    if (freed != 0) result.freed_by |= only(kind);
  }
  return result;
}

Size EvictList::run_one(config::Evictor kind, const Order& order, Size wanted,
                        const config::ProcessSettings& settings) {
  // Tells the readers of free memory that a rise may be this evictor's doing: see readings.hpp.
  const base::OnExit done([this, outer = gpu_.mine().evicting.exchange(1)] { gpu_.mine().evicting = outer; });
  const std::optional<Usage> before = probe_.poll();
  if (!before) return 0;
  probe_.refresh_pools();
  const Size allocated = ledger_.allocated();
  const auto freed_so_far = [&] {
    probe_.refresh_pools();
    return excess(allocated, ledger_.allocated());
  };
  const Time began = base::now();
  std::optional<Size> spilled_ahead;
  const auto spill_ahead = [&] {
    constexpr auto spill = config::Evictor::spill;
    if (spilled_ahead || !spill_follows(kind, order.allowed, settings) || freed_so_far() >= wanted) return;
    // This may wait, and a capture is held off only for a while.
    if (!find(spill)->prepare(order.reason, began + time_limit(settings))) return;
    const Size missing = excess(wanted, freed_so_far());
    if (missing != 0 && !captures_.any() && !runner_.is_closed())
      spilled_ahead = run_one(spill, order, missing, settings);
  };
  const bool acted = find(kind)->evict(
      {settings, order.reason, order.urgent, *before, wanted, time_limit(settings), freed_so_far, spill_ahead});
  const Size spilled = spilled_ahead.value_or(0);
  if (!acted) return spilled;

  Size freed = excess(freed_so_far(), spilled);
  // The GPU's figure also moves with the neighbours, so it counts only where another program may have done the freeing.
  const Usage after = probe_.poll().value_or(*before);
  if (kind == config::Evictor::command && freed == 0) freed = excess(before->used, after.used);
  gpu_.slot().header().memory.evicted += freed;
  gpu_.write("evict", gpu_.record()
                          .text("reason", order.reason)
                          .text("by", order.by)
                          .text("evictor", evictor_names.at(static_cast<std::size_t>(kind)))
                          .number("wanted", wanted)
                          .number("freed", freed)
                          .time("duration_us", base::now() - began));
  return freed + spilled;
}

}  // namespace cugate::evict
