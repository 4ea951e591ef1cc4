// Asking other processes to give memory back, and answering them. Any process that has the board mapped may ask.
//
// A request is one word in the inbox of the process that is asked. The asker puts it into an empty entry by CAS, and
// the owner empties the entry when it has evicted. So no request overwrites another, and a death leaves none half made.
#pragma once

#include <optional>
#include <vector>

#include "shim/board/board.hpp"

namespace cugate::board {

// Asks some processes to evict, each once and in order. It belongs to one thread.
class EvictionRequest {
 public:
  enum class State {
    pending,
    answered,
    stopped,  // it has no heartbeat, and will evict when it runs again
    ended,
  };

  // Asks nobody yet. `priority` is the asker's.
  EvictionRequest(const Board& board, Reason reason, int priority, std::vector<std::size_t> slots)
      : board_(&board), reason_(reason), priority_(priority), slots_(std::move(slots)) {}

  // Asks the next process for `wanted` once the last has answered, or is slow to. Never blocks: its owner polls it.
  // Returns false when no answer is to come.
  bool advance(std::uint64_t wanted);
  // Asks all at once for all that they can free, and waits for their answers. Returns the last one's state.
  State ask_all(Duration timeout);
  // Takes back what has not been answered. An eviction that has begun goes on.
  void withdraw();

  // Whether the process last asked has answered, so that it is worth looking at the GPU before advance().
  bool answered() { return !asked_.empty() && poll(asked_.back()) != State::pending; }
  // When a process that was asked was last seen to move memory to the host.
  Time moved_at() const { return moved_at_; }
  // By those that have answered, as they measured it.
  std::uint64_t freed();

 private:
  struct Asked {
    Slot* slot;
    std::uint32_t occupant;
    Request request;
    Time at;  // when it was asked, or last seen to move memory
    std::uint64_t spilled;
    bool has_moved = false;
    Inbox::Entry* entry = nullptr;  // null while the inbox is full
    std::optional<std::uint64_t> freed{};
  };

  void ask_next(std::uint64_t wanted);
  State poll(Asked& asked) const;

  const Board* board_;
  Reason reason_;
  int priority_;
  std::vector<std::size_t> slots_;
  std::vector<Asked> asked_;
  Time moved_at_{};
};

// Requests that one eviction answers together, since they have the same reason and priority. For the inbox's owner.
struct PendingRequests {
  Reason reason = Reason::oom;
  int priority = 0;
  std::uint64_t wanted = 0;
  std::vector<std::pair<Inbox::Entry*, Request>> entries;

  // The most urgent ones: by reason, and then by priority.
  static std::optional<PendingRequests> next(Inbox& inbox);
  void answer(std::uint64_t freed) const;
};

}  // namespace cugate::board
