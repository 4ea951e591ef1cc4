#include "shim/ledger/readings.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "shim/board/eviction.hpp"

namespace cugate::ledger {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_wait_for_caches = 2s;
// A reader that takes nothing through this many readings, and for this long, is watching the GPU or waiting for room.
constexpr unsigned readings_of_a_watcher = 8;
constexpr Duration time_of_a_watcher = 10s;

PeerSnapshot snapshot_of(const board::Board& board, int priority) {
  PeerSnapshot snapshot{{.slot = board.locked_slot(), .priority = priority, .joined_at = Time::max()},
                        read_peers(board)};
  std::erase_if(snapshot.others, [&](const Peer& peer) {
    if (peer.slot == board.locked_slot()) snapshot.me = peer;
    return peer.slot == board.locked_slot();
  });
  return snapshot;
}

// All at once. One that is busy answers at once, with nothing. Returns whether anybody was asked.
bool ask_for_caches(const Readings::Reader& reader) {
  const auto [me, others] = snapshot_of(reader.board, reader.priority);
  const std::vector<std::size_t> slots = slots_of(donors(others, me));
  board::EvictionRequest(reader.board, board::Reason::newcomer, reader.priority, slots)
      .ask_all(std::min(reader.patience, longest_wait_for_caches));
  return !slots.empty();
}

// The flags before the count, since an evictor adds to the count and then clears its flag.
Size evicted_since(const board::Board& board, std::uint64_t count) {
  bool under_way = false;
  board.each_member([&](std::size_t, const board::Tenancy& member) { under_way |= member.memory.evicting != 0; });
  return under_way ? largest_size : std::min(board.header().memory.evicted.load() - count, largest_size);
}

Usage with_claims_and_offers(const Readings::Reader& reader, const Readings::Figures& figures) {
  Size claims = 0;
  if (base::now() < reader.board.header().memory.claimed_until.load()) {
    const auto [me, others] = snapshot_of(reader.board, reader.priority);
    for (const Peer& other : others) claims += std::max(unfilled(other), starts_after(me, other) ? other.wanted : 0);
  }
  const Size offers =
      reader.spills && reader.patience > Duration::zero() ? read_offers(reader.board, reader.priority) : 0;
  return {excess(figures.gpu.used + figures.spilled, offers) + claims, figures.gpu.capacity};
}

}  // namespace

Usage HiddenEvictions::next(const Reading& reading) {
  if (last_) {
    const Size before = excess(last_->gpu.used, last_->own), now = excess(reading.gpu.used, reading.own);
    hidden_ = excess(hidden_, excess(now, before)) + std::min(excess(before, now), reading.evicted);
  }
  if (!last_ || last_->own != reading.own) {
    unchanged_ = 0;
    unchanged_since_ = reading.at;
  }
  unchanged_ = std::min(unchanged_ + 1, readings_of_a_watcher);
  const bool watches = unchanged_ == readings_of_a_watcher && reading.at - unchanged_since_ >= time_of_a_watcher;
  hidden_ = watches ? 0 : std::min(hidden_, reading.gpu.free());
  last_ = reading;
  return {reading.gpu.used + hidden_, reading.gpu.capacity};
}

Readings& Readings::of(const std::string& uuid) {
  struct All {
    pid_t pid = getpid();
    std::mutex mutex;
    std::map<std::string, Readings> by_uuid;
  };
  // Never freed, since a program may ask while it exits. A child abandons its parent's, whose locks may be held.
  static constinit std::atomic<All*> current{nullptr};
  All* all = current.load();
  if (all == nullptr || all->pid != getpid()) {
    auto fresh = std::make_unique<All>();
    if (current.compare_exchange_strong(all, fresh.get())) all = fresh.release();
  }
  const std::lock_guard lock(all->mutex);
  return all->by_uuid[uuid];
}

std::optional<Usage> Readings::take(const Reader& reader, const std::function<std::optional<Figures>()>& read) {
  const std::lock_guard lock(mutex_);
  std::uint64_t count = reader.board.header().memory.evicted.load();
  std::optional<Figures> figures = read();
  if (!figures) return std::nullopt;

  // A program may look through NVML as it starts, and size itself through CUDA much later.
  const bool has_just_joined = reader.board.locked_slot() != board::slot_count && !std::exchange(was_member_, true);
  if (!std::exchange(asked_, true) || (has_just_joined && reader.holds_nothing)) {
    hidden_ = {};
    const Size most = reader.limit != 0 ? excess(reader.limit, figures->group_used) : figures->gpu.capacity;
    const bool could_gain = with_claims_and_offers(reader, *figures).free() < most;
    if (reader.may_ask && reader.patience > Duration::zero() && could_gain && ask_for_caches(reader)) {
      count = reader.board.header().memory.evicted.load();
      figures = read();
      if (!figures) return std::nullopt;
    }
  }
  const Size evicted = evicted_since(reader.board, std::exchange(evicted_, count));
  const Usage gpu =
      hidden_.next({base::now(), with_claims_and_offers(reader, *figures), figures->own + figures->spilled, evicted});
  return shown(gpu, reader.limit, figures->group_used);
}

}  // namespace cugate::ledger
