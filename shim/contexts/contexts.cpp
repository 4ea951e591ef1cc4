#include "shim/contexts/contexts.hpp"

#include <tuple>

#include "shim/driver/guards.hpp"

namespace cugate::contexts {

using driver::cuda;

namespace {

// Raised under the mutex by each change to a known context, in any Contexts, since a forked child makes a new one.
// Whoever has learned of a change has synchronised with its maker, so relaxed reads see it.
constinit std::atomic<std::uint64_t> revision{1};

// This thread's last answer, which saves the lock while nothing changes.
struct LastFound {
  std::uint64_t revision = 0;
  Context context;
};
constinit thread_local LastFound last_found;

}  // namespace

void Contexts::add(const Context& context) {
  const std::lock_guard lock(mutex_);
  ++revision;
  for (Context& known : known_) {
    if (known.handle != context.handle) continue;
    known.primary |= context.primary;
    return;
  }
  known_.push_back(context);
}

void Contexts::remove(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  ++revision;
  std::erase_if(known_, [&](const Context& known) { return known.handle == handle; });
}

std::optional<Context> Contexts::find(CUcontext handle) {
  if (handle == nullptr) return std::nullopt;
  if (last_found.context.handle == handle && last_found.revision == revision.load(std::memory_order_relaxed)) {
    return last_found.context;
  }
  {
    const std::lock_guard lock(mutex_);
    for (const Context& known : known_) {
      if (known.handle != handle) continue;
      last_found = {revision.load(std::memory_order_relaxed), known};
      return known;
    }
  }
  Context context{.handle = handle};
  const driver::CurrentContext current(handle);
  if (!current || cuda().cuCtxGetDevice(&context.device) != CUDA_SUCCESS) return std::nullopt;
  add(context);
  return context;
}

std::optional<Context> Contexts::current() { return of_stream(nullptr); }

std::optional<Context> Contexts::of_stream(CUstream stream) {
  CUcontext handle = nullptr;
  const CUresult result =
      is_default_stream(stream) ? cuda().cuCtxGetCurrent(&handle) : cuda().cuStreamGetCtx(stream, &handle);
  return result == CUDA_SUCCESS ? find(handle) : std::nullopt;
}

std::vector<Context> Contexts::on_device(CUdevice device) const {
  const std::lock_guard lock(mutex_);
  std::vector<Context> found;
  for (const Context& known : known_) {
    if (known.device == device) found.insert(known.primary ? found.begin() : found.end(), known);
  }
  return found;
}

CUcontext Contexts::first_on(CUdevice device) const {
  const std::lock_guard lock(mutex_);
  CUcontext first = nullptr;
  for (const Context& known : known_) {
    if (known.device == device && (known.primary || first == nullptr)) first = known.handle;
  }
  return first;
}

base::CallBarrier::Closure Contexts::exclude_pins() {
  base::CallBarrier::Closure closure = pins_.closed();
  std::ignore = pins_.wait_until_empty(base::forever);
  return closure;
}

void Contexts::close() {
  pins_.close();
  // A pin that is still out after this is stuck in the driver, and exit must not hang with it.
  std::ignore = pins_.wait_until_empty(base::now() + std::chrono::milliseconds(200));
}

}  // namespace cugate::contexts
