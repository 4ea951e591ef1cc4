#include "tools/cugate/live/members.hpp"

#include "shim/board/decision_store.hpp"
#include "tools/cugate/live/procfs.hpp"
#include "tools/cugate/passwd/users.hpp"

namespace cugate::live {
namespace {

Duration since(base::Time then, base::Time now) { return now - std::clamp(then, base::Time(), now); }

State state_of(const board::Tenancy& member, board::Status status, Duration max_wait, base::Time now) {
  if (since(member.demand.heartbeat, now) > board::silence_limit(max_wait)) return State::stopped;
  if (member.memory.queued()) return State::queued;
  if (status == board::Status::waiting) return State::waiting;
  if (status == board::Status::throttled) return State::throttled;
  return board::uses_gpu(status) ? State::running : State::idle;
}

Meters meters_of(const board::Turn& turn, base::Time decided_at, base::Time now) {
  const auto open = static_cast<std::uint32_t>(since(decided_at, now).count());
  return {now, turn.running_us + (board::uses_gpu(turn.status) ? open : 0),
          turn.paused_us + (board::is_paused(turn.status) ? open : 0)};
}

Process read_member(const board::Tenancy& member) {
  const auto& [identity, demand, totals, memory] =
      std::tie(member.identity, member.demand, member.totals, member.memory);
  const std::uint32_t slice_us = demand.slice_us;
  return {.pid = identity.pid,
          .pid_namespace = identity.pid_namespace,
          .name = identity.name.load(),
          .user = passwd::resolved(identity.user.load()),
          .label = identity.label.load(),
          .profile = identity.profile.load(),
          .group = identity.group.load(),
          .priority = demand.priority,
          .weight = demand.weight / 1000.0,
          .min_share = demand.min_share / 1000.0,
          .max_share = demand.max_share / 1000.0,
          .time_slice = slice_us != 0 ? std::optional(Duration(slice_us)) : std::nullopt,
          .launches = totals.launches,
          .running = std::max(totals.running.load(), {}),
          .busy = std::max(totals.busy.load(), {}),
          .paused = std::max(totals.paused.load(), {}),
          .gpu_time = std::max(totals.gpu.load(), {}),
          .memory = memory.used,
          .memory_peak = memory.peak,
          .memory_limit = memory.limit,
          .memory_reserve = memory.reserve,
          .spilled = memory.spilled,
          .spillable = memory.spillable,
          .immovable = memory.immovable};
}

}  // namespace

std::vector<Process> read_members(const board::Board& board) {
  board::Decision decision;
  board::read_decision(board.layout(), decision);
  const base::Time now = base::now();
  const auto own_namespace = pid_namespace_of("self");
  std::vector<Process> processes;
  board.each_member([&](std::size_t slot, const board::Tenancy& member) {
    Process& process = processes.emplace_back(read_member(member));
    std::copy(member.memory.kinds.begin(), member.memory.kinds.end(), process.memory_kinds.begin());
    process.slot = slot;
    process.occupant = board.layout().slots[slot].occupant;
    if (process.pid_namespace == own_namespace.value_or(0)) process.local_pid = process.pid;

    board::Turn turn = decision.turn(slot);
    if (turn.generation != static_cast<std::uint16_t>(process.occupant)) turn = {};
    process.state = state_of(member, turn.status, board.header().rules.max_wait, now);
    if (process.state == State::queued) process.memory_wanted = member.memory.wait.wanted;
    if (process.state == State::waiting && turn.behind != slot) process.behind = turn.behind;
    process.meters = meters_of(turn, decision.summary.at, now);
    process.age = since(member.identity.joined_at, now);
    if (process.state == State::idle || process.state == State::stopped) {
      process.idle = std::min(process.age, since(member.totals.last_active, now));
    }
  });
  return processes;
}

}  // namespace cugate::live
