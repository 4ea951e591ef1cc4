#include "shim/admission/rescue.hpp"

#include <thread>

#include "shim/admission/canvass.hpp"
#include "shim/ledger/counted.hpp"

namespace cugate::admission {
namespace {

using namespace std::chrono_literals;

constexpr CUresult out_of_memory = CUDA_ERROR_OUT_OF_MEMORY;
constexpr std::size_t most_holders = 16;

bool is_outranked(const ledger::PeerSnapshot& snapshot) {
  return std::any_of(snapshot.others.begin(), snapshot.others.end(),
                     [&](const ledger::Peer& other) { return other.priority > snapshot.me.priority; });
}

// A place in the queue of failed allocations.
class Starving {
 public:
  Starving(const ledger::Site& site, Size size, Time since) : site_(site), size_(size), since_(since) {}
  Starving(const Starving&) = delete;
  ~Starving() { site_.own_slot().mine().memory.starved_at = Time{}; }

  void publish() const {
    board::Memory& mine = site_.own_slot().mine().memory;
    mine.wanted = size_;
    mine.starved_at = since_;
    ledger::announce_claims(site_.own_slot());
  }

 private:
  const ledger::Site& site_;
  Size size_;
  Time since_;
};

}  // namespace

Rescue::Room Rescue::look(Size size) {
  ledger::PeerSnapshot snapshot = ledger::snapshot_peers(site_.own_slot());
  const Size kept = ledger::kept_from(snapshot.others, snapshot.me, size);
  const Usage gpu = probe_.usage();
  return {std::move(snapshot), kept, excess(gpu.free(), kept), gpu};
}

bool Rescue::is_hopeless(const Room& room, Size size) {
  const auto& [me, others] = room.snapshot;
  return !ledger::could_free(ledger::donors(others, me), excess(size + room.kept, room.gpu.free()));
}

bool Rescue::leaves_enough(Size size) {
  if (size == 0 || !ledger::may_have_claims(site_.own_slot())) return true;
  const ledger::PeerSnapshot snapshot = ledger::snapshot_peers(site_.own_slot());
  const Size kept = ledger::kept_from(snapshot.others, snapshot.me, size);
  return kept == 0 || probe_.usage().free() >= size + kept;
}

CUresult Rescue::run(Size size, Duration patience, const Attempt& attempt) {
  CUresult result = leaves_enough(size) ? attempt() : out_of_memory;
  // A neighbour that has only just died still has its claims on the board.
  if (result == out_of_memory && site_.own_slot().board().reap() && leaves_enough(size)) result = attempt();
  if (result != out_of_memory) return result;

  const Time arrival = base::now();
  if (patience > Duration::zero()) {
    const ledger::Counted waiter(waiters_);
    result = wait(size, arrival, arrival + patience, attempt);
  }
  log(size, result == CUDA_SUCCESS ? "rescued" : "failed", base::now() - arrival);
  return result;
}

CUresult Rescue::wait(Size size, Time arrival, Time deadline, const Attempt& attempt) {
  if (size > site_.device.capacity || ledger::snapshot_peers(site_.own_slot()).others.empty()) return out_of_memory;
  // It must not pause those whom it waits for. Nor may its other threads run ungated beside a higher priority.
  std::optional<gate::GateBypass> bypass;
  if (!is_outranked(ledger::snapshot_peers(site_.own_slot()))) bypass.emplace(site_.gate);
  const std::unique_lock turn(turn_, deadline - arrival);
  if (!turn) return out_of_memory;
  const Starving starving(site_, size, arrival);
  std::optional<Canvass> canvass;
  std::optional<Size> failed_with;  // the memory that was available at the last attempt

  for (bool last = false;; std::this_thread::sleep_for(1ms)) {
    starving.publish();
    const bool answered = canvass && canvass->answered();
    const Room room = look(size);
    // A pool may need less than `size`, so each answer is worth an attempt.
    const bool promising = room.available >= size || (room.kept == 0 && (answered || last));
    if (promising && failed_with != room.available) {
      if (const CUresult result = attempt(); result != out_of_memory) return result;
      failed_with = room.available;
    }
    if (last || base::now() >= deadline) return out_of_memory;

    if (!ledger::is_first_starved(room.snapshot.others, room.snapshot.me)) {
      if (ledger::is_beyond_reach(room.snapshot.others, size, room.gpu)) return out_of_memory;
      continue;
    }
    if (!canvass) {
      if (is_hopeless(room, size)) return out_of_memory;
      canvass.emplace(site_.own_slot().board(), board::Reason::oom,
                      ledger::donors(room.snapshot.others, room.snapshot.me));
    }
    // An answer that came since the look has not been tried yet.
    if (answered != canvass->answered()) continue;
    if (canvass->advance(std::max(excess(size + room.kept, room.gpu.free()), page))) continue;
    last = canvass->freed() == 0;
    canvass.reset();
  }
}

void Rescue::log(Size wanted, std::string_view outcome, Duration waited) {
  const Time now = base::now();
  if (outcome != "rescued") {
    const Time allowance = std::max(log_allowance_.load(), now);
    if (allowance > now + 4s) return;
    log_allowance_ = allowance + 200ms;
  }
  const board::Board& board = site_.own_slot().board();
  std::vector<ledger::Peer> peers = ledger::read_peers(board);
  std::sort(peers.begin(), peers.end(), [](const ledger::Peer& a, const ledger::Peer& b) { return a.used > b.used; });
  Size unmanaged = probe_.poll().value_or(Usage{board.header().memory.used}).used;
  std::vector<log::Fields> holders;
  for (const ledger::Peer& peer : peers) {
    unmanaged = excess(unmanaged, peer.used);
    if (peer.used == 0 || holders.size() == most_holders) continue;
    const board::Identity& who = board.layout().slots[peer.slot].tenancy.identity;
    holders.push_back(
        log::Fields().number("pid", who.pid.load()).text("name", who.name.load()).number("memory", peer.used));
  }
  site_.log.write("oom",
                  site_.record()
                      .number("wanted", wanted)
                      .text("outcome", outcome)
                      .time("waited_us", waited)
                      .list("holders", holders)
                      .number("unmanaged", unmanaged),
                  outcome == "rescued" ? log::Level::info : log::Level::warning);
}

}  // namespace cugate::admission
