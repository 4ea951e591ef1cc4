#include "shim/evict/callbacks.hpp"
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

void call(int id, Callback callback, const cugate_pressure& pressure, ledger::GpuLog& log) {
  wake_unwinder();
  try {
    call_evictor(callback.function, &pressure, callback.user);
  } catch (const std::exception& error) {
    log.warn_once(name_of(id) + " threw an exception: " + error.what());
  } catch (...) {
    log.warn_once(name_of(id) + " threw an exception");
  }
  end_call(id, pressure.device);
  const ledger::EvictorThread& thread = *ledger::this_evictor_thread;
  if (thread.allocated) log.warn_once(name_of(id) + " allocated GPU memory; such an allocation is never rescued");
  if (thread.removed == id) log.warn_once(name_of(id) + " removed itself, and will not be called again");
}

}  // namespace

bool CallbackEvictor::may_go_on() const {
  return !runner_.is_closed() && !captures_.any() && contexts_.try_pin() && contexts_.first_on(device_) != nullptr;
}

bool CallbackEvictor::evict(const Eviction& eviction) {
  bool any = false;
  for (const int id : evictor_ids()) {
    const Size freed = eviction.freed();
    if (any && (freed >= eviction.wanted || !may_go_on())) break;
    const std::optional<Callback> callback = begin_call(id, device_, base::now() + eviction.limit);
    if (!callback) continue;
    any = true;
    const cugate_pressure pressure{sizeof pressure, device_, excess(eviction.gpu.used, freed), eviction.gpu.capacity,
                                   excess(eviction.wanted, freed)};
    const auto body = [this, id, callback, pressure] {
      call(id, *callback, pressure, log_);
      return true;
    };
    runner_.run(name_of(id), eviction.limit, body, [&] { end_call(id, device_); });
  }
  return any;
}

}  // namespace cugate::evict
