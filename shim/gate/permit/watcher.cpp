#include "shim/gate/permit/watcher.hpp"

#include <algorithm>
#include <utility>

#include "shim/board/process_state.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;

constexpr Duration probe_interval = 10ms;
// A holder that runs renews its lease more often than this.
constexpr Duration suspect_after = 15ms;
constexpr Duration sibling_interval = 2ms;
constexpr Duration survey_interval = 500ms;

}  // namespace

void Watcher::run() {
  for (;;) {
    board::Bell& bell = arbiter_.seat().mine().bells.watcher;
    const std::uint32_t ticket = bell.ticket();
    const Time now = board::now();
    Time wake_at = now + tick;
    member_.open_earlier_seats();
    if (arbiter_.has_left()) {
      arbiter_.seat().vacate();
    } else {
      if (now >= tick_at_) on_tick(now);
      wake_at = std::min({tick_at_, follow_siblings(now), review(now)});
    }
    bell.wait(ticket, wake_at - board::now());
  }
}

void Watcher::on_tick(Time now) {
  const bool wanted = permit_.activity().wanted();
  tick_at_ = now + (wanted ? tick : idle_tick);
  follow_board();
  const board::Seat& seat = arbiter_.seat();
  seat.mine().demand.heartbeat = now;
  const bool deaths = seat.board().reap(now - idle_tick - tick / 2);
  if (deaths || wanted) arbiter_.decide();
  if (wanted) seat.mine().bells.completion.ring();  // a launch that nobody waits for has left it asleep
  arbiter_.repair();
  arbiter_.assess_exposure();
  pause_words_.leave_other_boards(seat);
  slices_.on_tick();
  publish_totals(now);
}

void Watcher::follow_board() {
  const board::Seat& old = arbiter_.seat();
  if (!old.board().replaced()) return;
  try {
    member_.rejoin();
    permit_.announce();
    old.mine().bells.permit.ring();
    old.mine().bells.completion.ring();
    rejoin_failed_ = false;
    log_.warn(old.board().path().string() + " was removed or replaced; joined the new board");
  } catch (const board::Error& error) {
    if (std::exchange(rejoin_failed_, true)) return;
    const std::string message =
        std::string("the board is gone, so newcomers are not gated with this process: ") + error.what();
    log_.warn(message);
    log::tell_user(message);
  }
}

void Watcher::publish_totals(Time now) {
  const Times times = tally_.update();
  const board::Turn turn = arbiter_.glance().turn;
  board::Totals& totals = arbiter_.seat().mine().totals;
  totals.launches = lanes_.counts().launches;
  totals.running = times.running;
  totals.busy = times.busy;
  totals.gpu = std::chrono::floor<Duration>(times.gpu);
  totals.paused = times.paused;
  totals.last_active = std::max(totals.last_active.load(), turn.status == Status::idle ? turn.since : now);
}

bool Watcher::check_holders(Time now, bool reap) {
  const board::Seat& seat = arbiter_.seat();
  const board::Board& board = seat.board();
  bool found = false;
  board.each_member([&](std::size_t slot, const board::Tenancy&) {
    if (slot == seat.index() || !uses_gpu(glance(board.layout(), slot).turn.status)) return;
    found |= reap && board.reap_slot(slot);
    board::Tenancy& holder = board.layout().slots[slot].tenancy;
    Time lease = holder.demand.lease.load();
    if (lease < now || lease > now + lease_length - suspect_after) return;
    // The kernel can tell a stop from a busy CPU. Where it cannot be asked, the lease runs out.
    const bool visible = holder.identity.pid_namespace.load() == seat.mine().identity.pid_namespace.load();
    found |= visible && board::is_stopped(holder.identity.pid.load()) &&
             holder.demand.lease.compare_exchange_strong(lease, {});
  });
  return found;
}

Time Watcher::review(Time now) {
  const auto is_mine = [&](const board::Summary& summary) { return summary.reviewer == arbiter_.seat().index(); };
  board::Summary summary = arbiter_.glance().summary;
  if (!is_mine(summary)) {
    probe_at_ = {};
    return Time::max();
  }
  // Most waits are over before the first probe for a death, which is a system call.
  const bool first = probe_at_ == Time{};
  const bool probe = !first && now >= probe_at_;
  if (first || probe) probe_at_ = now + probe_interval;
  const bool found = (first || probe) && check_holders(now, probe);
  if (found || probe || now >= summary.review_at) {
    arbiter_.decide();
    summary = arbiter_.glance().summary;
  }
  return is_mine(summary) ? std::min(summary.review_at, probe_at_) : Time::max();
}

Time Watcher::follow_siblings(Time now) {
  const board::Seat& seat = arbiter_.seat();
  const bool matters = arbiter_.exposure().takes_turns;
  if (matters && now >= survey_at_) {
    survey_at_ = now + survey_interval;
    siblings_.survey(seat);
  }
  const std::uint8_t holds = matters && siblings_.hold_a_permit(seat) ? 1 : 0;
  if (seat.mine().demand.holds_elsewhere.exchange(holds) != holds) arbiter_.decide();
  return matters && siblings_.any() && arbiter_.glance().summary.wanting != 0 ? now + sibling_interval : Time::max();
}

}  // namespace cugate::gate
