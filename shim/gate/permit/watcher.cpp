#include "shim/gate/permit/watcher.hpp"

#include "shim/base/file.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;

constexpr Duration probe_interval = 10ms;
// A holder that runs renews its lease more often than this.
constexpr Duration suspect_after = 15ms;
constexpr Duration sibling_interval = 2ms;
constexpr Duration survey_interval = 500ms;

// By a signal or a debugger. False if unknown. This only saves a wait: nothing else depends on a PID.
bool is_stopped(int pid) try {
  const std::string line = base::read_text("/proc/" + std::to_string(pid) + "/stat");
  // The state follows the name, which may hold anything.
  const std::size_t end_of_name = line.rfind(") ");
  return end_of_name != std::string::npos && line.find_first_of("Tt", end_of_name) == end_of_name + 2;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace

void Watcher::run() {
  for (;;) {
    base::Futex& futex = arbiter_.own_slot().mine().wakeups.watcher;
    const std::uint32_t ticket = futex.ticket();
    const Time now = base::now();
    Time wake_at = now + tick;
    arbiter_.member().open_earlier_slots();
    if (arbiter_.has_left()) {
      arbiter_.own_slot().vacate();
    } else {
      if (now >= tick_at_) on_tick(now);
      wake_at = std::min({tick_at_, follow_siblings(now), review(now)});
    }
    futex.wait(ticket, wake_at - base::now());
  }
}

void Watcher::on_tick(Time now) {
  const bool wanted = permit_.activity().wanted();
  tick_at_ = now + (wanted ? tick : idle_tick);
  follow_board();
  const board::OwnSlot& own_slot = arbiter_.own_slot();
  own_slot.mine().demand.heartbeat = now;
  const bool deaths = own_slot.board().reap(now - idle_tick - tick / 2);
  if (deaths || wanted) arbiter_.decide();
  if (wanted) own_slot.mine().wakeups.completion.wake();  // a launch that nobody waits for has left it asleep
  arbiter_.repair();
  arbiter_.assess_pause_needs();
  pause_words_.leave_other_boards(own_slot);
  slices_.on_tick();
  publish_totals(now);
}

void Watcher::follow_board() {
  const board::OwnSlot& old = arbiter_.own_slot();
  if (!old.board().replaced()) return;
  try {
    arbiter_.member().rejoin();
    permit_.announce();
    old.mine().wakeups.permit.wake();
    old.mine().wakeups.completion.wake();
    rejoin_failed_ = false;
    log_.warn(old.board().path().string() + " was removed or replaced; joined the new board");
  } catch (const board::Error& error) {
    if (std::exchange(rejoin_failed_, true)) return;
    log_.tell_user(std::string("the board is gone, so newcomers are not gated with this process: ") + error.what());
  }
}

void Watcher::publish_totals(Time now) {
  const Times times = time_account_.publish(permit_.burst_began(), !permit_.activity().wanted(), now);
  const board::Turn turn = arbiter_.read_turn().turn;
  board::Totals& totals = arbiter_.own_slot().mine().totals;
  totals.launches = trackers_.counts().launches;
  totals.running = times.running;
  totals.busy = times.busy;
  totals.gpu = std::chrono::floor<Duration>(times.gpu);
  totals.paused = times.paused;
  totals.last_active = std::max(totals.last_active.load(), turn.status == Status::idle ? turn.since : now);
}

bool Watcher::check_holders(Time now, bool reap) {
  const board::OwnSlot& own_slot = arbiter_.own_slot();
  const board::Board& board = own_slot.board();
  bool found = false;
  board.each_member([&](std::size_t slot, const board::Tenancy&) {
    if (slot == own_slot.index() || !uses_gpu(read_turn(board.layout(), slot).turn.status)) return;
    found |= reap && board.reap_slot(slot);
    board::Tenancy& holder = board.layout().slots[slot].tenancy;
    Time lease = holder.demand.lease.load();
    if (lease < now || lease > now + lease_length - suspect_after) return;
    // The kernel can tell a stop from a busy CPU. Where it cannot be asked, the lease runs out.
    const bool visible = own_slot.shares_pids(holder);
    found |=
        visible && is_stopped(holder.identity.pid.load()) && holder.demand.lease.compare_exchange_strong(lease, {});
  });
  return found;
}

Time Watcher::review(Time now) {
  const auto is_mine = [&](const board::Summary& summary) { return summary.reviewer == arbiter_.own_slot().index(); };
  board::Summary summary = arbiter_.read_turn().summary;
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
    summary = arbiter_.read_turn().summary;
  }
  return is_mine(summary) ? std::min(summary.review_at, probe_at_) : Time::max();
}

Time Watcher::follow_siblings(Time now) {
  const board::OwnSlot& own_slot = arbiter_.own_slot();
  const bool matters = arbiter_.pause_needs().takes_turns;
  if (matters && now >= survey_at_) {
    survey_at_ = now + survey_interval;
    siblings_.survey(own_slot);
  }
  const std::uint8_t holds = matters && siblings_.hold_a_permit(own_slot) ? 1 : 0;
  if (own_slot.mine().demand.holds_elsewhere.exchange(holds) != holds) arbiter_.decide();
  return matters && siblings_.any() && arbiter_.read_turn().summary.wanting != 0 ? now + sibling_interval : Time::max();
}

}  // namespace cugate::gate
