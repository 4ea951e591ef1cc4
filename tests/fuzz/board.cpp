// A board with damaged words, through the gate, the memory policy and the command.
#include <cstring>

#include "shim/admission/circle.hpp"
#include "shim/board/eviction.hpp"
#include "shim/gate/policy/arbiter.hpp"
#include "shim/gate/policy/slices.hpp"
#include "shim/ledger/peers.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tools/cugate/live/cells.hpp"
#include "tools/cugate/live/exposition.hpp"
#include "tools/cugate/live/members.hpp"

namespace cugate::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t members = 3;

// What the owners write. The decision is left as it is.
void make_healthy(board::Layout& layout) {
  board::Header& header = layout.header;
  std::construct_at(&header.rules);
  std::construct_at(&header.memory);
  header.rules.permits = header.rules.preempt = 1;
  header.rules.quantum = 20ms;
  header.rules.max_wait = 1h;
  header.memory.capacity = 1ULL << 33;
  header.extent = members;
  for (std::size_t i = 0; i < members; ++i) {
    layout.slots[i].occupant = 1;
    board::Tenancy& tenancy = *std::construct_at(&layout.slots[i].tenancy);
    tenancy.demand.heartbeat = base::now();
    tenancy.demand.weight = tenancy.demand.max_share = 1000;
    tenancy.demand.wants = 1;
    tenancy.memory.used = 1ULL << 30;
    tenancy.memory.reach = board::Reach::own;
  }
}

// Takes the next bytes, and zeros once they run out.
template <class T>
T take(std::string_view& input) {
  T value{};
  input.remove_prefix(input.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

std::uint64_t damaging_word(std::string_view& input) {
  const std::uint64_t small = std::int64_t{take<std::uint8_t>(input)} - 128;
  const std::array<std::uint64_t, 5> near{small, small + INT64_MAX, small + INT32_MAX, (small + INT32_MAX) << 32,
                                          base::now().count() + small * 20'000};
  const std::size_t choice = take<std::uint8_t>(input) % (near.size() + 1);
  return choice < near.size() ? near[choice] : take<std::uint64_t>(input);
}

void damage(board::Layout& layout, std::string_view input) {
  const auto bytes_of = [](auto& part) { return std::span<char>(reinterpret_cast<char*>(&part), sizeof part); };
  const std::span<char> decision = bytes_of(layout.decisions[layout.header.decision % layout.decisions.size()]);
  while (!input.empty()) {
    board::Slot& slot = layout.slots[take<std::uint8_t>(input) % members];
    const std::array parts{bytes_of(layout.header), bytes_of(slot.tenancy.demand), bytes_of(slot.tenancy.memory),
                           bytes_of(slot), decision.first(sizeof(board::Summary) + members * sizeof(board::Turn))};
    const std::span<char> part = parts[take<std::uint8_t>(input) % parts.size()];
    const std::size_t offset = take<std::uint8_t>(input) % (part.size() / 8) * 8;
    const std::uint64_t word = damaging_word(input);
    std::memcpy(&part[offset], &word, sizeof word);
  }
}

void ask_memory_policy(const board::OwnSlot& own_slot) {
  using namespace ledger;
  const auto [me, others] = snapshot_peers(own_slot.board());
  const Usage gpu{own_slot.header().memory.used, 1ULL << 33};
  admission::judge(others, me, gpu, base::now());
  admission::reserve_need(others, me, gpu.capacity);
  admission::break_circle({{gpu.capacity, read_peers(own_slot.board())}});
  if (const auto requests = board::PendingRequests::next(own_slot.mine().inbox)) requests->answer(0);
  const Usage view = shown({gpu.used + claimed(others), gpu.capacity}, me.limit,
                           read_group(own_slot.board(), own_slot.mine().demand.group).used);
  require(view.used <= view.capacity && view.capacity <= gpu.capacity, "free <= total <= the card");
  require(next_backoff(own_slot.header().memory.backoff) <= 1h, "eviction rests for an hour at most");
}

void show(const board::Board& board) {
  const live::Gpu gpu{.name = board.header().gpu_name.load(),
                      .quantum = board.header().rules.quantum,
                      .used = board.header().memory.used,
                      .processes = live::read_members(board)};
  live::exposition({.gpus = {gpu}});
  text::Line line = live::heading(gpu).add(live::rules(gpu));
  for (const live::Process& process : gpu.processes) {
    line.add(process.title()).add(live::state_cell(process.state)).add(live::size_cell(process.memory));
    line.add(live::idle_cell(process)).add(live::behind_cell(gpu, process));
  }
  const std::string shown = line.render(false);
  require(is_one_line(std::string_view(shown).substr(0, shown.size() - 1)), "names on a board stay text");
}

}  // namespace

void board_contents(std::string_view input) {
  static board::Member member(board::board_path(scratch(), "GPU-fuzz"), [](board::OwnSlot&, bool) {});
  static gate::Arbiter arbiter(member);
  board::Layout& layout = member.own_slot().layout();
  layout.header.decision = 0;
  std::construct_at(layout.decisions.data());
  make_healthy(layout);
  arbiter.decide();

  damage(layout, input);
  show(member.own_slot().board());
  ask_memory_policy(member.own_slot());
  gate::Snapshot snapshot;
  board::Decision decision;
  gate::take_snapshot(member.own_slot(), snapshot);
  board::read_decision(layout, decision);
  require(gate::choose_slices(snapshot, decision, 0, {board::Strangers::none}, base::now()).compute <= gate::long_slice,
          "no slice is longer than 10 ms");
  arbiter.assess_pause_needs();
  arbiter.repair();
  arbiter.decide();
  arbiter.decide();

  make_healthy(layout);
  arbiter.decide();
  board::read_decision(layout, decision);
  const auto runs = [](const board::Turn& turn) { return board::uses_gpu(turn.status); };
  require(std::any_of(decision.turns.begin(), decision.turns.begin() + members, runs),
          "somebody runs once the owners have written their slots again");
}

}  // namespace cugate::fuzz
