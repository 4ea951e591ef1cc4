// The MemoryQueue's part for allocations: the check before each one, the wait after a failure, and the `oom` record.
#include <algorithm>
#include <optional>
#include <utility>

#include "shim/admission/explain.hpp"
#include "shim/admission/memory_queue.hpp"
#include "shim/admission/under_quota.hpp"
#include "shim/ledger/evictor_thread.hpp"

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

CUresult MemoryQueue::allocate(Size size, Duration patience, const Attempt& attempt,
                               const std::function<bool()>& will_retry) {
  CUresult result = leaves_enough(size) ? attempt() : out_of_memory;
  // A neighbour that has only just died still has its claims on the board.
  if (result == out_of_memory && gpu_.slot().board().reap() && leaves_enough(size)) result = attempt();
  if (result != out_of_memory) return result;

  // The allocation has failed. The caller's own cache goes before a neighbour's live data, and before a long wait.
  const Time arrival = base::now();
  const bool retries = will_retry && will_retry();
  const bool queues = patience > Duration::zero() && gpu_.settings()->process.queue;
  ledger::PeerSnapshot peers = gpu_.peers();
  const auto own_cache_first = [&] {
    const auto& [me, others] = peers;
    const Size missing = excess(size + kept_from(others, me, size), probe_.usage().free());
    if (queues) return missing != 0 || !fits_quota(others, me, size);
    return missing != 0 && missing <= excess(me.used, me.context) && spillable_by(ledger::donors(others, me)) != 0;
  };
  if (retries && own_cache_first()) {
    log(size, "retry", {});
    return result;
  }

  const Size most = peers.me.quota != 0 ? peers.me.quota : gpu_.device.capacity;
  // Beside what it holds already, if it had the GPU to itself.
  const bool fits_alone = size + peers.me.resident() + peers.me.spilled <= most;
  const bool may_get_room = queues ? fits_alone : !peers.others.empty() && size <= most;
  if (patience > Duration::zero() && may_get_room) result = rescue(size, patience, queues, attempt);
  if (result == out_of_memory) peers = gpu_.peers();
  const bool over_quota = result == out_of_memory && !fits_quota(peers.others, peers.me, size);
  log(size, result == CUDA_SUCCESS ? "rescued" : over_quota ? "quota" : "failed", base::now() - arrival);
  if (result != out_of_memory || retries || ledger::this_evictor_thread != nullptr) return result;

  if (over_quota) {
    explain_quota(gpu_);
  } else if (fits_alone) {
    explain_failure(gpu_, peers, probe_.usage(), size);
  } else if (queues) {
    explain_never_fits(gpu_, peers.me, size);
  }
  return result;
}

CUresult MemoryQueue::rescue(Size size, Duration patience, bool queues, const Attempt& attempt) {
  const auto waiter = count_waiter();
  // It must not pause those whom it asks. Nor may its other threads run ungated beside a higher priority, or through a
  // long rest.
  std::optional<gate::GateBypass> bypass;
  const auto follow_gate = [&](const Look& look) {
    const auto outranks = [&](const Peer& other) { return other.priority > look.peers.me.priority; };
    if (look.peers.me.resting || std::ranges::any_of(look.peers.others, outranks)) {
      bypass.reset();
    } else if (!bypass) {
      bypass.emplace(gate_);
    }
  };

  // Under `queue` its own memory may move out while it waits, and it needs room for that again. If the bare size is
  // free and still refused, it needs a margin too.
  Size margin = 0;
  const auto needed = [&] { return size + (queues ? gpu_.mine().spilled.load() : 0); };

  // wait() asks the neighbours, and calls `take` at each look. The call is made again only when the room has changed.
  CUresult result = out_of_memory;
  std::optional<Size> failed_with;  // the memory that was available at the last attempt
  const auto take = [&](const Look& look) {
    follow_gate(look);
    const Size available = look.verdict.available;
    // A pool may need less than `size`, so each answer is worth an attempt.
    const bool harmless = look.verdict.kept == 0 && !look.over_quota && (look.last || needed() == size);
    const bool promising = available >= needed() || (harmless && (look.answered || look.last));
    if (promising && std::exchange(failed_with, available) != available) result = attempt();
    if (queues && available >= needed()) margin = ledger::headroom(gpu_.device.capacity) / 2;
    return result == out_of_memory ? Progress::none : Progress::done;
  };
  wait({Need::allocation, patience, [&] { return needed() + margin; }, take});
  return result;
}

void MemoryQueue::log(Size wanted, std::string_view outcome, Duration waited) {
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
  gpu_.write("oom", fields, outcome == "rescued" || outcome == "retry" ? log::Level::info : log::Level::warning);
}

}  // namespace cugate::admission
