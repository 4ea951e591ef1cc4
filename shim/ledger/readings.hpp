// What one process has been told of a GPU's free memory, through CUDA and NVML alike. Thread-safe.
//
// A program that sizes itself reads the figure, loads something and reads again. Two rules keep its sums right:
// - Before the first reading, idle neighbours empty their caches. What it is then shown is really free.
// - What evictors free after that is still shown as used, so free memory falls by what the reader took. Those bytes are
//   shown again when somebody else takes them, when the reader needs them, or when it turns out to be only watching.
//
// A quota is a second card, with only the user's own processes on it. The program is shown the lesser of the two.
#pragma once

#include <functional>
#include <string>

#include "shim/ledger/ledger.hpp"

namespace cugate::ledger {

// The second rule, over plain values.
class HiddenEvictions {
 public:
  struct Reading {
    Time at;
    Usage gpu;
    Size own = 0;      // the reader's part of the use
    Size evicted = 0;  // at most this was evicted since the reading before
  };

  // The GPU as the reader is to see it.
  Usage next(const Reading& reading);

 private:
  std::optional<Reading> last_;
  Size hidden_ = 0;
  // The run of readings between which the reader took and freed nothing.
  unsigned unchanged_ = 0;
  Time unchanged_since_{};
};

// Makes the program's call for the driver's figures. Nothing if it fails.
using ReadUsage = std::function<std::optional<Usage>()>;

class Readings {
 public:
  struct Reader {
    const board::Board& board;
    int priority = 0;
    Size limit = 0, quota = 0;       // 0 for none
    Duration patience{};             // oom_wait; 0 asks nobody
    bool spills = false;             // only then does a neighbour's live data count as free
    bool may_ask = true;             // false for a monitor
    const Ledger* ledger = nullptr;  // null until it has joined the board
    std::uint64_t group = 0;         // until then
  };

  // The one for this process and GPU. A forked child starts afresh.
  static Readings& of(const std::string& uuid);

  // The GPU as the program is to see it. `read` may be called twice. Nothing if it gives nothing.
  std::optional<Usage> take(const Reader& reader, const ReadUsage& read);

 private:
  std::mutex mutex_;  // for all below. It is held while neighbours are asked, and comes before the ledger's
  bool asked_ = false, was_member_ = false;
  std::uint64_t evicted_ = 0;  // the board's count, before the last reading
  HiddenEvictions hidden_, hidden_in_quota_;
};

// The view of a process with these settings, where nothing is known of its group's and its user's other processes.
Usage shown_alone(Usage gpu, const config::Settings& settings);

}  // namespace cugate::ledger
