#include "shim/spill/gpu_spill.hpp"

#include <thread>

#include "shim/base/futex.hpp"
#include "shim/base/thread.hpp"

namespace cugate::spill {
namespace {

using namespace std::chrono_literals;

// Processes that take turns need the same pages again and again.
constexpr Duration pages_kept = 10s;

}  // namespace

GpuSpill::GpuSpill(Common& common, allocate::Allocator& allocator)
    : store_(common, allocator.parts()),
      spillable_(allocator, store_, restorer_, residency_),
      arenas_(store_, spillable_, allocator.pools()) {
  store_.pages().set_limit(store_.parts().settings()->process.spill_limit);
}

void GpuSpill::start() {
  base::start_thread("cugate-spill", [this] { maintain(); });
  base::start_thread("cugate-resident", [this] { residency_.watch(); });
}

Duration GpuSpill::idle_for() {
  const CallBarrier& barrier = store_.device_access().barrier();
  const std::uint64_t serial = barrier.serial();
  if (serial_seen_.exchange(serial) != serial || !barrier.is_empty()) used_at_ = base::now();
  return std::max(base::now() - used_at_.load(), Duration::zero());
}

Size GpuSpill::amount_for(const evict::Eviction& eviction) const {
  if (eviction.reason == "manual" || eviction.reason == "idle") return largest_size;
  const Size extra = eviction.reason == "oom" ? headroom(store_.site().device.capacity) : 0;
  return std::min(excess(eviction.wanted + extra, eviction.freed()), store_.spillable());
}

bool GpuSpill::spill(const evict::Eviction& eviction) {
  const Time began = base::now();
  store_.pages().set_limit(store_.parts().settings()->process.spill_limit);
  if (store_.pages().room() < page) {
    store_.warn("nothing more can be spilled: spill_limit is reached, or the host has no memory to spare");
    return false;
  }
  plain_.reap(store_.site().gate.rules().max_wait);
  MoveStats stats;
  try {
    Move move(store_, copy_stream_, stats, eviction.limit);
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
      residency_.lose(store_.device_access().barrier().held_a_call() || store_.parts().queue.waiting());
      high_water_ = std::max(high_water_, store_.spilled());
      spilled_at_ = high_water_at_ = base::now();
    }
  } catch (const Failure& failure) {
    stats.failure = failure;
  }
  if (stats.failure) store_.warn("a spill stopped, and the rest stays on the GPU", *stats.failure);
  if (stats.bytes == 0 && !stats.failure) return true;
  log::Fields fields = store_.site().record().text("reason", eviction.reason);
  stats.add_to(fields);
  fields.time("duration_us", base::now() - began).number("prepared", stats.prepared);
  store_.site().log.write("spill", fields.number("spilled", store_.spilled()));
  return true;
}

void GpuSpill::trim() {
  plain_.reap(store_.site().gate.rules().max_wait);
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(store_.device_access().mutex());
  arenas_.trim_all();
}

void GpuSpill::forget_context(CUcontext context) {
  plain_.forget_context(context);
  arenas_.forget_context(context);
  if (copy_stream_.context == context) copy_stream_ = {};
}

void GpuSpill::maintain() {
  const driver::RelaxedCapture relaxed;
  for (Time due{};; base::sleep(250ms)) {
    plain_.reap(250ms);
    for (bool more = true, first = true; more; first = false) {
      const Time now = base::now();
      if (store_.movable() + store_.pages().prepared() != 0 && now >= due) {
        store_.pages().set_limit(store_.parts().settings()->process.spill_limit);
        due = now + 1s;
      }
      store_.publish();
      const bool idle = std::min(idle_for(), store_.site().gate.idle_for()) >= evict::idle_after;
      store_.site().own_slot().mine().memory.offered = idle ? store_.spillable() : 0;
      try {
        more = tidy(first);
      } catch (const Failure& failure) {
        store_.warn("host memory could not be made ready", failure);
        more = false;
      }
    }
  }
}

// One short step, so that the program and a move never wait long for it. Returns whether there is more to do.
bool GpuSpill::tidy(bool first) {
  const contexts::Contexts::Pin pin = store_.site().contexts.try_pin();
  std::unique_lock lock(store_.device_access().mutex(), std::try_to_lock);
  if (!pin || !lock || store_.device_access().barrier().is_closed()) return false;
  std::optional<driver::CurrentContext> current;
  if (CUcontext context = store_.site().context()) current.emplace(context);
  if (first) arenas_.trim_idle();
  // No hooked call needs this before it passes the barrier, but whatever else has the addresses does.
  const bool unwanted = base::now() - spilled_at_.load() >= evict::idle_after && !store_.parts().queue.waiting();
  if (!store_.is_settled() && unwanted) {
    store_.settle_one();
    lock.unlock();
    base::sleep(100us);
    return true;
  }
  // Making a page holds a lock in the kernel's driver that every process's move needs.
  const ledger::PeerSnapshot snapshot = ledger::snapshot_peers(store_.site().own_slot());
  if (std::any_of(snapshot.others.begin(), snapshot.others.end(), std::mem_fn(&ledger::Peer::needs_memory_now)))
    return false;
  std::vector<Size> sizes;
  if (const Size wanted = pages_wanted(snapshot); wanted != 0) {
    for (const Chunk* chunk : store_.choose_to_spill(wanted)) sizes.push_back(chunk->size());
  }
  lock.unlock();
  return store_.pages().approach(sizes);
}

Size GpuSpill::pages_wanted(const ledger::PeerSnapshot& snapshot) {
  const board::OwnSlot& own_slot = store_.site().own_slot();
  const auto& [me, others] = snapshot;
  const Usage gpu{own_slot.header().memory.used, store_.site().device.capacity};
  // Nobody will ask a process that is alone.
  if (others.empty() && excess(gpu.used, me.used) < gpu.capacity / 10) return high_water_ = 0;
  const Size expected = store_.spilled() + expected_spill(others, me, gpu, own_slot.header().rules.target);
  const Time now = base::now();
  if (expected >= high_water_ || now - high_water_at_ > pages_kept) {
    high_water_ = expected;
    high_water_at_ = now;
  }
  return std::min(high_water_ - store_.spilled(), store_.spillable());
}

}  // namespace cugate::spill
