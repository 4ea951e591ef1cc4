#include "shim/memory/spill/gpu_spill.hpp"

#include <thread>

#include "shim/base/futex.hpp"
#include "shim/base/thread.hpp"

namespace cugate::memory::spill {
namespace {

using namespace std::chrono_literals;

// Processes that take turns need the same pages again and again.
constexpr Duration pages_kept = 10s;

}  // namespace

GpuSpill::GpuSpill(Common& common, Manager& manager)
    : store_(common, manager.parts()),
      supply_(manager, store_, restorer_, residency_),
      arenas_(store_, supply_, manager.pools()) {
  store_.pages().set_limit(store_.parts().settings()->process.spill_limit);
}

void GpuSpill::start() {
  base::start_thread("cugate-spill", [this] { keep_house(); });
  base::start_thread("cugate-resident", [this] { residency_.watch(); });
}

Duration GpuSpill::idle_for() {
  const Turnstile& turnstile = store_.traffic().turnstile();
  const std::uint64_t serial = turnstile.serial();
  if (serial_seen_.exchange(serial) != serial || !turnstile.is_empty()) used_at_ = base::now();
  return std::max(base::now() - used_at_.load(), Duration::zero());
}

Size GpuSpill::amount_for(const Eviction& eviction) const {
  if (eviction.reason == "manual" || eviction.reason == "idle") return largest_size;
  const Size extra = eviction.reason == "oom" ? headroom(store_.site().device.capacity) : 0;
  return std::min(excess(eviction.wanted + extra, eviction.freed()), store_.spillable());
}

bool GpuSpill::spill(const Eviction& eviction) {
  const Time began = base::now();
  store_.pages().set_limit(store_.parts().settings()->process.spill_limit);
  if (store_.pages().room() < page) {
    store_.warn("nothing more can be spilled: spill_limit is reached, or the host has no memory to spare");
    return false;
  }
  plain_.reap(store_.site().gate.rules().max_wait);
  Effort effort;
  try {
    Move move(store_, link_, effort, eviction.limit);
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
    if (effort.bytes != 0) {
      restorer_.reset();
      residency_.lose(store_.traffic().turnstile().was_knocked_at() || store_.parts().rescue.waiting());
      high_water_ = std::max(high_water_, store_.spilled());
      spilled_at_ = high_water_at_ = base::now();
    }
  } catch (const Refusal& refusal) {
    effort.failure = refusal;
  }
  if (effort.failure) store_.complain("a spill stopped, and the rest stays on the GPU", *effort.failure);
  if (effort.bytes == 0 && !effort.failure) return true;
  log::Fields fields = store_.site().record().text("reason", eviction.reason);
  effort.add_to(fields);
  fields.time("duration_us", base::now() - began).number("prepared", effort.prepared);
  store_.site().log.write("spill", fields.number("spilled", store_.spilled()));
  return true;
}

void GpuSpill::trim() {
  plain_.reap(store_.site().gate.rules().max_wait);
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(store_.traffic().mutex());
  arenas_.trim_all();
}

void GpuSpill::forget_context(CUcontext context) {
  plain_.forget_context(context);
  arenas_.forget_context(context);
  if (link_.context == context) link_ = {};
}

void GpuSpill::keep_house() {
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
      const bool idle = std::min(idle_for(), store_.site().gate.idle_for()) >= idle_after;
      store_.site().own_slot().mine().memory.offered = idle ? store_.spillable() : 0;
      try {
        more = tidy(first);
      } catch (const Refusal& refusal) {
        store_.complain("host memory could not be made ready", refusal);
        more = false;
      }
    }
  }
}

// One short step, so that the program and a move never wait long for it. Returns whether there is more to do.
bool GpuSpill::tidy(bool first) {
  const contexts::Contexts::Pin pin = store_.site().contexts.try_pin();
  std::unique_lock lock(store_.traffic().mutex(), std::try_to_lock);
  if (!pin || !lock || store_.traffic().turnstile().is_closed()) return false;
  std::optional<driver::CurrentContext> current;
  if (CUcontext context = store_.site().context()) current.emplace(context);
  if (first) arenas_.trim_idle();
  // No hooked call needs this before it passes the turnstile, but whatever else has the addresses does.
  const bool unwanted = base::now() - spilled_at_.load() >= idle_after && !store_.parts().rescue.waiting();
  if (!store_.is_settled() && unwanted) {
    store_.settle_one();
    lock.unlock();
    base::sleep(100us);
    return true;
  }
  // Making a page holds a lock in the kernel's driver that every process's move needs.
  const Company company = read_company(store_.site().own_slot());
  if (std::any_of(company.others.begin(), company.others.end(), std::mem_fn(&Peer::starved))) return false;
  std::vector<Size> sizes;
  if (const Size wanted = pages_wanted(company); wanted != 0) {
    for (const Chunk* chunk : store_.choose_to_spill(wanted)) sizes.push_back(chunk->size());
  }
  lock.unlock();
  return store_.pages().approach(sizes);
}

Size GpuSpill::pages_wanted(const Company& company) {
  const board::OwnSlot& own_slot = store_.site().own_slot();
  const auto& [me, others] = company;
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

}  // namespace cugate::memory::spill
