#include "tools/cugate/live/members.hpp"

#include <algorithm>

#include "shim/board/decision_store.hpp"
#include "tools/cugate/live/procfs.hpp"
#include "tools/cugate/passwd/users.hpp"

namespace cugate::live {
namespace {

Duration since(base::Time then, base::Time now) { return now - std::clamp(then, base::Time(), now); }

State state_of(const board::Tenancy& member, board::Status status, bool waits_for_memory, Duration max_wait,
               base::Time now) {
  if (since(member.demand.heartbeat, now) > board::silence_limit(max_wait)) return State::stopped;
  if (member.memory.queued()) return State::queued;
  if (status == board::Status::waiting) return State::waiting;
  if (status == board::Status::throttled) return State::throttled;
  if (waits_for_memory && status != board::Status::holding) return State::memory;
  return board::uses_gpu(status) ? State::running : State::idle;
}

Duration total(const board::Shared<Duration>& shared) { return std::max(shared.load(), {}); }

std::optional<Neighbour> read_neighbour(const board::Neighbour& shared) {
  Neighbour neighbour{shared.pid, shared.name.load()};
  return neighbour.name.empty() ? std::nullopt : std::optional(std::move(neighbour));
}

Requests read_requests(const board::Account::Requests& shared) {
  Requests requests{.time = total(shared.time),
                    .delay = total(shared.delay),
                    .recent = shared.recent,
                    .recent_time = total(shared.recent_time),
                    .recent_rest = total(shared.recent_rest),
                    .p50 = {total(shared.p50.time), total(shared.p50.delay)},
                    .p99 = {total(shared.p99.time), total(shared.p99.delay)},
                    .behind = read_neighbour(shared.behind)};
  std::copy(shared.under_bound.begin(), shared.under_bound.end(), requests.under_bound.begin());
  requests.count = shared.count;
  return requests;
}

void read_account(const board::Account& account, Process& process) {
  process.counted_at = std::max(account.at.load(), {});
  process.switched = total(account.switched);
  process.throttled = total(account.throttled);
  process.memory_wait = total(account.memory_wait);
  std::ranges::transform(account.mostly, process.mostly.begin(), read_neighbour);
  process.lately = read_neighbour(account.lately);
  process.requests = read_requests(account.requests);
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
          .running = total(totals.running),
          .busy = total(totals.busy),
          .paused = total(totals.paused),
          .gpu_time = total(totals.gpu),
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
    const board::Account& account = board.layout().accounts[slot];
    const bool has_account = account.occupant == process.occupant;
    if (has_account) read_account(account, process);
    process.state =
        state_of(member, turn.status, has_account && account.waits_for_memory != 0, board.header().rules.max_wait, now);
    if (process.state == State::queued ||
        (process.state == State::memory && member.memory.wait.since.load() != base::Time{}))
      process.memory_wanted = member.memory.wait.wanted;
    if (process.state == State::waiting && turn.behind != slot) process.behind = turn.behind;
    process.age = since(member.identity.joined_at, now);
    if (process.state == State::idle || process.state == State::stopped) {
      process.idle = std::min(process.age, since(member.totals.last_active, now));
    }
  });
  return processes;
}

}  // namespace cugate::live
