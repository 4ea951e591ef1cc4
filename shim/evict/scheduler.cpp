#include "shim/evict/scheduler.hpp"

namespace cugate::evict {
namespace {

using board::Reason;

// What the program does not notice the loss of.
EvictorSet caches() { return only(config::Evictor::pools) | only(config::Evictor::frameworks); }

}  // namespace

void Scheduler::step(const SharedSettings& settings, std::optional<Usage> gpu) {
  const EvictorSet usable = list_.usable(settings->process);
  // By the list, and not by what is usable, which can change before the next step.
  const board::Reach own = settings->process.evictors().empty() ? board::Reach::nothing : board::Reach::own;
  gpu_.mine().reach = (usable & only(config::Evictor::command)).any() ? board::Reach::any : own;
  if (running_.load()) return;
  // Those for which no evictor may run are answered at once.
  for (std::size_t i = 0; i < board::Inbox::size; ++i) {
    const auto requests = board::PendingRequests::next(gpu_.slot().mine().inbox);
    if (!requests) break;
    if (answer(*requests, settings, usable)) return;
  }
  if (gpu) catch_up(settings, usable, *gpu);
  if (!running_.load()) evict_if_idle(settings, usable);
}

// Returns whether an eviction has started. Its end answers the requests, which the askers are polling.
bool Scheduler::answer(const board::PendingRequests& requests, const SharedSettings& settings, EvictorSet usable) {
  const Reason reason = requests.reason;
  Order order{.reason = board::reason_names[static_cast<std::size_t>(reason)],
              .wanted = requests.wanted,
              .everything = reason == Reason::manual || reason == Reason::newcomer,
              .allowed = usable,
              .urgent = reason == Reason::manual || reason == Reason::oom};
  if (reason == Reason::manual) order.by = gpu_.slot().mine().inbox.manual_asker.load();
  if (reason == Reason::newcomer) order.allowed = if_idle_for(idle_after, usable & caches());
  // The asker saw it idle, but it may have woken since.
  if (reason == Reason::oom && requests.priority < gpu_.slot().mine().demand.priority.load())
    order.allowed = if_idle_for(std::chrono::ceil<Duration>(settings->process.spill_after), usable);
  if (reason == Reason::threshold) {
    order.allowed = allowed_by_threshold(usable);
    owed_.set();
  }
  start(order, settings, [this, reason, order, requests](const EvictList::Result& result) {
    if (reason == Reason::threshold) note_threshold_eviction(order, result);
    requests.answer(result.freed);
  });
  return running_.load();
}

// A framework empties its cache on every GPU at once, so the process must be idle on all of them.
EvictorSet Scheduler::if_idle_for(Duration time, EvictorSet evictors) const {
  if (activity_.idle_for(gpu_.device.ordinal) < time) return {};
  return activity_.idle_for() < time ? evictors & ~only(config::Evictor::frameworks) : evictors;
}

// A process that is alone has nobody to give memory to. Its callbacks have asked to hear of the threshold.
EvictorSet Scheduler::allowed_by_threshold(EvictorSet usable) const {
  const EvictorSet callbacks = usable & only(config::Evictor::callbacks);
  if (base::now() < rest_until_ || ledger::is_alone(gpu_.slot())) return callbacks;
  return callbacks | if_idle_for(idle_after, usable);
}

void Scheduler::note_threshold_eviction(const Order& order, const EvictList::Result& result) {
  owed_ &= ~order.allowed;
  if ((result.freed_by & ~only(config::Evictor::callbacks)).none()) return;
  const Time now = base::now();
  rest_ = ledger::next_backoff(now - rest_until_ > 1h ? Duration::zero() : rest_);
  rest_until_ = now + rest_;
}

// The next round may be an hour away.
void Scheduler::catch_up(const SharedSettings& settings, EvictorSet usable, Usage gpu) {
  const board::Header& header = gpu_.slot().header();
  const bool round_missed = header.memory.backoff.load() != Duration::zero();
  if (!round_missed || gpu.used <= header.rules.threshold.load() || (owed_ & usable).none()) return;
  const Order order{"threshold", excess(gpu.used, header.rules.target), false, owed_ & allowed_by_threshold(usable)};
  start(order, settings, [this, order](const EvictList::Result& result) { note_threshold_eviction(order, result); });
}

void Scheduler::evict_if_idle(const SharedSettings& settings, EvictorSet usable) {
  const auto& idle_evict = settings->process.idle_evict;
  if (!idle_evict || usable.none() || activity_.idle_for(gpu_.device.ordinal) < *idle_evict) return;
  const std::uint64_t launches = gate_.trackers().counts().launches;
  if (launches == idle_launches_ && ledger_.allocated() <= idle_allocated_) return;
  idle_launches_ = launches;
  start({"idle", 0, true, if_idle_for(std::chrono::ceil<Duration>(*idle_evict), usable)}, settings,
        [this](const EvictList::Result&) { idle_allocated_ = ledger_.allocated(); });
}

void Scheduler::start(const Order& order, const SharedSettings& settings, const Done& done) {
  if (order.allowed.none()) return done({});
  const auto evict = [this, order, settings, done] {
    EvictList::Result result;
    try {
      result = list_.run(order, settings->process);
    } catch (const std::exception& error) {
      gpu_.warn(std::string("an eviction failed: ") + error.what());
    }
    done(result);
    running_ = false;
    gpu_.wake_memory_thread();
  };
  running_ = true;
  try {
    base::start_job(evict);
  } catch (const std::system_error& error) {
    gpu_.warn(std::string("an eviction could not start: ") + error.what());
    done({});
    running_ = false;
  }
}

}  // namespace cugate::evict
