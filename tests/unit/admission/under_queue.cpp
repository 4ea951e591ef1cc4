// Jobs under `queue`, and reserves that several processes share, on seeded random cases.
#include <algorithm>
#include <random>

#include "shim/admission/order.hpp"
#include "tests/unit/catch.hpp"

namespace under_queue {
namespace {

using namespace cugate;
using namespace cugate::admission;

constexpr Size gib = 1 << 30, capacity = 16 * gib;
constexpr Time now = 1h;

// Jobs that are never idle. Each grows a GiB at a time to its size, and then ends.
struct Sweep {
  std::vector<Peer> jobs;
  std::vector<Size> sizes;
  bool can_move = true;
  int failed = 0, moves = 0;

  Usage usage() const { return {ledger::sum_of(jobs, &Peer::used), capacity}; }

  void hold(Peer& job, Size used, Size spilled) const {
    job.used = used;
    job.spilled = spilled;
    job.spillable = can_move ? used : 0;
    job.has_allocated = true;
    if (job.waits()) job.wanted = gib + spilled;
  }

  void ask(const Peer& asker, const Verdict& verdict) {
    Size missing = verdict.shortfall;
    for (const Peer& donor : verdict.donors) {
      Peer& job = *std::ranges::find(jobs, donor.slot, &Peer::slot);
      REQUIRE((job.priority < asker.priority || (job.waits() && job.joined_at > asker.joined_at)));
      const Size moved = std::min(missing, job.spillable);
      hold(job, job.used - moved, job.spilled + moved);
      missing -= moved;
      moves += moved != 0 ? 1 : 0;
    }
    REQUIRE((missing == 0 || !can_move));
  }

  void step(std::size_t index) {
    Peer& job = jobs[index];
    std::vector<Peer> others = jobs;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(index));
    const Size wanted = gib + job.spilled;
    const Verdict verdict = judge(others, job, usage(), now);
    const bool ends_stall = job.waits() && verdict.ends_stall && !can_move;
    if (job.used + job.spilled == sizes[job.slot]) {
      jobs = others;
    } else if (wanted + (ends_stall ? 0 : kept_from(others, job, wanted)) <= usage().free()) {
      job.waiting_since = {};
      hold(job, job.used + wanted, 0);
    } else if (!job.waits()) {
      std::tie(job.waiting_since, job.wanted, job.queues, job.resting) = std::tuple(now, wanted, true, true);
    } else if (verdict.step == Step::ask && can_move) {
      ask(job, verdict);
    } else if (ends_stall) {
      ++failed;
      jobs = others;
    }
  }
};

Sweep run_sweep(std::mt19937_64& random, bool can_move) {
  Sweep sweep{.can_move = can_move};
  for (std::size_t slot = 0, count = 2 + random() % 5; slot < count; ++slot) {
    const int priority = random() % 4 == 0 ? -1 : 0;
    sweep.jobs.push_back({.slot = slot, .priority = priority, .joined_at = Time(slot + 1), .last_active = now});
    sweep.sizes.push_back((1 + random() % 16) * gib);
  }
  for (int steps = 0; !sweep.jobs.empty(); ++steps) {
    REQUIRE(steps < 5000);
    sweep.step(random() % sweep.jobs.size());
  }
  return sweep;
}

}  // namespace

TEST_CASE("Growing jobs under queue all finish, and none takes from a busy or an older equal") {
  std::mt19937_64 random(3);
  int moves = 0;
  for (int round = 0; round < 200; ++round) moves += run_sweep(random, true).moves;
  REQUIRE(moves > 100);
}

TEST_CASE("Where nothing can move, they still do not wait for each other for ever, and one always finishes") {
  std::mt19937_64 random(4);
  int failed = 0;
  for (int round = 0; round < 200; ++round) {
    const Sweep sweep = run_sweep(random, false);
    REQUIRE(sweep.failed < static_cast<int>(sweep.sizes.size()));
    failed += sweep.failed;
  }
  REQUIRE(failed > 50);
}

TEST_CASE("A shared reserve keeps the same amount whoever looks, and a sharer may use all that is left") {
  std::mt19937_64 random(5);
  for (int round = 0; round < 500; ++round) {
    const Size reserve = (1 + random() % 8) * gib;
    std::vector<Peer> ranks(1 + random() % 4, {.reserve = reserve, .grant = board::Grant::held, .reserve_owner = 9});
    for (std::size_t slot = 0; slot < ranks.size(); ++slot) {
      ranks[slot].slot = slot;
      ranks[slot].used = random() % 4 * gib;
    }
    const Size left = excess(reserve, ledger::sum_of(ranks, &Peer::used));
    const std::size_t viewer = random() % (ranks.size() + 1);
    ledger::divide_shared_reserves(ranks, viewer);
    REQUIRE(ledger::claimed(ranks) == left);
    if (viewer < ranks.size()) REQUIRE(ledger::unfilled(ranks[viewer]) == left);
  }
}

}  // namespace under_queue
