#include "shim/board/decision_store.hpp"

#include <bit>

namespace cugate::board {
namespace {

// A stored decision is a row of cells: the summary, the turns and the users. Its last word counts the users.
using Cell = std::array<std::uint64_t, 4>;
constexpr std::size_t first_user = 1 + slot_count;
constexpr Stamp buffer_mask = 2 * slot_count - 1;

// Release and acquire: a reader that sees a word of a buffer's next use also sees that the header has moved on.
template <class T>
T load_cell(const StoredDecision& stored, std::size_t index) {
  Cell cell;
  for (std::size_t i = 0; i < cell.size(); ++i) cell[i] = stored.words[index * 4 + i].load(std::memory_order_acquire);
  return std::bit_cast<T>(cell);
}

template <class T>
void store_cell(StoredDecision& stored, std::size_t index, const T& value) {
  const auto cell = std::bit_cast<Cell>(value);
  for (std::size_t i = 0; i < cell.size(); ++i) stored.words[index * 4 + i].store(cell[i], std::memory_order_release);
}

// Repeats `read` until the header has pointed to the same buffer throughout.
template <class Read>
Stamp read_whole(const Layout& layout, Summary& summary, Read read) {
  for (;;) {
    const Stamp stamp = layout.header.decision.load();
    const StoredDecision& stored = layout.decisions[stamp & buffer_mask];
    summary = load_cell<Summary>(stored, 0);
    summary.count = std::min<std::uint16_t>(summary.count, slot_count);
    read(stored);
    if (layout.header.decision.load() == stamp) return stamp;
  }
}

}  // namespace

Stamp read_decision(const Layout& layout, Decision& decision) noexcept {
  return read_whole(layout, decision.summary, [&](const StoredDecision& stored) {
    for (std::size_t i = 0; i < decision.summary.count; ++i) decision.turns[i] = load_cell<Turn>(stored, 1 + i);
    decision.user_count = std::min<std::uint64_t>(stored.words.back().load(std::memory_order_acquire), account_count);
    for (std::size_t i = 0; i < decision.user_count; ++i)
      decision.users[i] = load_cell<UserAccount>(stored, first_user + i);
  });
}

TurnView read_turn(const Layout& layout, std::size_t slot) noexcept {
  TurnView result;
  result.stamp = read_whole(layout, result.summary, [&](const StoredDecision& stored) {
    result.turn = slot < result.summary.count ? load_cell<Turn>(stored, 1 + slot) : Turn{};
  });
  return result;
}

Stamp successor(Stamp seen, std::size_t slot) noexcept {
  // Only this slot's owner can point the header at its buffers, so the one that `seen` does not name is free.
  const std::size_t buffer = (seen & buffer_mask) == 2 * slot ? 2 * slot + 1 : 2 * slot;
  return ((seen | buffer_mask) + 1) | buffer;
}

bool publish(Layout& layout, std::size_t slot, Stamp seen, const Decision& decision) noexcept {
  const Stamp stamp = successor(seen, slot);
  StoredDecision& stored = layout.decisions[stamp & buffer_mask];
  store_cell(stored, 0, decision.summary);
  for (std::size_t i = 0; i < decision.summary.count; ++i) store_cell(stored, 1 + i, decision.turns[i]);
  for (std::size_t i = 0; i < decision.user_count; ++i) store_cell(stored, first_user + i, decision.users[i]);
  stored.words.back().store(decision.user_count, std::memory_order_release);
  return layout.header.decision.compare_exchange_strong(seen, stamp);
}

}  // namespace cugate::board
