#include <sys/stat.h>

#include <fstream>
#include <list>
#include <thread>

#include "shim/board/decision_store.hpp"
#include "shim/board/eviction.hpp"
#include "shim/board/member.hpp"
#include "tests/unit/catch.hpp"

using namespace cugate::board;
namespace fs = std::filesystem;

namespace {

struct Scratch {
  Scratch() {
    std::string name = "/dev/shm/cugate-unit-XXXXXX";
    dir = mkdtemp(name.data());
  }
  ~Scratch() { fs::remove_all(dir); }
  fs::path path() const { return board_path(dir, "GPU-test"); }
  OwnSlot& join() {
    return own_slots.emplace_back(path(), [&](OwnSlot&, bool is_first) { first = is_first; });
  }

  fs::path dir;
  std::list<OwnSlot> own_slots;
  bool first = false;
};

std::string refusal(Scratch& scratch) {
  try {
    scratch.join();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace

TEST_CASE("a slot is taken for as long as its mapping lives") {
  Scratch scratch;
  CHECK((scratch.join().index() == 0 && scratch.first));
  CHECK((scratch.join().index() == 1 && !scratch.first));
  const Board& board = scratch.own_slots.back().board();
  CHECK_FALSE(board.reap());
  scratch.own_slots.pop_front();
  CHECK(board.reap());
  CHECK_FALSE(board.layout().slots[0].present());
  CHECK(scratch.join().index() == 0);
}

TEST_CASE("a full board refuses the next process") {
  Scratch scratch;
  for (std::size_t i = 0; i < slot_count; ++i) scratch.join();
  CHECK(refusal(scratch).find("all 256 slots") != std::string::npos);
}

TEST_CASE("the file takes its directory's permissions, whatever the umask") {
  Scratch scratch;
  fs::permissions(scratch.dir, fs::perms(0770));
  const mode_t before = umask(077);
  scratch.join();
  umask(before);
  CHECK(fs::status(scratch.path()).permissions() == fs::perms(0660));
}

TEST_CASE("a foreign, newer or short file is refused by name") {
  Scratch scratch;
  scratch.join().header().version = 9;
  CHECK(refusal(scratch).find("not a cugate board of layout") != std::string::npos);
  scratch.own_slots.back().header().version = layout_version;
  scratch.own_slots.clear();
  fs::resize_file(scratch.path(), 4096);
  CHECK(refusal(scratch).find("wrong size") != std::string::npos);
  std::ofstream(scratch.path()) << "some other program's file";
  CHECK(refusal(scratch).find("not a cugate board") != std::string::npos);
}

TEST_CASE("racing writers lose no decision, and readers see none torn") {
  Scratch scratch;
  Layout& layout = scratch.join().layout();
  constexpr std::uint32_t each = 3000;
  std::atomic<int> torn = 0;
  const auto count_up = [&](std::size_t slot) {
    Decision decision{};
    for (std::uint32_t published = 0; published < each;) {
      const Stamp seen = read_decision(layout, decision);
      const std::uint32_t value = decision.turn(0).running_us;
      torn += decision.turn(slot_count - 1).running_us != value ? 1 : 0;
      decision.summary.count = slot_count;
      for (Turn& turn : decision.turns) turn.running_us = value + 1;
      published += publish(layout, slot, seen, decision) ? 1 : 0;
    }
  };
  { const std::jthread first(count_up, 0), second(count_up, 1), third(count_up, 255); }
  CHECK(torn == 0);
  CHECK(read_turn(layout, 7).turn.running_us == 3 * each);
}

TEST_CASE("a long name is cut between characters") {
  Text text;
  text.store(std::string(63, 'a') + "é");
  CHECK(text.load() == std::string(63, 'a'));
}

TEST_CASE("requests to evict say who asks, and none overwrites another") {
  Scratch scratch;
  Inbox& inbox = scratch.join().mine().inbox;
  const Board &low = scratch.join().board(), &high = scratch.join().board();
  EvictionRequest large(low, Reason::oom, -50, {0}), small(high, Reason::oom, 50, {0});
  EvictionRequest round(high, Reason::threshold, 50, {0}), withdrawn(low, Reason::oom, 0, {0});
  round.advance(7);
  large.advance(5000);
  withdrawn.advance(1);
  small.advance(30);
  withdrawn.withdraw();

  const PendingRequests first = PendingRequests::next(inbox).value();
  CHECK((first.priority == 50 && first.wanted == 30 && first.entries.at(0).second.asker == 2));
  first.answer(32);
  CHECK((small.answered() && small.freed() == 32 && !large.answered()));
  const PendingRequests second = PendingRequests::next(inbox).value();
  CHECK((second.priority == -50 && second.wanted == 5000 && second.entries.at(0).second.asker == 1));
  second.answer(4096);
  CHECK((large.freed() == 4096 && small.freed() == 32));
  CHECK(PendingRequests::next(inbox).value().reason == Reason::threshold);
}

TEST_CASE("a request that finds the inbox full is delivered later") {
  Scratch scratch;
  Inbox& inbox = scratch.join().mine().inbox;
  const Board& asker = scratch.join().board();
  for (std::size_t i = 0; i < Inbox::size; ++i) EvictionRequest(asker, Reason::oom, 0, {0}).advance(10);
  EvictionRequest late(asker, Reason::oom, 0, {0});
  late.advance(3);
  const PendingRequests all = PendingRequests::next(inbox).value();
  CHECK(all.wanted == 10 * Inbox::size);
  all.answer(0);
  CHECK_FALSE(late.answered());
  CHECK(PendingRequests::next(inbox).value().wanted == 3);
}
