#include "shim/memory/rescue.hpp"

#include <thread>

#include "shim/memory/canvass.hpp"
#include "shim/memory/counted.hpp"

namespace cugate::memory {
namespace {

using namespace std::chrono_literals;

constexpr CUresult out_of_memory = CUDA_ERROR_OUT_OF_MEMORY;
constexpr std::size_t most_holders = 16;

bool is_outranked(const Company& company) {
  return std::any_of(company.others.begin(), company.others.end(),
                     [&](const Peer& other) { return other.priority > company.me.priority; });
}

// A place in the queue of failed allocations.
class Starving {
 public:
  Starving(const Site& site, Size size, Time since) : site_(site), size_(size), since_(since) {}
  Starving(const Starving&) = delete;
  ~Starving() { site_.own_slot().mine().memory.starved_at = Time{}; }

  void publish() const {
    board::Memory& mine = site_.own_slot().mine().memory;
    mine.wanted = size_;
    mine.starved_at = since_;
    announce_claims(site_.own_slot());
  }

 private:
  const Site& site_;
  Size size_;
  Time since_;
};

}  // namespace

Rescue::Room Rescue::look(Size size) {
  Company company = read_company(site_.own_slot());
  const Size kept = kept_from(company.others, company.me, size);
  const Usage gpu = gauge_.usage();
  return {std::move(company), kept, excess(gpu.free(), kept), gpu};
}

bool Rescue::is_hopeless(const Room& room, Size size) {
  const auto& [me, others] = room.company;
  return !could_free(donors(others, me), excess(size + room.kept, room.gpu.free()));
}

bool Rescue::leaves_enough(Size size) {
  if (size == 0 || !may_have_claims(site_.own_slot())) return true;
  const Company company = read_company(site_.own_slot());
  const Size kept = kept_from(company.others, company.me, size);
  return kept == 0 || gauge_.usage().free() >= size + kept;
}

CUresult Rescue::run(Size size, Duration patience, const Attempt& attempt) {
  CUresult result = leaves_enough(size) ? attempt() : out_of_memory;
  // A neighbour that has only just died still has its claims on the board.
  if (result == out_of_memory && site_.own_slot().board().reap() && leaves_enough(size)) result = attempt();
  if (result != out_of_memory) return result;

  const Time arrival = base::now();
  if (patience > Duration::zero()) {
    const Counted waiter(waiters_);
    result = wait(size, arrival, arrival + patience, attempt);
  }
  log(size, result == CUDA_SUCCESS ? "rescued" : "failed", base::now() - arrival);
  return result;
}

CUresult Rescue::wait(Size size, Time arrival, Time deadline, const Attempt& attempt) {
  if (size > site_.device.capacity || read_company(site_.own_slot()).others.empty()) return out_of_memory;
  // It must not pause those whom it waits for. Nor may its other threads run ungated beside a higher priority.
  std::optional<gate::GateBypass> bypass;
  if (!is_outranked(read_company(site_.own_slot()))) bypass.emplace(site_.gate);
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

    if (!is_first_starved(room.company.others, room.company.me)) {
      if (is_beyond_reach(room.company.others, size, room.gpu)) return out_of_memory;
      continue;
    }
    if (!canvass) {
      if (is_hopeless(room, size)) return out_of_memory;
      canvass.emplace(site_.own_slot().board(), board::Reason::oom, donors(room.company.others, room.company.me));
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
  std::vector<Peer> peers = read_peers(board);
  std::sort(peers.begin(), peers.end(), [](const Peer& a, const Peer& b) { return a.used > b.used; });
  Size unmanaged = gauge_.poll().value_or(Usage{board.header().memory.used}).used;
  std::vector<log::Fields> holders;
  for (const Peer& peer : peers) {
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

}  // namespace cugate::memory
