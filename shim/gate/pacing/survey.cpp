#include "shim/gate/pacing/survey.hpp"

#include <utility>

#include "shim/gate/policy/strangers.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;

constexpr Duration survey_period = 400ms;
constexpr Duration survey_lifetime = 1500ms;
// NVML names one busy process in each sample, so a stranger is not in all of them. But a program that has just started
// is in one or two, and then rests. So each sighting adds to the time for which strangers count as busy.
constexpr Duration sighting_worth = 1s;
constexpr Duration longest_memory = 5s;
// NVML lists a process, and has samples of its last kernels, for a while after it has left the board.
constexpr Duration exit_time = 1500ms;

bool has_just_left(const board::OwnSlot& own_slot, int pid, Time now) {
  const auto& slots = own_slot.layout().slots;
  return std::any_of(slots.begin(), slots.begin() + own_slot.board().extent(), [&](const board::Slot& slot) {
    const board::Tenancy& last = slot.tenancy;
    return !slot.present() && last.identity.pid.load() == pid && own_slot.shares_pids(last) &&
           last.demand.heartbeat.load() > now - exit_time;
  });
}

Surroundings last_answer(const board::Scheduling& shared, Time now) {
  const Time at = shared.surveyed_at.load();
  if (at < now - survey_lifetime || at > now + survey_lifetime) return {};
  const Strangers strangers = shared.strangers.load();
  return {strangers <= Strangers::none ? strangers : Strangers::busy, shared.display.load() != 0};
}

}  // namespace

Surroundings Survey::look(const board::OwnSlot& own_slot, Time now) {
  if (!std::exchange(sought_, true)) gpu_ = driver::NvmlGpu::find(uuid_);
  board::Scheduling& shared = own_slot.header().scheduling;
  if (gpu_ && now >= next_own_look_) {
    next_own_look_ = now + survey_period;
    publish_own_memory(own_slot);
  }
  Time due = shared.next_survey_at.load();
  if (gpu_ && (due <= now || due > now + survey_lifetime) &&
      shared.next_survey_at.compare_exchange_strong(due, now + survey_period)) {
    shared.strangers = find_strangers(own_slot, last_answer(shared, now).strangers, now);
    shared.display = gpu_->drives_display() ? 1 : 0;
    shared.surveyed_at = now;
  }
  return last_answer(shared, now);
}

void Survey::publish_own_memory(const board::OwnSlot& own_slot) const {
  bool needed = false;
  own_slot.board().each_member(
      [&](std::size_t, const board::Tenancy& member) { needed |= !own_slot.shares_pids(member); });
  if (!needed) return;
  for (const driver::NvmlGpu::User& user : gpu_->users()) {
    if (user.pid == own_slot.mine().identity.pid.load()) own_slot.mine().totals.nvml_bytes = user.memory;
  }
}

Strangers Survey::find_strangers(const board::OwnSlot& own_slot, Strangers before, Time now) {
  // On both sides of the lists, since memory may be taken or freed between any two questions.
  const std::optional<driver::NvmlGpu::Memory> earlier = gpu_->memory();
  std::vector<GpuUser> listed, members;
  const std::vector<driver::NvmlGpu::User> drawing = gpu_->graphics_users();
  for (const auto& users : {gpu_->users(), drawing}) {
    for (const driver::NvmlGpu::User& user : users) {
      const auto is_it = [&](const GpuUser& known) { return known.pid == user.pid; };
      if (std::none_of(listed.begin(), listed.end(), is_it)) listed.push_back({user.pid, user.memory});
    }
  }
  const std::optional<driver::NvmlGpu::Memory> later = gpu_->memory();
  if (!earlier || !later) return Strangers::busy;
  own_slot.board().each_member([&](std::size_t, const board::Tenancy& member) {
    const std::optional<int> pid =
        own_slot.shares_pids(member) ? std::optional(member.identity.pid.load()) : std::nullopt;
    const auto is_it = [&](const GpuUser& user) { return user.pid == pid; };
    if (member.demand.has_slices.load() == 0 && std::none_of(listed.begin(), listed.end(), is_it)) return;
    members.push_back({pid, std::max(member.totals.nvml_bytes.load(), member.memory.used.load())});
  });

  const StrangerCount count = count_strangers(std::move(listed), members, std::min(earlier->used, later->used));
  if (count.hidden) return before == Strangers::none || before == Strangers::idle ? Strangers::unsure : Strangers::busy;
  // What a member draws passes no gate either.
  if (count.suspects.empty()) return drawing.empty() ? Strangers::none : Strangers::idle;
  std::optional<std::vector<int>> busy = gpu_->busy_pids(survey_period + 200ms);
  if (!busy) return Strangers::busy;
  std::erase_if(*busy, [&](int pid) { return has_just_left(own_slot, pid, now); });
  board::Shared<Time>& busy_until = own_slot.header().scheduling.busy_until;
  const bool seen =
      std::find_first_of(busy->begin(), busy->end(), count.suspects.begin(), count.suspects.end()) != busy->end();
  const Time until = std::clamp(busy_until.load(), now, now + longest_memory) + (seen ? sighting_worth : 0s);
  busy_until = until;
  return until > now ? Strangers::busy : Strangers::idle;
}

}  // namespace cugate::gate
