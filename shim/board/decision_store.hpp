// Reads and publishes a board's decision. Lock-free: a stopped or dead writer holds nobody up.
#pragma once

#include "shim/board/layout.hpp"

namespace cugate::board {

// Names one published decision. No two are equal.
using Stamp = std::uint64_t;

Stamp read_decision(const Layout& layout, Decision& decision) noexcept;

// The summary and one slot's turn.
struct TurnView {
  Stamp stamp;
  Summary summary;
  Turn turn;
};
TurnView read_turn(const Layout& layout, std::size_t slot) noexcept;

// The stamp that a decision gets when this slot publishes it over `seen`.
Stamp successor(Stamp seen, std::size_t slot) noexcept;

// Replaces the decision `seen`, unless another has done so first. One thread of the slot's owner at a time.
bool publish(Layout& layout, std::size_t slot, Stamp seen, const Decision& decision) noexcept;

}  // namespace cugate::board
