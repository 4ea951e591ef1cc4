#include "shim/spill/restorer.hpp"

#include "shim/admission/ctrl_c.hpp"

namespace cugate::spill {
namespace {

using admission::Progress;

// Residencies come in order of arrival, so only a long queue or a bad board reaches this.
constexpr Duration longest_wait = 10min;
// A move that gets no room for this long lets go of the process, which a neighbour may be waiting for.
constexpr Duration longest_stall = 250ms;

}  // namespace

class Restorer::Attempt {
 public:
  // With no patience it takes only what is free.
  Attempt(Restorer& restorer, Duration patience) : restorer_(restorer), patience_(patience) {}

  void run() {
    const auto under_way = [this] { return move_ ? move_->under_way() : 0; };
    const auto wanted = [&] { return excess(store_.spilled(), under_way()); };
    restorer_.queue_.wait(
        {board::Need::restore, patience_, wanted, [this](const auto& look) { return take(look); }, under_way});
    if (stats_.failure) report(mover_.gpu, "a restore stopped, and the rest stays on the host", *stats_.failure);
    if (stats_.bytes == 0 && !asked_ && !stats_.failure) return;
    log::Fields fields = stats_.record(mover_.gpu.record());
    fields.time("duration_us", duration_).time("waited_us", base::now() - arrival_ - duration_);
    mover_.gpu.write("restore", fields.number("spilled", store_.spilled()));
  }

  // The next spill may have begun since.
  bool was_whole() const { return whole_; }
  bool failed() const { return stats_.failure && !stats_.failure->is_transient(); }

 private:
  // Starts to bring back one chunk, if there is room for it.
  Progress take(const admission::Look& look) {
    const auto& [me, others] = look.peers;
    const Time now = base::now();
    asked_ = look.asked;
    if (move_) move_->poll();
    const bool is_too_long = !me.queues && now >= arrival_ + longest_wait;
    if (me.wanted == 0 || stats_.failure || mover_.contexts.closing() || is_too_long) return finish();
    if (!look.has_turn && !look.last && look.verdict.shortfall != 0) {
      // Somebody else's turn comes first. With a part of its memory back, the process goes on meanwhile, unless
      // it has chosen to queue.
      if (turn_began_) finish();
      return stats_.bytes != 0 && !me.queues ? Progress::done : Progress::none;
    }
    if (!turn_began_) turn_began_ = progress_at_ = now;

    // Where it cannot all come back, the neighbours keep their headroom.
    const bool whole = look.verdict.shortfall <= (look.last ? 0 : admission::spillable_by(ledger::donors(others, me)));
    if (restore_one(excess(look.verdict.available, whole ? 0 : headroom(mover_.gpu.device.capacity)))) {
      progress_at_ = base::now();
      return Progress::some;
    }
    if (look.last) return finish();
    if (now - progress_at_ > longest_stall) move_.reset();
    return Progress::none;
  }

  // Before it leaves the queue, so that the next in line sees the residency.
  Progress finish() {
    if (move_) move_->finish();
    whole_ = store_.spilled() == 0;
    move_.reset();
    if (turn_began_) duration_ += base::now() - *turn_began_;
    turn_began_.reset();
    if (stats_.bytes != 0) restorer_.residency_.earn(duration_);
    return Progress::done;
  }

  bool restore_one(Size available) {
    if (available < store_.smallest_spilled()) return false;
    if (!move_) {
      try {
        move_.emplace(mover_, stats_, std::max<Duration>(patience_, 1s));
      } catch (const Failure& failure) {
        stats_.failure = failure;
        return false;
      }
      waiting_ = store_.spilled_chunks();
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

  Restorer& restorer_;
  Mover& mover_ = restorer_.mover_;
  ChunkStore& store_ = mover_.store;
  const Duration patience_;
  const Time arrival_ = base::now();
  std::optional<Time> turn_began_;
  Time progress_at_{};
  Duration duration_{};  // of its turns
  MoveStats stats_;
  bool asked_ = false, whole_ = false;
  std::optional<Size> refused_with_;
  std::optional<Move> move_;
  std::deque<Chunk*> waiting_;  // while there is a move
};

// An evictor's calls are made for a neighbour that is waiting for this very memory.
bool Restorer::is_possible() const {
  return store_.spilled() != 0 && !captures_.any() && !mover_.contexts.closing() &&
         ledger::this_evictor_thread == nullptr;
}

bool Restorer::is_due() const { return is_possible() && base::now() >= look_at_.load(); }

void Restorer::reset() {
  look_at_ = ask_at_ = Time{};
  backoff_ = Duration::zero();
}

void Restorer::run(bool insist) {
  if (insist ? !is_possible() : !is_due()) return;
  const auto waiter = queue_.count_waiter();
  const std::unique_lock lock = admission::lock_unless_interrupted(running_);
  if (!lock || (insist ? !is_possible() : !is_due())) return;

  mover_.gpu.mine().lends_to_lower = 0;
  const auto restoring = residency_.count_restore();
  const bool may_ask = insist || base::now() >= ask_at_.load();
  std::optional<gate::GateBypass> bypass;
  if (may_ask) bypass.emplace(mover_.gate);
  Attempt attempt(*this, may_ask ? std::chrono::ceil<Duration>(mover_.gpu.settings()->process.patience()) : Duration());
  attempt.run();
  if (attempt.was_whole()) return;

  if (may_ask || attempt.failed()) {
    backoff_ = 2 * std::clamp<Duration>(backoff_.load(), 250ms, 30s);
    ask_at_ = base::now() + backoff_.load();
  }
  look_at_ = attempt.failed() ? ask_at_.load() : base::now() + 100ms;
}

}  // namespace cugate::spill
