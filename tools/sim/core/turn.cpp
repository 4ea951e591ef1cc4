#include "tools/sim/core/turn.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "tools/sim/core/ioctls.hpp"

namespace cugate::sim {
namespace {

using Micros = std::chrono::microseconds;

constexpr Nanos most_lateness = 10ms;     // What a process that wakes late may still make up.
constexpr Nanos longest_silence = 200ms;  // After which one that had work counts as stopped or dead.
constexpr Nanos longest_turn = 10s;
constexpr Nanos short_slice = 1ms;  // Below it, the owner of a turn sleeps `short_slice / 2` past its end.

// On an H100, two busy processes together keep 33% of its speed at slices of 128 us, 8% at 64 and none at 32.
constexpr Nanos whole_slice = 128us;  // A shorter one loses `useless_slice` after a switch.
constexpr Nanos useless_slice = 56us;

constexpr uint64_t owners = max_members + 1;

// Owner 0 is nobody, and then the time is since when.
uint64_t pack(Nanos time, uint64_t owner) { return std::chrono::ceil<Micros>(time).count() * owners + owner; }
Nanos time_of(uint64_t word) { return Micros(word / owners); }
bool is_owned(uint64_t word) { return word % owners != 0; }
uint32_t member_of(uint64_t word) { return word % owners - 1; }

Nanos slice_of(const Use& use) {
  const uint64_t set = use.slice;
  return Micros(set ? std::min<uint64_t>(set, longest_turn / 1us) : rm::default_slice);
}

bool is_busy(const Use& use, Nanos now) {
  const Nanos busy_at(use.busy_at);
  return busy_at != 0ns && std::chrono::abs(now - busy_at) < longest_silence;
}

// The first end of a slice that is not before `time`, where one ended at `end`.
Nanos boundary(Nanos end, Nanos slice, Nanos time) {
  return time <= end ? end : end + (time - end + slice - 1ns) / slice * slice;
}

}  // namespace

void ring(Member& member) {
  ++member.bell;
  syscall(SYS_futex, &member.bell, FUTEX_WAKE, 1);
}

bool Turn::hold(Nanos ready, Nanos now) {
  use().busy_at = now.count();
  switched_out_ = 0ns;
  while (!resume(ready)) {
    held_ = 0;
    if (is_starved(machine_.index(), now)) {
      use().waiting_since = now.count();  // It has no past turns to make up once it may run.
      ask_again_ = Nanos::max();
      return false;
    }
    if (!use().waiting_since) use().waiting_since = std::max(clock_, ready).count();
    const uint64_t seen = machine_.shared().turns[gpu_].word;
    Nanos end = time_of(seen);
    if (end > now + 1h) end = now;  // The file is from before a reboot.
    if (is_owned(seen) && end > now) {
      ask_again_ = end;
      return false;
    }
    hand_over(seen, end, now);
  }
  ask_again_ = slice_of(use()) < short_slice ? end_ + short_slice / 2 : end_;
  machine_.note_work(gpu_, now);
  return true;
}

void Turn::leave(Nanos now) {
  if (use().busy_at) use().busy_at = 0;
  if (use().waiting_since) use().waiting_since = 0;
  if (accept() || held_) hand_over(std::exchange(held_, 0), clock_, now);
}

uint32_t Turn::members() const { return std::min(max_members, machine_.shared().members_ever.load()); }

// Whether anything is left of our turn, or of one that we have been granted since.
bool Turn::resume(Nanos ready) {
  do {
    if (!held_) continue;
    end_ = std::max(end_, Nanos(use().extended_to));
    clock_ = std::max(clock_, std::min(ready, end_));
    if (clock_ < end_) return true;
  } while (accept());
  return false;
}

bool Turn::accept() {
  if (!use().granted) return false;
  const Nanos start = std::max(clock_, Nanos(use().granted.exchange(0)));
  if (use().interrupted) switched_out_ += start - clock_;
  clock_ = start;
  end_ = Nanos(use().granted_end);
  held_ = pack(end_, machine_.index() + 1);
  use().waiting_since = 0;
  return true;
}

bool Turn::has_rival(uint32_t member, Nanos now) const {
  for (uint32_t i = 0; i < members(); ++i) {
    if (i != member && is_busy(use_of(i), now)) return true;
  }
  return false;
}

bool Turn::is_starved(uint32_t member, Nanos now) const {
  return slice_of(use_of(member)) <= useless_slice && has_rival(member, now);
}

std::optional<uint32_t> Turn::longest_waiting(Nanos now) const {
  std::optional<uint32_t> longest;
  int64_t earliest = INT64_MAX;
  for (uint32_t i = 0; i < members(); ++i) {
    const int64_t since = use_of(i).waiting_since;
    if (since == 0 || since >= earliest || is_starved(i, now)) continue;
    earliest = since;
    longest = i;
  }
  return longest;
}

// A process that follows itself beside a rival has been switched out and in again, for a turn that came to nothing.
Nanos Turn::cost_of_switch(uint32_t next, Nanos now) const {
  const Nanos cost = Micros(machine_.environment().switch_time);
  const uint32_t last = machine_.shared().turns[gpu_].last_owner;
  if (last != next + 1) return last ? cost : 0ns;
  for (uint32_t i = 0; cost > 0ns && i < members(); ++i) {
    if (i != next && is_busy(use_of(i), now) && slice_of(use_of(i)) <= useless_slice) return 2 * cost;
  }
  return 0ns;
}

// The owner of a turn that is over, if it began that turn, still has work, and neither asks for nor gets the next.
Use* Turn::overdue_owner(uint64_t seen, uint32_t next, Nanos now) const {
  if (!is_owned(seen) || member_of(seen) == next || member_of(seen) == machine_.index()) return nullptr;
  Use& owner = use_of(member_of(seen));
  return is_busy(owner, now) && !owner.granted ? &owner : nullptr;
}

// Gives the turn after `seen`, which ended at `time`, to whoever is next.
void Turn::hand_over(uint64_t seen, Nanos time, Nanos now) {
  Turns& turns = machine_.shared().turns[gpu_];
  auto next = longest_waiting(now);
  if (!next) {
    if (!turns.word.compare_exchange_strong(seen, pack(time, 0))) return;
    seen = pack(time, 0);
    next = longest_waiting(now);  // One that came meanwhile saw an owner, and went to sleep.
    if (!next) return;
  }
  Use& theirs = use_of(*next);
  Nanos free = std::max({time, std::min(now, Nanos(theirs.waiting_since)), now - most_lateness});
  Use* const overdue = overdue_owner(seen, *next, now);
  const bool ran_on = overdue && slice_of(*overdue) < short_slice && !overdue->waiting_since;
  if (ran_on) free = boundary(time, slice_of(*overdue), free);

  const Nanos slice = slice_of(theirs);
  const Nanos cost = cost_of_switch(*next, now);
  const bool switched = turns.last_owner != *next + 1 || cost > 0ns;
  const Nanos begin = std::chrono::ceil<Micros>(free + cost);
  const Nanos start = switched && slice < whole_slice && slice > useless_slice ? begin + useless_slice : begin;
  const bool alone = slice < short_slice && !has_rival(*next, now);
  const Nanos end = alone ? boundary(begin + slice, slice, now + 1ns) : begin + slice;
  if (!turns.word.compare_exchange_strong(seen, pack(end, *next + 1))) return;

  turns.last_owner = *next + 1;
  theirs.waiting_since = 0;
  theirs.interrupted = switched;
  theirs.granted_end = end.count();
  theirs.granted = start.count();
  if (*next != machine_.index()) ring(machine_.shared().members[*next]);
  if (!overdue) return;
  if (ran_on) overdue->extended_to = free.count();
  int64_t not_waiting = 0;
  overdue->waiting_since.compare_exchange_strong(not_waiting, free.count());
}

}  // namespace cugate::sim
