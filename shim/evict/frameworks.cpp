#include "shim/evict/frameworks.hpp"

#include <algorithm>
#include <thread>

#include "shim/driver/guards.hpp"
#include "shim/evict/evictor_thread.hpp"
#include "shim/evict/foreign.h"

namespace cugate::evict {
namespace {

using namespace std::chrono_literals;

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

// Of the errand that is emptying a cache on this thread.
thread_local Quiescence* this_threads_quiescence = nullptr;

// `go_ahead` is asked once the GIL is held.
std::string run_source(const std::string& source, std::function<bool()> go_ahead) {
  const auto ask = [](void* function) { return (*static_cast<std::function<bool()>*>(function))(); };
  python_job job{source.c_str(), ask, &go_ahead, ""};
  run_python(&job);
  return job.result;
}

// In this order, since a capture's graph is listed before the capture counts as ended.
bool graphs_may_use_caches(const ledger::Site& site) { return site.captures.any() || site.live_graphs.any_captured(); }

std::function<bool()> after(Duration time) {
  return [deadline = base::now() + time] { return base::now() >= deadline || evictor_threads_abandoned(); };
}

// Returns the script's result, which is empty if it did not run.
std::string empty_while_quiescent(const ledger::Site& site, const std::string& source, Duration patience) {
  // Without the GIL, so that the program can feed its kernels meanwhile.
  std::optional<Quiescence> quiescence(std::in_place, site.launch_hold, drain_hold, after(patience));
  if (!quiescence->holds()) return "";
  std::string result = run_source(source, [&] {
    // The launch that broke it may have had the GIL, which none can have now.
    if (!quiescence->holds()) quiescence.emplace(site.launch_hold, drain_hold_with_gil, after(drain_hold_with_gil));
    this_threads_quiescence = &*quiescence;
    return quiescence->holds() && !graphs_may_use_caches(site);
  });
  this_threads_quiescence = nullptr;
  return result;
}

void free_postponed_while_quiescent(const ledger::Site& site) {
  if (!site.blocks.any_postponed()) return;
  const driver::RelaxedCapture relaxed;
  Quiescence quiescence(site.launch_hold, drain_hold_with_gil, after(drain_hold));
  if (const contexts::Contexts::Pin pin = site.contexts.try_pin())
    site.blocks.free_postponed([&] { return quiescence.holds(); });
}

}  // namespace

bool empty_framework_caches(const ledger::Site& site, Warnings& warnings, Duration patience, Duration limit) {
  if (graphs_may_use_caches(site)) return false;
  const std::string found = run_source(find_caches, [] { return true; });
  const auto exit_waits = std::chrono::ceil<std::chrono::seconds>(2 * std::min<Duration>(limit, 1h));
  bool acted = false;
  for (const std::string name : {"PyTorch", "CuPy"}) {
    if (found.find(name) == std::string::npos) continue;
    const std::string terms = "name, patience = '" + name + "', " + std::to_string(exit_waits.count());
    const std::string result = empty_while_quiescent(site, terms + find_caches + empty_cache, patience);
    if (result.empty()) break;
    if (result != "done") warnings.add(result);
    acted = true;
  }
  free_postponed_while_quiescent(site);
  return acted;
}

// A process that is never still pays for an attempt less and less often.
void free_postponed_when_possible(const ledger::Site& site) {
  for (Duration rest = 10ms; site.blocks.any_postponed(); rest = std::min<Duration>(2 * rest, 10s)) {
    std::this_thread::sleep_for(rest);
    if (evictor_threads_abandoned()) return;
    free_postponed_while_quiescent(site);
  }
}

bool must_postpone_frees() { return this_threads_quiescence != nullptr && !this_threads_quiescence->holds(); }

}  // namespace cugate::evict
