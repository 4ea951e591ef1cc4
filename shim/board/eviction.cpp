#include "shim/board/eviction.hpp"

#include <utility>

#include "shim/base/wait.hpp"

namespace cugate::board {
namespace {

constexpr Duration slow_answer = std::chrono::milliseconds(200);

// Empties the entry, unless it holds another request by now.
void remove_request(Inbox::Entry& entry, Request request) { entry.request.compare_exchange_strong(request, {}); }

}  // namespace

void EvictionRequest::ask_next(std::uint64_t wanted) {
  Slot& slot = board_->layout().slots[slots_[asked_.size()]];
  const Request request{.present = 1,
                        .reason = static_cast<std::uint8_t>(reason_),
                        .asker = board_->locked_slot(),
                        .priority = priority_,
                        .wanted = std::min(wanted, Request::most_wanted)};
  poll(asked_.emplace_back(
      Asked{&slot, slot.occupant.load(), request, base::now(), slot.tenancy.memory.spilled.load()}));
}

EvictionRequest::State EvictionRequest::poll(Asked& asked) const {
  if (asked.freed) return State::answered;
  Tenancy& peer = asked.slot->tenancy;
  const std::uint32_t occupant = asked.slot->occupant.load();
  if ((occupant | 1) != (asked.occupant | 1)) return State::ended;
  if (asked.entry != nullptr && asked.entry->request.load() != asked.request) {
    asked.freed = asked.entry->freed.load();
    return State::answered;
  }
  if ((occupant & 1) == 0) return State::ended;
  // Entries are used in rotation, so that an answer stays readable for as long as possible.
  for (std::size_t tries = 0; asked.entry == nullptr && tries < Inbox::size; ++tries) {
    Inbox::Entry& entry = peer.inbox.entries[peer.inbox.asked++ % Inbox::size];
    if (Request empty{}; entry.request.compare_exchange_strong(empty, asked.request)) asked.entry = &entry;
    peer.wakeups.memory.wake();
  }
  const bool silent = peer.demand.heartbeat.load() < base::now() - silence_limit(board_->header().rules.max_wait);
  return silent ? State::stopped : State::pending;
}

bool EvictionRequest::advance(std::uint64_t wanted) {
  const Time now = base::now();
  const auto is_awaited = [&](Asked& asked) {
    const Memory& peer = asked.slot->tenancy.memory;
    // One that is moving memory is not slow. Asking the next meanwhile would move the same amount again.
    if (const std::uint64_t spilled = peer.spilled.load(); spilled > std::exchange(asked.spilled, spilled)) {
      moved_at_ = asked.at = now;
      asked.has_moved = true;
    }
    // A peer that waits in an allocation of its own may hold the very lock that its evictors need.
    // Spilling needs no such lock, and one that has spilled all that it can may yet have a slow evictor to finish.
    const bool may_be_stuck = peer.wait.since.load() != Time{} && peer.spillable.load() == 0 && !asked.has_moved;
    return poll(asked) == State::pending && (!may_be_stuck || now - asked.at < slow_answer);
  };
  const bool any_awaited = std::count_if(asked_.begin(), asked_.end(), is_awaited) != 0;
  if (asked_.size() == slots_.size()) return any_awaited;
  if (asked_.empty() || answered() || now - asked_.back().at >= slow_answer) ask_next(wanted);
  return true;
}

EvictionRequest::State EvictionRequest::ask_all(Duration timeout) {
  const Time deadline = base::now() + timeout;
  while (asked_.size() < slots_.size()) ask_next(Request::most_wanted);
  for (std::size_t i = 0; i < asked_.size(); ++i) {
    const auto is_over = [&] {
      if (poll(asked_[i]) != State::pending) return true;
      board_->reap_slot(slots_[i]);
      return false;
    };
    if (!base::wait_until(deadline, is_over, {.shortest = std::chrono::microseconds(500)})) break;
  }
  return asked_.empty() ? State::ended : poll(asked_.back());
}

void EvictionRequest::withdraw() {
  for (const Asked& asked : asked_) {
    if (asked.entry != nullptr && !asked.freed) remove_request(*asked.entry, asked.request);
  }
}

std::uint64_t EvictionRequest::freed() {
  std::uint64_t sum = 0;
  for (Asked& asked : asked_) sum += poll(asked) == State::answered ? *asked.freed : 0;
  return sum;
}

std::optional<PendingRequests> PendingRequests::next(Inbox& inbox) {
  std::optional<PendingRequests> best;
  for (Inbox::Entry& entry : inbox.entries) {
    const Request request = entry.request.load();
    if (request == Request{}) continue;
    const auto reason = static_cast<Reason>(request.reason);
    const auto priority = static_cast<int>(request.priority);
    if (!best || std::pair(reason, -priority) < std::pair(best->reason, -best->priority)) best = {reason, priority};
    if (reason != best->reason || priority != best->priority) continue;
    // Each failed allocation wants its own bytes. The other reasons all speak of the same ones.
    const std::uint64_t wanted = request.wanted;
    best->wanted = reason == Reason::oom ? best->wanted + wanted : std::max(best->wanted, wanted);
    best->entries.emplace_back(&entry, request);
  }
  return best;
}

void PendingRequests::answer(std::uint64_t freed) const {
  for (const auto& [entry, request] : entries) {
    entry->freed = freed;
    remove_request(*entry, request);
  }
}

}  // namespace cugate::board
