// The MemoryQueue's part for allocations: the check before each one, the wait after a failure, and the `oom` record.
#include <algorithm>
#include <optional>
#include <utility>

#include "shim/admission/memory_queue.hpp"
#include "shim/admission/under_quota.hpp"

namespace cugate::admission {
namespace {

constexpr CUresult out_of_memory = CUDA_ERROR_OUT_OF_MEMORY;
constexpr std::size_t most_holders = 16;

}  // namespace

bool MemoryQueue::leaves_enough(Size size) {
  if (size == 0 || (gpu_.mine().quota == 0 && !ledger::may_have_claims(gpu_.slot()))) return true;
  const auto [me, others] = gpu_.peers();
  if (!fits_quota(others, me, size)) return false;
  const Size kept = kept_from(others, me, size);
  return kept == 0 || probe_.usage().free() >= size + kept;
}

CUresult MemoryQueue::allocate(Size size, Duration patience, const Attempt& attempt) {
  CUresult result = leaves_enough(size) ? attempt() : out_of_memory;
  // A neighbour that has only just died still has its claims on the board.
  if (result == out_of_memory && gpu_.slot().board().reap() && leaves_enough(size)) result = attempt();
  if (result != out_of_memory) return result;

  // The allocation has failed.
  const Time arrival = base::now();
  const Size quota = gpu_.mine().quota;
  const bool could_fit = size <= (quota != 0 ? quota : gpu_.device.capacity);
  if (patience > Duration::zero() && could_fit) result = rescue(size, patience, attempt);
  const auto is_over_quota = [&] {
    const auto [me, others] = gpu_.peers();
    return !fits_quota(others, me, size);
  };
  const bool over_quota = result == out_of_memory && quota != 0 && is_over_quota();
  log(size, result == CUDA_SUCCESS ? "rescued" : over_quota ? "quota" : "failed", base::now() - arrival);
  if (result == out_of_memory && !over_quota) explain_refusal(size);
  return result;
}

CUresult MemoryQueue::rescue(Size size, Duration patience, const Attempt& attempt) {
  const auto waiter = count_waiter();
  const ledger::PeerSnapshot peers = gpu_.peers();
  if (peers.others.empty()) return out_of_memory;
  // It must not pause those whom it waits for. Nor may its other threads run ungated beside a higher priority.
  const auto outranks = [&](const Peer& other) { return other.priority > peers.me.priority; };
  std::optional<gate::GateBypass> bypass;
  if (std::none_of(peers.others.begin(), peers.others.end(), outranks)) bypass.emplace(gate_);

  // wait() asks the neighbours, and calls `take` at each look. The call is made again only when the room has changed.
  CUresult result = out_of_memory;
  std::optional<Size> failed_with;  // the memory that was available at the last attempt
  const auto take = [&](const Look& look) {
    const Size available = look.verdict.available;
    // A pool may need less than `size`, so each answer is worth an attempt.
    const bool harmless = look.verdict.kept == 0 && !look.over_quota;
    const bool promising = available >= size || (harmless && (look.answered || look.last));
    if (promising && std::exchange(failed_with, available) != available) result = attempt();
    return result == out_of_memory ? Progress::none : Progress::done;
  };
  wait({Need::allocation, patience, [size] { return size; }, take});
  return result;
}

// The user sees free memory in nvidia-smi, and nobody who holds it.
void MemoryQueue::explain_refusal(Size size) {
  const ledger::PeerSnapshot peers = gpu_.peers();
  const auto is_ahead = [&](const Peer& other) { return ledger::starts_after(peers.me, other); };
  if (std::none_of(peers.others.begin(), peers.others.end(), is_ahead) || probe_.usage().free() < size) return;
  if (explained_.exchange(true)) return;
  base::tell_user("the free memory of " + gpu_.device.name +
                  " is kept for a job that `cugate status` shows as queued; give this one a memory_reserve to wait "
                  "its turn, or a higher priority");
}

void MemoryQueue::log(Size wanted, std::string_view outcome, Duration waited) {
  if (outcome == "quota") {
    gpu_.tell_once("an allocation would take this user past their memory_quota of " +
                   ledger::size_text(gpu_.mine().quota) + " on " + gpu_.device.name +
                   "; end one of the user's programs, or give this one a memory_reserve to wait its turn");
  }
  const Time now = base::now();
  if (outcome != "rescued") {
    const Time allowance = std::max(log_allowance_.load(), now);
    if (allowance > now + 4s) return;
    log_allowance_ = allowance + 200ms;
  }
  const board::Board& board = gpu_.slot().board();
  std::vector<Peer> peers = ledger::read_peers(board);
  std::sort(peers.begin(), peers.end(), [](const Peer& a, const Peer& b) { return a.used > b.used; });
  const Size unmanaged =
      ledger::unmanaged_memory(board, probe_.poll().value_or(Usage{board.header().memory.used}).used);
  std::vector<log::Fields> holders;
  for (const Peer& peer : peers) {
    if (peer.used == 0 || holders.size() == most_holders) continue;
    const board::Identity& who = board.layout().slots[peer.slot].tenancy.identity;
    holders.push_back(
        log::Fields().number("pid", who.pid.load()).text("name", who.name.load()).number("memory", peer.used));
  }
  log::Fields fields = gpu_.record().number("wanted", wanted).text("outcome", outcome).time("waited_us", waited);
  fields.list("holders", holders).number("unmanaged", unmanaged);
  gpu_.write("oom", fields, outcome == "rescued" ? log::Level::info : log::Level::warning);
}

}  // namespace cugate::admission
