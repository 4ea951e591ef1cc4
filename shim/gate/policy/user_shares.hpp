// Sharing among users: rule 9 of policy.hpp, and a user's max_share. Pure.
//
// Each user has one account in the decision for each priority, which is charged the GPU time that their processes
// receive. Where turns are all that a process gets, as under a number of permits, it is charged its time with a permit.
// The most served user of a priority is the zero, and the others lag behind by a few quanta at most, so rest earns
// little.
//
// Units that take turns do so in the order of these accounts. A unit that takes none would escape that, so a user who
// is ahead also *defers* to one who is behind, but only while that one has work that is known to keep the GPU busy.
// In that one's short rests on a full GPU, the user who is ahead runs one dense unit at a time. That fills the GPU as
// well, and a kernel from each, which nothing can take back, would be in the way when the other returns.
//
// With one user and no cap there are no accounts, and every answer here is the neutral one.
#pragma once

#include <span>

#include "shim/gate/policy/policy.hpp"

namespace cugate::gate {

struct SchedulingUnit;

class UserShares {
 public:
  // Brings the decision's accounts in line with the members, and settles the caps.
  UserShares(const Snapshot& snapshot, Decision& decision, Duration elapsed);

  bool any() const { return count_ != 0; }
  bool throttles(std::size_t slot) const { return any() && decision_.users[account_of_[slot]].throttled != 0; }
  // Charges the accounts, and fills in each unit's `user`, `user_standing` and `defers`.
  void serve(std::span<SchedulingUnit> units);
  // How long until the clock alone may change what this slot's user is allowed, given the statuses just decided.
  Duration until_change(std::size_t slot) const;

 private:
  // What one decision gathers for an account.
  struct Tally {
    std::uint32_t weight, max_share;
    std::uint32_t received_us, sources;  // as in board::UserAccount
    Duration permit_time;
    bool ran, contends, wants_turns, has_rival;
    bool comes_back;  // a dense process of theirs has work, or had some within a quantum
  };

  void open_account(std::size_t slot, std::span<const board::UserAccount> earlier);
  void settle_cap(std::size_t account, std::span<const board::UserAccount> earlier);
  void gather(SchedulingUnit& unit);
  // Returns whether the GPU has been full of late.
  bool charge();
  void rebase();
  void mark_deferring(std::span<SchedulingUnit> units, bool gpu_is_full);
  void keep_to_one(std::size_t index, std::span<SchedulingUnit> units);

  const Snapshot& snapshot_;
  Decision& decision_;
  const Duration elapsed_;
  std::size_t count_ = 0;
  std::array<std::uint8_t, board::slot_count> account_of_;
  std::array<Tally, board::account_count> tallies_;
};

// Whether a process keeps the GPU busy for as long as it wants it, however seldom that is. Only then is it worth
// pausing another user for. A wrong yes shows once somebody has been paused, and each such time the next yes comes
// later.
class Density {
 public:
  struct Sample {
    Duration running;  // with a permit
    bool counts;       // a kernel is unfinished, or somebody waits. Otherwise the permit may only be late to go back
    std::uint64_t launches;
    GpuTime launched;  // their expected time
    unsigned sharers;  // the processes running now, this one included
  };

  bool add(const Sample& sample);

 private:
  Duration running_{};
  GpuTime offered_{}, launched_{};
  std::uint64_t launches_ = 0;
  bool dense_ = false;
  unsigned rest_ = 0, next_rest_ = 2;  // in windows
};

}  // namespace cugate::gate
