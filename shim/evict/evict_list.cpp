#include "shim/evict/evict_list.hpp"

#include <thread>

#include "shim/base/thread.hpp"
#include "shim/evict/evictor_thread.hpp"
#include "shim/evict/foreign.h"
#include "shim/evict/frameworks.hpp"
#include "shim/evict/queue_drainer.hpp"
#include "shim/evict/registry.hpp"
#include "shim/ledger/counted.hpp"

namespace cugate::evict {
namespace {

using namespace std::chrono_literals;
using config::Evictor;

constexpr std::array<std::string_view, 5> evictor_names{"callbacks", "pools", "frameworks", "command", "spill"};

// An eviction raises this and then looks for captures, and a capture does the reverse, so one of them sees the other.
constinit std::atomic<int> evictions{0};

// Half, so that a waiting neighbour still has time for the evictors behind one that hangs.
Duration time_limit(const config::ProcessSettings& settings) {
  return std::max<Duration>(std::chrono::ceil<Duration>(settings.oom_wait / 2), 1s);
}

// Tells the readers of free memory that a rise may be this evictor's doing: see readings.hpp.
class Evicting {
 public:
  explicit Evicting(const ledger::Site& site) : site_(site) { site_.own_slot().mine().memory.evicting = 1; }
  Evicting(const Evicting&) = delete;
  ~Evicting() { site_.own_slot().mine().memory.evicting = 0; }

  void count(Size freed) const { site_.own_slot().header().memory.evicted += freed; }

 private:
  const ledger::Site& site_;
};

}  // namespace

void await_evictions() {
  if (evictions.load() == 0 || this_evictor_thread() != nullptr) return;
  const Time deadline = base::now() + 1s;
  while (evictions.load() != 0 && base::now() < deadline) std::this_thread::sleep_for(200us);
}

ledger::Counted delay_captures() { return ledger::Counted(evictions); }

Duration EvictList::idle_for() const {
  return spiller_ != nullptr ? std::min(site_.gate.idle_for(), spiller_->idle_for()) : site_.gate.idle_for();
}

EvictorSet EvictList::usable(const config::ProcessSettings& settings) const {
  EvictorSet listed, ready;
  for (const Evictor evictor : settings.evict) listed |= only(evictor);
  if (site_.context() == nullptr) return {};
  if (has_evictors()) ready |= only(Evictor::callbacks);
  if (pools_.any()) ready |= only(Evictor::pools);
  // Looking for Python takes the loader's lock, so it is left to run().
  if (!site_.live_graphs.any_captured()) ready |= only(Evictor::frameworks);
  if (!settings.evict_command.empty()) ready |= only(Evictor::command);
  if (spiller_ != nullptr && spiller_->has_work()) ready |= only(Evictor::spill);
  return listed & ready;
}

EvictList::Result EvictList::run(const Order& order, const config::ProcessSettings& settings) {
  Result result;
  const Time deadline = base::now() + time_limit(settings);
  for (const Evictor evictor : settings.evict) {
    if (!order.everything && result.freed >= order.wanted) break;
    if ((only(evictor) & order.allowed).none()) continue;
    if (evictor == Evictor::frameworks && !python_is_running()) continue;
    if (evictor == Evictor::spill && order.reason == "oom") spiller_->await_residency(deadline);
    std::optional<ledger::Counted> evicting(evictions);
    while (site_.captures.any()) {
      evicting.reset();
      if (base::now() >= deadline || closed_.load()) return result;
      std::this_thread::sleep_for(2ms);
      evicting.emplace(evictions);
    }
    if (closed_.load()) break;
    const Size wanted = order.everything ? std::max(ledger_.allocated(), page) : order.wanted - result.freed;
    const Size freed = run_one(evictor, order, wanted, settings);
    result.freed += freed;
    if (freed != 0) result.freed_by |= only(evictor);
  }
  return result;
}

Size EvictList::run_one(Evictor evictor, const Order& order, Size wanted, const config::ProcessSettings& settings) {
  const QueueDrainer drainer(site_.gate, site_.launch_hold);
  const Evicting evicting(site_);
  const std::optional<Usage> before = probe_.poll();
  if (!before) return 0;
  probe_.refresh_pools();
  const Size allocated = ledger_.allocated();
  const auto freed_so_far = [&] {
    probe_.refresh_pools();
    return excess(allocated, ledger_.allocated());
  };
  const Time began = base::now();
  const Eviction eviction{site_, warnings_, order.reason, *before, wanted, time_limit(settings), freed_so_far};
  if (!dispatch(evictor, eviction, order.urgent, settings)) return 0;

  Size freed = freed_so_far();
  // The GPU's figure also moves with the neighbours, so it counts only where another program may have done the freeing.
  const Usage after = probe_.poll().value_or(*before);
  if (evictor == Evictor::command && freed == 0) freed = excess(before->used, after.used);
  evicting.count(freed);
  site_.log.write("evict", site_.record()
                               .text("reason", order.reason)
                               .text("evictor", evictor_names.at(static_cast<std::size_t>(evictor)))
                               .number("wanted", wanted)
                               .number("freed", freed)
                               .time("duration_us", base::now() - began));
  return freed;
}

bool EvictList::dispatch(Evictor evictor, const Eviction& eviction, bool urgent,
                         const config::ProcessSettings& settings) {
  switch (evictor) {
    case Evictor::callbacks:
      return run_callbacks(eviction);
    case Evictor::pools:
      return run_guarded(eviction, "pools", pools_busy_, [this] { return trim_pools(site_, pools_); });
    case Evictor::frameworks:
      // A framework that waits in an allocation holds its allocator's lock, and empties its own cache if that fails.
      return !queue_.waiting() && empty_caches(eviction, urgent);
    case Evictor::command:
      return run_command(eviction, settings.evict_command);
    case Evictor::spill:
      return spiller_->spill(eviction);
    default:
      return false;
  }
}

bool EvictList::empty_caches(const Eviction& eviction, bool urgent) {
  // Half, so that the caches have the other half.
  const Duration patience = urgent ? eviction.limit / 2 : Duration::zero();
  return run_guarded(eviction, "frameworks", frameworks_busy_, [this, patience, limit = eviction.limit] {
    const bool acted = empty_framework_caches(site_, warnings_, patience, limit);
    if (site_.blocks.any_postponed() && !freeing_postponed_.exchange(true)) {
      base::start_thread("cugate-free", [this] {
        do {
          free_postponed_when_possible(site_);
          freeing_postponed_ = false;
        } while (!evictor_threads_abandoned() && site_.blocks.any_postponed() && !freeing_postponed_.exchange(true));
      });
    }
    return acted;
  });
}

}  // namespace cugate::evict
