#include "shim/spill/spill_evictor.hpp"

#include "shim/base/thread.hpp"
#include "shim/spill/unseen_users.hpp"

namespace cugate::spill {
namespace {

// Processes that take turns need the same pages again and again.
constexpr Duration pages_kept = 10s;

}  // namespace

void SpillEvictor::start() {
  store_.pages().read_limits();
  base::start_thread("cugate-spill", [this] { maintain(); });
}

bool SpillEvictor::prepare(std::string_view reason, Time deadline) {
  // One that waits for memory looks idle, but needs all that it has.
  if (reason == "threshold" && queue_.waiting()) return false;
  if (reason == "oom") residency_.await_end(deadline);
  pin_if_used_unseen();
  return store_.movable() != 0;
}

Size SpillEvictor::amount_for(const evict::Eviction& eviction) const {
  if (eviction.reason == "manual" || eviction.reason == "idle") return largest_size;
  const Size extra = eviction.reason == "oom" ? headroom(gpu_.device.capacity) : 0;
  return std::min(excess(eviction.wanted + extra, eviction.freed()), store_.spillable());
}

bool SpillEvictor::evict(const evict::Eviction& eviction) {
  const Time began = base::now();
  store_.pages().read_limits();
  if (store_.pages().room() < page) {
    gpu_.warn_once("nothing more can be spilled: spill_limit is reached, or the host has no memory to spare");
    return false;
  }
  MoveStats stats;
  try {
    Move move(mover_, stats, eviction.limit);
    plain_.release_freed();
    arenas_.trim_all();
    Size wanted = amount_for(eviction);
    // Where the host has no room for one chunk, it may have for smaller ones.
    for (Size too_large = largest_size; wanted != 0 && move.can_go_on();) {
      const Size before = too_large;
      for (Chunk* chunk : store_.choose_to_spill(wanted, too_large)) {
        if (!move.can_go_on()) break;
        if (chunk->size() >= too_large) continue;
        if (move.spill(*chunk)) {
          wanted = excess(wanted, chunk->size());
        } else {
          too_large = chunk->size();
        }
      }
      move.finish();
      if (too_large == before) break;
    }
    if (stats.bytes != 0) {
      restorer_.reset();
      residency_.lose(access_.barrier().has_held_a_call() || queue_.waiting());
      high_water_ = std::max(high_water_, store_.spilled());
      spilled_at_ = high_water_at_ = base::now();
    }
  } catch (const Failure& failure) {
    stats.failure = failure;
  }
  if (stats.failure) report(gpu_, "a spill stopped, and the rest stays on the GPU", *stats.failure);
  if (stats.bytes == 0 && !stats.failure) return true;
  log::Fields fields = stats.record(gpu_.record().text("reason", eviction.reason));
  fields.time("duration_us", base::now() - began).number("prepared", stats.prepared);
  gpu_.write("spill", fields.number("spilled", store_.spilled()));
  return true;
}

void SpillEvictor::trim() {
  plain_.reap(mover_.gate.rules().max_wait);
  const DeviceAccess::Lock lock(access_);
  arenas_.trim_all();
}

// For good. Such a device may have the pages themselves by now, and would go on using them after a move.
void SpillEvictor::pin_if_used_unseen() {
  const std::string user = store_.movable() != 0 ? find_unseen_user() : "";
  if (user.empty()) return;
  gpu_.tell_once("this process uses " + user +
                 ", which cugate cannot hold during a move, so its memory is not spilled");
  const std::lock_guard lock(access_.mutex());
  store_.pin_all();
}

void SpillEvictor::publish_offer() {
  const Duration idle = activity_.idle_for(gpu_.device.ordinal);
  // The search costs a call for each descriptor, so it is made once for each idle spell.
  const bool is_idle = idle >= idle_after;
  if (!std::exchange(was_idle_, is_idle) && is_idle) pin_if_used_unseen();
  const Size offer = is_idle ? store_.spillable() : 0;
  gpu_.mine().offered = offer;
  gpu_.mine().lends_to_lower = offer != 0 && idle >= gpu_.settings()->process.spill_after ? 1 : 0;
}

void SpillEvictor::maintain() {
  const driver::RelaxedCapture relaxed;
  for (Time due{};; base::sleep(250ms)) {
    plain_.reap(250ms);
    for (bool more = true, first = true; more; first = false) {
      const Time now = base::now();
      if (store_.movable() + store_.pages().prepared() != 0 && now >= due) {
        store_.pages().read_limits();
        due = now + 1s;
      }
      store_.publish();
      publish_offer();
      more = false;
      reported(gpu_, "host memory could not be made ready", [&] { more = tidy(first); });
    }
  }
}

// One short step, so that the program and a move never wait long for it. Returns whether there is more to do.
bool SpillEvictor::tidy(bool first) {
  const contexts::Contexts::Pin pin = mover_.contexts.try_pin();
  std::unique_lock lock(access_.mutex(), std::try_to_lock);
  if (!pin || !lock || access_.barrier().is_closed()) return false;
  std::optional<driver::CurrentContext> current;
  if (CUcontext context = mover_.contexts.first_on(gpu_.device.ordinal)) current.emplace(context);
  if (first) arenas_.trim_idle();
  // No hooked call needs this before it passes the barrier, but whatever else has the addresses does.
  const bool unwanted = base::now() - spilled_at_.load() >= idle_after && !queue_.waiting();
  if (!store_.is_settled() && unwanted) {
    store_.settle_one();
    lock.unlock();
    base::sleep(100us);
    return true;
  }
  // Making a page holds a lock in the kernel's driver that every process's move needs.
  const ledger::PeerSnapshot snapshot = gpu_.peers();
  if (std::ranges::any_of(snapshot.others, &ledger::Peer::needs_memory_now)) return false;
  std::vector<Size> sizes;
  if (const Size wanted = pages_wanted(snapshot); wanted != 0) {
    for (const Chunk* chunk : store_.choose_to_spill(wanted)) sizes.push_back(chunk->size());
  }
  lock.unlock();
  return store_.pages().approach(sizes);
}

Size SpillEvictor::pages_wanted(const ledger::PeerSnapshot& snapshot) {
  const board::OwnSlot& own_slot = gpu_.slot();
  const Usage gpu{own_slot.header().memory.used, gpu_.device.capacity};
  // Nobody will ask a process that is alone.
  if (ledger::is_alone(own_slot)) return high_water_ = 0;
  const Size expected =
      store_.spilled() + expected_spill(snapshot.others, snapshot.me, gpu, own_slot.header().rules.target);
  const Time now = base::now();
  if (expected >= high_water_ || now - high_water_at_ > pages_kept) {
    high_water_ = expected;
    high_water_at_ = now;
  }
  return std::min(high_water_ - store_.spilled(), store_.spillable());
}

}  // namespace cugate::spill
