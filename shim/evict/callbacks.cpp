#include "shim/evict/callbacks.hpp"
#include "shim/base/guards.hpp"
#include "shim/evict/foreign.h"
#include "shim/ledger/evictor_thread.hpp"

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

std::string name_of(int id) { return "eviction callback " + std::to_string(id); }

void call(int id, Callback callback, const cugate_pressure& pressure, ledger::OwnGpu& gpu) {
  wake_unwinder();
  try {
    call_evictor(callback.function, &pressure, callback.user);
  } catch (const std::exception& error) {
    gpu.warn_once(name_of(id) + " threw an exception: " + error.what());
  } catch (...) {
    gpu.warn_once(name_of(id) + " threw an exception");
  }
  const ledger::EvictorThread& thread = *ledger::this_evictor_thread;
  if (thread.allocated) gpu.warn_once(name_of(id) + " allocated GPU memory; such an allocation is never rescued");
  if (thread.removed == id) gpu.warn_once(name_of(id) + " removed itself, and will not be called again");
}

}  // namespace

bool CallbackEvictor::evict(const Eviction& eviction) {
  const auto may_go_on = [&] {
    return !runner_.is_closed() && !captures_.any() && contexts_.try_pin() &&
           contexts_.first_on(gpu_.device.ordinal) != nullptr;
  };
  bool any = false;
  for (const int id : evictor_ids()) {
    const Size freed = eviction.freed();
    if (any && (freed >= eviction.wanted || !may_go_on())) break;
    const std::optional<Callback> callback = begin_call(id, gpu_.device.ordinal, base::now() + eviction.limit);
    if (!callback) continue;
    any = true;
    const cugate_pressure pressure{sizeof pressure, gpu_.device.ordinal, excess(eviction.gpu.used, freed),
                                   eviction.gpu.capacity, excess(eviction.wanted, freed)};
    // The call also ends if the body never runs.
    auto call_ends = std::make_shared<base::OnExit>([id, pressure] { end_call(id, pressure.device); });
    runner_.run(name_of(id), eviction, [this, id, callback, pressure, call_ends = std::move(call_ends)] {
      call(id, *callback, pressure, gpu_);
      return true;
    });
  }
  return any;
}

}  // namespace cugate::evict
