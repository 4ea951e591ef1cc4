// Decides a board's GPU-wide settings, those of [gate] and [memory].
//
// Each member publishes its own values, and the board's are a function of those alone. For each key, /etc comes before
// a user's file, and that before the built-in value. Among equals, a running member comes before a stopped one, and
// then the one that joined first. So no process owns the settings, and the order of writes does not matter: members
// that race reach the same answer, and any of them repairs a wrong one in its next round.
// While the members are of several users, their own files do not count.
#pragma once

#include <array>
#include <cstdint>

#include "config/settings.hpp"
#include "shim/board/member.hpp"
#include "shim/log/log.hpp"

namespace cugate::process {

// Publishes this process's values in its slot. Any thread may call these two.
void offer_rules(const board::OwnSlot& slot, const config::Settings& settings, config::Bytes capacity);
// Renews that offer, and brings the board's rules in line with all offers. Returns whether it changed any.
bool settle_rules(const board::OwnSlot& slot);

// Logs each key on which the board differs from this process's offer, once for each pair of values. One thread at a
// time.
class RuleConflicts {
 public:
  // A difference must have lasted for `grace`, since the readers of one file take up its edit at different moments.
  void log_new(const board::OwnSlot& slot, base::Duration grace, log::Log& log);

 private:
  struct Conflict {
    std::uint64_t ours = 0, board = 0;
    base::Time since{};
    bool logged = false;
  };

  std::array<Conflict, board::RuleOffer::key_count> conflicts_;
};

}  // namespace cugate::process
