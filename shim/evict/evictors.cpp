#include "shim/evict/evictors.hpp"

#include "shim/evict/evictor_thread.hpp"
#include "shim/evict/foreign.h"
#include "shim/evict/registry.hpp"

namespace cugate::evict {
namespace {

// The program's exceptions come from its own unwinder, and the handlers of the one inside this library abort unless
// that has thrown once itself.
void wake_unwinder() {
  try {
    throw std::exception();
  } catch (const std::exception&) {
  }
}

bool may_go_on(const ledger::Site& site) {
  return !evictor_threads_abandoned() && !site.captures.any() && site.contexts.try_pin() && site.context() != nullptr;
}

std::string name_of(int id) { return "eviction callback " + std::to_string(id); }

void call(int id, Callback callback, const cugate_pressure& pressure, Warnings& warnings) {
  wake_unwinder();
  try {
    call_evictor(callback.function, &pressure, callback.user);
  } catch (const std::exception& error) {
    warnings.add(name_of(id) + " threw an exception: " + error.what());
  } catch (...) {
    warnings.add(name_of(id) + " threw an exception");
  }
  end_call(id, pressure.device);
  const EvictorThread& thread = *this_evictor_thread();
  if (thread.allocated) warnings.add(name_of(id) + " allocated GPU memory; such an allocation is never rescued");
  if (thread.removed == id) warnings.add(name_of(id) + " removed itself, and will not be called again");
}

}  // namespace

bool run_callbacks(const Eviction& eviction) {
  const int device = eviction.site.device.ordinal;
  bool any = false;
  for (const int id : evictor_ids()) {
    const Size freed = eviction.freed();
    if (any && (freed >= eviction.wanted || !may_go_on(eviction.site))) break;
    const std::optional<Callback> callback = begin_call(id, device, base::now() + eviction.limit);
    if (!callback) continue;
    any = true;
    const cugate_pressure pressure{sizeof pressure, device, excess(eviction.gpu.used, freed), eviction.gpu.capacity,
                                   excess(eviction.wanted, freed)};
    const auto body = [id, callback, pressure, &warnings = eviction.warnings] {
      call(id, *callback, pressure, warnings);
    };
    if (!run_on_evictor_thread(eviction.site, eviction.limit, body, [&] { end_call(id, device); })) {
      eviction.warnings.add(name_of(id) + eviction.overran() + "; it is left out until it does");
    }
  }
  return any;
}

bool run_guarded(const Eviction& eviction, const std::string& name, std::atomic<bool>& busy,
                 std::function<bool()> body) {
  if (busy.exchange(true)) return false;
  const auto acted = std::make_shared<std::atomic<bool>>(true);
  const auto thread = [&busy, acted, body = std::move(body)] {
    *acted = body();
    busy = false;
  };
  const bool returned = run_on_evictor_thread(eviction.site, eviction.limit, thread, [&] { busy = false; });
  if (!returned)
    eviction.warnings.add("the " + name + " evictor" + eviction.overran() + "; it is left out until it does");
  return acted->load();
}

bool trim_pools(const ledger::Site& site, ledger::Pools& pools) {
  const contexts::Contexts::Pin pin = site.contexts.try_pin();
  if (!pin) return false;
  pools.trim();
  // The driver may keep what was freed since the last synchronisation, which must not wait for a kernel.
  if (!pools.any_spare() || site.gate.trackers().any_unfinished()) return true;
  Quiescence quiescence(site.launch_hold, std::chrono::milliseconds(100), [] { return true; });
  if (quiescence.holds() && !site.captures.any()) {
    driver::cuda().cuCtxSynchronize();
    pools.trim();
  }
  return true;
}

}  // namespace cugate::evict
