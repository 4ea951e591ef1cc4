// Watches a board without joining or repairing it: `referee DIRECTORY MILLISECONDS`. It judges the decision in force at
// that interval, if it is not negative, and at each line of stdin. It answers each line with the board as JSON.
//
//   silence PID  makes its last heartbeat a day old, as if it had been stopped for that long
//   evict SLOT   asks for an eviction, as `cugate evict` does
//   rest SECONDS sets the back-off of a round of eviction that missed its target
#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "shim/board/decision_store.hpp"
#include "shim/board/eviction.hpp"

namespace {

using namespace cugate::board;

Decision decision;
Stamp judged = 0;
long decisions = 0, most_holders = 0;

// A group holds one permit between its processes.
void judge(const Board& board) {
  const Stamp stamp = read_decision(board.layout(), decision);
  long holders = 0;
  std::uint64_t last_group = 0;
  for (std::size_t i = 0; i < decision.summary.count; ++i) {
    const Slot& slot = board.layout().slots[i];
    const std::uint64_t group = slot.tenancy.demand.group;
    const Turn& turn = decision.turns[i];
    const bool holds = turn.status == Status::holding || turn.status == Status::yielding;
    if (!holds || turn.generation != static_cast<std::uint16_t>(slot.occupant)) continue;
    holders += group == 0 || group != last_group ? 1 : 0;
    if (group != 0) last_group = group;
  }
  most_holders = std::max(most_holders, holders);
  decisions += stamp != judged ? 1 : 0;
  judged = stamp;
}

void obey(const Board& board, const char* line) {
  char word[16] = "";
  long number = 0;
  std::sscanf(line, "%15s %ld", word, &number);
  if (std::strcmp(word, "rest") == 0) {
    board.header().memory.backoff = std::chrono::seconds(number);
    board.header().memory.next_round_at = cugate::base::now() + std::chrono::seconds(number);
  }
  board.each_member([&](std::size_t slot, Tenancy& member) {
    if (std::strcmp(word, "silence") == 0 && member.identity.pid == number) {
      member.demand.heartbeat = cugate::base::now() - std::chrono::hours(24);
    }
    if (std::strcmp(word, "evict") == 0 && static_cast<long>(slot) == number) {
      EvictionRequest(board, Reason::manual, 0, {slot}).advance(member.memory.used);
    }
  });
}

void show(const Board& board) {
  constexpr const char* statuses[] = {"idle", "waiting", "throttled", "holding", "yielding", "guest", "overdue"};
  const Header& header = board.header();
  const Duration backoff = header.memory.backoff;
  const Time next_round_at = header.memory.next_round_at;
  std::printf(R"({"decisions":%ld,"most_holders":%ld,"max_wait":%ld,"backoff":%ld,"next_round_in":%ld,"members":[)",
              decisions, most_holders, header.rules.max_wait.load().count(), backoff.count(),
              (next_round_at - cugate::base::now()).count());
  const char* comma = "";
  board.each_member([&](std::size_t slot, const Tenancy& member) {
    const Memory& memory = member.memory;
    const bool claims = memory.reserve != 0 || memory.pending != 0 || memory.wait.since.load() != Time{};
    std::printf(R"(%s{"slot":%zu,"pid":%d,"status":"%s","open":%d,"bypass":%d,"claims":%d,"used":%lu,"spilled":%lu})",
                comma, slot, member.identity.pid.load(), statuses[static_cast<int>(decision.turn(slot).status)],
                member.pause.level == PauseLevel::open, member.demand.bypass.load(), claims, memory.used.load(),
                memory.spilled.load());
    comma = ",";
  });
  long asked = 0;
  bool pressed = header.memory.used > header.rules.threshold;
  board.each_member([&](std::size_t, const Tenancy& member) {
    asked += member.inbox.asked;
    for (const Inbox::Entry& entry : member.inbox.entries) pressed |= entry.request.load() != Request{};
  });
  std::printf(R"(],"asked":%ld,"pressed":%d})"
              "\n",
              asked, pressed);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  std::optional<Board> board;
  for (pollfd input{STDIN_FILENO, POLLIN};;) {
    const bool asked = poll(&input, 1, std::atoi(argv[2])) > 0;
    if (asked && (!board || board->replaced())) {
      board.reset();
      for (const auto& path : list_boards(argv[1])) board.emplace(path, Board::Mode::look);
    }
    char line[64] = "";
    if (asked && read(STDIN_FILENO, line, sizeof line - 1) <= 0) return 0;
    if (board) judge(*board);
    if (!asked) continue;
    if (board) {
      obey(*board, line);
      show(*board);
    } else {
      std::puts(R"({"members":[]})");
    }
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "referee: %s\n", error.what());
  return 1;
}
