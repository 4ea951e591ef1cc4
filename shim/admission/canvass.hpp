// Asks some peers to evict, each once and in order. It never blocks: its owner polls it. One thread.
#pragma once

#include "shim/board/eviction.hpp"
#include "shim/ledger/policy.hpp"

namespace cugate::admission {

class Canvass {
 public:
  Canvass(const board::Board& board, board::Reason reason, std::vector<ledger::Peer> order)
      : board_(&board), reason_(reason), order_(std::move(order)) {}

  // Asks the next peer for `wanted` once the last has answered, or is slow to. Returns false when no answer is to come.
  bool advance(Size wanted);
  // Whether the peer last asked has answered, so that it is worth looking at the GPU before advance().
  bool answered() const { return !asked_.empty() && asked_.back().asking.state() != board::Asking::State::pending; }
  Size freed() const;

 private:
  struct Asked {
    board::Asking asking;
    Time at;
  };

  bool is_awaited(const Asked& asked, Time now) const;

  const board::Board* board_;
  board::Reason reason_;
  std::vector<ledger::Peer> order_;
  std::vector<Asked> asked_;
};

}  // namespace cugate::admission
