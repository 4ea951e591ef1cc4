#include "shim/ledger/policy.hpp"

#include <random>

#include "shim/ledger/nvml_snapshot.hpp"
#include "shim/ledger/peers.hpp"
#include "shim/ledger/sizes.hpp"
#include "tests/unit/catch.hpp"

using namespace cugate;
using namespace cugate::ledger;
using namespace std::chrono_literals;

namespace {

constexpr Size mib = 1 << 20, gib = 1 << 30;

struct Dice {
  std::mt19937_64 engine{7};
  Size upto(Size most) { return engine() % (most + 1); }

  // Few distinct values, so that ties are common.
  std::vector<Peer> peers() {
    std::vector<Peer> made(1 + upto(7));
    for (std::size_t slot = 0; slot < made.size(); ++slot) {
      made[slot] = {.slot = slot,
                    .priority = static_cast<int>(upto(2)) - 1,
                    .last_active = Time(upto(3)),
                    .responsive = upto(5) != 0,
                    .reach = static_cast<board::Reach>(upto(2)),
                    .used = upto(3) * gib};
    }
    return made;
  }
};

std::vector<Peer> without(std::vector<Peer> peers, std::size_t slot) {
  std::erase_if(peers, [&](const Peer& peer) { return peer.slot == slot; });
  return peers;
}

}  // namespace

TEST_CASE("Donors are living, of no higher priority, and asked lowest first and then longest idle") {
  Dice dice;
  for (int round = 0; round < 500; ++round) {
    const std::vector<Peer> all = dice.peers(), others = without(all, 0), asked = donors(others, all[0]);
    const auto eligible = [&](const Peer& peer) {
      const bool has_some = peer.reach == board::Reach::any || (peer.reach == board::Reach::own && peer.used != 0);
      return peer.responsive && peer.priority <= all[0].priority && has_some;
    };
    REQUIRE(std::all_of(asked.begin(), asked.end(), eligible));
    REQUIRE(std::ssize(asked) == std::count_if(others.begin(), others.end(), eligible));
    REQUIRE(std::is_sorted(asked.begin(), asked.end(), [](const Peer& a, const Peer& b) {
      return std::tie(a.priority, a.last_active) < std::tie(b.priority, b.last_active);
    }));
  }
}

TEST_CASE("What is shown as free fits in the limit and on the card") {
  Dice dice;
  for (int round = 0; round < 2000; ++round) {
    const Usage card{dice.upto(12), 10};
    const Size limit = dice.upto(14), own = dice.upto(14);
    const Usage view = shown(card, limit, own);
    REQUIRE((view.used <= view.capacity && view.capacity <= card.capacity));
    REQUIRE(view.free() <= card.free());
    REQUIRE((limit == 0 || view.free() <= excess(limit, own)));
  }
}

TEST_CASE("The back-off doubles from ten seconds to an hour, whatever the board holds") {
  CHECK(next_backoff(0s) == 10s);
  CHECK(next_backoff(10s) == 20s);
  CHECK(next_backoff(Duration::max()) == 1h);
  CHECK(next_backoff(Duration::min()) == 10s);
}

TEST_CASE("Sizes follow the driver's pages, and never overflow") {
  CHECK(page_slack(4 * mib) == 0);
  CHECK(page_slack(mib + 1) == mib - 1);
  CHECK(page_slack(1) == 511);
  CHECK(page_slack(768 << 10) == 256 << 10);
  CHECK(pitched_size(1000, 10) == 10240);
  CHECK(pitched_size(~Size{0}, ~Size{0}) == largest_size);
  CHECK(array_size({4, 4, 0, CU_AD_FORMAT_HALF, 2, 0}, 3) == (16 + 4 + 1) * 4);
  CHECK(array_size({4, 4, 6, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_CUBEMAP}, 2) == (16 + 4) * 6 * 4);
  CHECK(array_size({4, 4, 0, CU_AD_FORMAT_BC1_UNORM, 4, 0}) == 8);
  CHECK(array_size({4, 4, 0, CU_AD_FORMAT_BC7_UNORM, 4, 0}) == 16);
  CHECK(array_size({4, 4, 0, CU_AD_FORMAT_NV12, 3, 0}) == 24);
  CHECK(array_size({4, 4, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SPARSE}) == 0);
}

TEST_CASE("A process finds itself among the PIDs of another namespace") {
  const NvmlSnapshot before{{{900, 5 * gib}}, 5 * gib};
  const NewContext alone = find_new_context(before, {{{900, 9 * gib}, {901, 500 * mib}}, 9 * gib + 500 * mib});
  CHECK((alone.pid == 901 && alone.context == 500 * mib));
  const NewContext crowd = find_new_context(before, {{{900, 5 * gib}, {901, 600 * mib}, {902, 500 * mib}}, 7 * gib});
  CHECK((!crowd.pid && crowd.context == 500 * mib));
  const NewContext sandbox = find_new_context({}, {{{1, 500 * mib}}, 500 * mib});
  CHECK((!sandbox.pid && sandbox.context == 500 * mib));
  CHECK_FALSE(figure_of({{{1, gib}, {1, gib}}}, 1));
  CHECK(only_plausible_figure({{{900, 9 * gib}, {901, 5 * gib}}}, 4 * gib) == 5 * gib);
  CHECK_FALSE(only_plausible_figure({{{900, 5 * gib}, {901, 5 * gib}}}, 4 * gib));
}
