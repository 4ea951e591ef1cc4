#include "shim/evict/registry.hpp"

#include <dlfcn.h>

#include <climits>
#include <utility>

#include <array>
#include <mutex>
#include "shim/base/fork_handler.hpp"
#include "shim/base/wait.hpp"
#include "shim/evict/foreign.h"
#include "shim/ledger/evictor_thread.hpp"
#include "shim/ledger/units.hpp"

namespace cugate::evict {
namespace {

struct Entry {
  int id = 0;  // 0: unused
  Callback callback{};
  bool under_python = false;
  bool removed = false;       // and kept until its calls return
  std::uint64_t calling = 0;  // a bit for each device
  Time deadline{};
};

// Constant-initialised and never destroyed: constructors and destructors anywhere may call the API.
constinit std::mutex mutex;
constinit std::array<Entry, 256> entries;
constinit int last_id = 0;
constinit std::atomic<int> registered{0};

Entry* find(int id) {
  auto* found = std::ranges::find(entries, id, &Entry::id);
  return found != entries.end() ? found : nullptr;
}

std::uint64_t bit(int device) { return std::uint64_t{1} << (device % 64); }

// The child has none of the threads that were in a call.
void after_fork_in_child() {
  for (Entry& entry : entries) {
    entry.calling = 0;
    if (entry.removed) entry = {};
  }
  mutex.unlock();
}

constinit base::ForkHandler around_fork{[] { mutex.lock(); }, [] { mutex.unlock(); }, after_fork_in_child};

// Returns whether a call is still to be waited for.
bool withdraw(int id) {
  const std::lock_guard lock(mutex);
  Entry* entry = find(id);
  if (entry == nullptr) return false;
  if (!std::exchange(entry->removed, true)) --registered;
  if (entry->calling == 0) *entry = {};
  return entry->calling != 0 && base::now() < entry->deadline;
}

}  // namespace

int add_evictor(cugate_evictor evictor, void* user) noexcept {
  if (evictor == nullptr) return CUGATE_ERROR_INVALID;
  around_fork.install();
  const bool under_python = python_is_running();
  const std::lock_guard lock(mutex);
  Entry* unused = find(0);
  if (unused == nullptr || last_id == INT_MAX) return CUGATE_ERROR_TOO_MANY;
  *unused = {++last_id, {evictor, user}, under_python};
  ++registered;
  return last_id;
}

void remove_evictor(int id) noexcept {
  if (id <= 0) return;
  ledger::EvictorThread* thread = ledger::this_evictor_thread;
  if (thread != nullptr) thread->removed = id;
  base::wait([&] { return !withdraw(id) || thread != nullptr; });
}

std::vector<int> evictor_ids() {
  std::vector<int> ids;
  const std::lock_guard lock(mutex);
  for (const Entry& entry : entries) {
    if (entry.id != 0 && !entry.removed) ids.push_back(entry.id);
  }
  std::sort(ids.begin(), ids.end());
  return ids;
}

bool has_evictors() { return registered.load() != 0; }

std::optional<Callback> begin_call(int id, int device, Time deadline) {
  const bool python_runs = python_is_running();
  const std::lock_guard lock(mutex);
  Entry* entry = find(id);
  if (entry == nullptr || entry->removed || (entry->calling & bit(device)) != 0) return std::nullopt;
  // A Python that is exiting frees the functions that it handed out.
  if (entry->under_python && !python_runs) return std::nullopt;
  entry->calling |= bit(device);
  entry->deadline = deadline;
  return entry->callback;
}

void end_call(int id, int device) {
  const std::lock_guard lock(mutex);
  Entry* entry = find(id);
  if (entry == nullptr) return;
  entry->calling &= ~bit(device);
  if (entry->removed && entry->calling == 0) *entry = {};
}

void load_plugins(const std::vector<std::string>& paths, log::Log& log) {
  for (const std::string& path : paths) {
    if (dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) continue;
    const char* why = dlerror();
    log.warn("the plug-in " + path + " did not load (" + (why != nullptr ? why : "") + "); check evict_plugins");
  }
}

}  // namespace cugate::evict
