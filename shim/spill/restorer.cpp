#include "shim/spill/restorer.hpp"

#include <thread>

#include "shim/admission/canvass.hpp"
#include "shim/evict/evictor_thread.hpp"

namespace cugate::spill {
namespace {

using namespace std::chrono_literals;

// Residencies come in order of arrival, so only a long queue or a bad board reaches this.
constexpr Duration longest_wait = 10min;
// A move that gets no room for this long lets go of the process, which a neighbour may be waiting for.
constexpr Duration longest_stall = 250ms;

}  // namespace

class Restorer::Attempt {
 public:
  // With no patience it takes only what is free.
  Attempt(Restorer& restorer, Duration patience)
      : store_(restorer.store_),
        copy_stream_(restorer.copy_stream_),
        residency_(restorer.residency_),
        patience_(patience) {}

  void run() {
    while (await_turn()) {
      const std::unique_lock turn(store_.parts().rescue.turn(), patience_);
      if (!turn) break;
      const Time began = base::now();
      const bool overtaken = take_room();
      if (move_) move_->finish();
      whole_ = store_.spilled() == 0;
      move_.reset();
      duration_ += base::now() - began;
      // Before it leaves the queue, so that the next in line sees it.
      if (stats_.bytes != 0) residency_.earn(duration_);
      site_.own_slot().mine().memory.starved_at = Time{};
      if (!overtaken || stats_.bytes != 0) break;
    }
    if (stats_.failure) store_.warn("a restore stopped, and the rest stays on the host", *stats_.failure);
    if (stats_.bytes != 0 || asked_ || stats_.failure) log();
  }

  // The next spill may have begun since.
  bool was_whole() const { return whole_; }
  bool failed() const { return stats_.failure && !stats_.failure->is_transient(); }

 private:
  struct Room {
    ledger::PeerSnapshot snapshot;
    Size left, available;

    Size shortfall() const { return excess(left, available); }
  };

  Room look() {
    ledger::PeerSnapshot snapshot = ledger::snapshot_peers(site_.own_slot());
    snapshot.me.starved_at = arrival_;
    const Size left = excess(store_.spilled(), move_ ? move_->under_way() : 0);
    const Size available =
        excess(store_.parts().probe.usage().free(), ledger::kept_from(snapshot.others, snapshot.me, left));
    return {std::move(snapshot), left, available};
  }

  bool is_over() const { return store_.spilled() == 0 || site_.contexts.closing(); }

  // It is not in the queue meanwhile, or the resident could not allocate.
  bool await_turn() {
    for (; !is_over() && base::now() < arrival_ + longest_wait; std::this_thread::sleep_for(300us)) {
      const Room room = look();
      const auto& [me, others] = room.snapshot;
      if (room.shortfall() == 0 || patience_ == Duration::zero()) return true;
      if (ledger::is_first_starved(others, me) && !plan_restore(others, me, room.shortfall(), base::now()).wait)
        return true;
    }
    return false;
  }

  // Returns whether somebody else's turn came first.
  bool take_room() {
    std::optional<admission::Canvass> canvass;
    bool asking = patience_ != Duration::zero();
    for (Time progress_at = base::now(); !is_over();) {
      if (move_) move_->poll();
      if (stats_.failure) break;
      const bool answered = canvass && canvass->answered();
      const Room room = look();
      const auto& [me, others] = room.snapshot;
      if (room.left == 0) break;
      if (asking) claim(room.left);

      // Where it cannot all come back, the neighbours keep their headroom.
      const bool whole = room.shortfall() <= (asking ? spillable_by(ledger::donors(others, me)) : 0);
      if (restore_one(excess(room.available, whole ? 0 : headroom(site_.device.capacity)))) {
        progress_at = base::now();
        if (canvass || room.shortfall() == 0) continue;
      } else if (!asking) {
        break;
      }
      if (!asking) continue;

      if (!ledger::is_first_starved(others, me)) return true;
      if (!canvass) {
        RestorePlan plan = plan_restore(others, me, room.shortfall(), base::now());
        if (plan.wait) return true;
        asked_ |= !plan.donors.empty();
        canvass.emplace(site_.own_slot().board(), board::Reason::oom, std::move(plan.donors));
      }
      // An answer that came since the look has not been tried yet.
      if (answered != canvass->answered()) continue;
      if (!canvass->advance(std::max(room.shortfall(), page))) {
        asking = canvass->freed() != 0;
        canvass.reset();
        continue;
      }
      const Duration stalled = base::now() - progress_at;
      if (stalled > longest_stall) move_.reset();
      asking = stalled < patience_;
      std::this_thread::sleep_for(100us);
    }
    return false;
  }

  void claim(Size size) const {
    board::Memory& mine = site_.own_slot().mine().memory;
    mine.wanted = size;
    mine.starved_at = arrival_;
    ledger::announce_claims(site_.own_slot());
  }

  bool restore_one(Size available) {
    if (available < store_.smallest_spilled()) return false;
    if (!move_) {
      try {
        move_.emplace(store_, copy_stream_, stats_, std::max<Duration>(patience_, 1s));
      } catch (const Failure& failure) {
        stats_.failure = failure;
        return false;
      }
      const std::vector<Chunk*> chunks = store_.spilled_chunks();
      waiting_.assign(chunks.begin(), chunks.end());
    }
    const auto next =
        std::partition_point(waiting_.begin(), waiting_.end(), [&](Chunk* chunk) { return chunk->size() > available; });
    // The driver's own tables take a little of the room, so one that it refuses is not tried again with the same.
    if (next == waiting_.end() || available == refused_with_ || !move_->can_go_on()) return false;
    if (!move_->restore(**next)) {
      refused_with_ = available;
      return false;
    }
    waiting_.erase(next);
    return true;
  }

  void log() const {
    log::Fields fields = site_.record();
    stats_.add_to(fields);
    fields.time("duration_us", duration_).time("waited_us", base::now() - arrival_ - duration_);
    site_.log.write("restore", fields.number("spilled", store_.spilled()));
  }

  ChunkStore& store_;
  CopyStream& copy_stream_;
  Residency& residency_;
  const ledger::Site& site_ = store_.site();
  const Duration patience_;
  const Time arrival_ = base::now();
  Duration duration_{};
  MoveStats stats_;
  bool asked_ = false, whole_ = false;
  std::optional<Size> refused_with_;
  std::optional<Move> move_;
  std::deque<Chunk*> waiting_;  // while there is a move
};

// An evictor's calls are made for a neighbour that is waiting for this very memory.
bool Restorer::is_possible() const {
  const ledger::Site& site = store_.site();
  return store_.spilled() != 0 && !site.captures.any() && !site.contexts.closing() &&
         evict::this_evictor_thread() == nullptr;
}

bool Restorer::is_due() const { return is_possible() && base::now() >= look_at_.load(); }

void Restorer::reset() {
  look_at_ = ask_at_ = Time{};
  backoff_ = Duration::zero();
}

void Restorer::run(bool insist) {
  if (insist ? !is_possible() : !is_due()) return;
  const ledger::Counted waiter = store_.parts().rescue.count_waiter();
  const std::lock_guard lock(running_);
  if (insist ? !is_possible() : !is_due()) return;

  const bool may_ask = insist || base::now() >= ask_at_.load();
  std::optional<gate::GateBypass> bypass;
  if (may_ask) bypass.emplace(store_.site().gate);
  Attempt attempt(*this,
                  may_ask ? std::chrono::ceil<Duration>(store_.parts().settings()->process.oom_wait) : Duration());
  attempt.run();
  if (attempt.was_whole()) return;

  if (may_ask || attempt.failed()) {
    backoff_ = 2 * std::clamp<Duration>(backoff_.load(), 250ms, 30s);
    ask_at_ = base::now() + backoff_.load();
  }
  look_at_ = attempt.failed() ? ask_at_.load() : base::now() + 100ms;
}

}  // namespace cugate::spill
