#include "shim/evict/frameworks.hpp"

#include "shim/driver/guards.hpp"
#include "shim/ledger/evictor_thread.hpp"

namespace cugate::evict {
namespace {

// How long a launch is held while the kernels before it end. Less where the whole interpreter waits too.
constexpr Duration drain_hold = 1s, drain_hold_with_gil = 100ms;

// It touches only what the program has imported and initialised itself.
constexpr const char* find_caches = R"(
import _thread, atexit, sys

threading, torch, cupy = map(sys.modules.get, ("threading", "torch", "cupy"))
exiting = threading and not any(not thread.daemon and thread.is_alive() for thread in threading.enumerate())
caches = {}
if not exiting and getattr(getattr(torch, "cuda", None), "is_initialized", bool)():
    caches["PyTorch"] = torch.cuda.empty_cache
if not exiting and hasattr(cupy, "get_default_memory_pool"):
    caches["CuPy"] = cupy.get_default_memory_pool().free_all_blocks
result = " ".join(caches)
)";

// It follows that, with `name` set, and `patience` in seconds.
constexpr const char* empty_cache = R"(
result = ""
if name in caches:
    # The frameworks let go of the GIL in C++ frames, which abort if Python finalises meanwhile. So exit waits.
    working = _thread.allocate_lock()
    working.acquire()
    hold_exit = lambda acquire=working.acquire: acquire(timeout=patience)
    atexit.register(hold_exit)
    try:
        caches[name]()
        result = "done"
    except Exception as error:
        result = "%s could not empty its cache: %r" % (name, error)
    finally:
        atexit.unregister(hold_exit)
        working.release()
)";

// `go_ahead` is asked once the GIL is held.
std::string run_source(const std::string& source, std::function<bool()> go_ahead) {
  const auto ask = [](void* function) { return (*static_cast<std::function<bool()>*>(function))(); };
  python_job job{source.c_str(), ask, &go_ahead, ""};
  run_python(&job);
  return job.result;
}

}  // namespace

std::function<bool()> FrameworkEvictor::after(Duration time) const {
  return [this, deadline = base::now() + time] { return base::now() >= deadline || runner_.is_closed(); };
}

// Returns the script's result, which is empty if it did not run.
std::string FrameworkEvictor::empty_while_quiescent(const std::string& source, Duration patience) {
  // Without the GIL, so that the program can feed its kernels meanwhile.
  std::optional<Quiescence> quiescence(std::in_place, launch_hold_, drain_hold, after(patience));
  if (!quiescence->holds()) return "";
  std::string result = run_source(source, [&] {
    // The launch that broke it may have had the GIL, which none can have now.
    if (!quiescence->holds()) quiescence.emplace(launch_hold_, drain_hold_with_gil, after(drain_hold_with_gil));
    ledger::this_evictor_thread->may_free = [&quiescence] { return quiescence->holds(); };
    return quiescence->holds() && !graphs_may_use_caches();
  });
  ledger::this_evictor_thread->may_free = nullptr;
  return result;
}

void FrameworkEvictor::free_postponed_while_quiescent() {
  if (!table_.any_postponed()) return;
  const driver::RelaxedCapture relaxed;
  Quiescence quiescence(launch_hold_, drain_hold_with_gil, after(drain_hold));
  if (const auto pin = contexts_.try_pin()) table_.free_postponed([&] { return quiescence.holds(); });
}

// It waits `patience` at most for kernels to end, and exit waits twice `limit` for it.
bool FrameworkEvictor::empty_caches(Duration patience, Duration limit) {
  if (graphs_may_use_caches()) return false;
  const std::string found = run_source(find_caches, [] { return true; });
  const auto exit_waits = std::chrono::ceil<std::chrono::seconds>(2 * std::min<Duration>(limit, 1h));
  bool acted = false;
  for (const std::string name : {"PyTorch", "CuPy"}) {
    if (found.find(name) == std::string::npos) continue;
    const std::string terms = "name, patience = '" + name + "', " + std::to_string(exit_waits.count());
    const std::string result = empty_while_quiescent(terms + find_caches + empty_cache, patience);
    if (result.empty()) break;
    if (result != "done") gpu_.warn_once(result);
    acted = true;
  }
  free_postponed_while_quiescent();
  return acted;
}

// A process that is never still pays for an attempt less and less often.
void FrameworkEvictor::free_postponed_when_possible() {
  do {
    for (Duration rest = 10ms; table_.any_postponed(); rest = std::min<Duration>(2 * rest, 10s)) {
      base::sleep(rest);
      if (runner_.is_closed()) return;
      free_postponed_while_quiescent();
    }
    freeing_postponed_ = false;
  } while (table_.any_postponed() && !freeing_postponed_.exchange(true));
}

bool FrameworkEvictor::evict(const Eviction& eviction) {
  // A framework that waits in an allocation holds its allocator's lock, and empties its own cache if that fails.
  if (queue_.waiting()) return false;
  // Half, so that the caches have the other half.
  const Duration patience = eviction.urgent ? eviction.limit / 2 : Duration::zero();
  return runner_.run("the frameworks evictor", eviction, [this, patience, limit = eviction.limit] {
    const bool acted = empty_caches(patience, limit);
    if (table_.any_postponed() && !freeing_postponed_.exchange(true))
      base::start_job([this] { free_postponed_when_possible(); });
    return acted;
  });
}

}  // namespace cugate::evict
