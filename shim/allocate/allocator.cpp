#include "shim/allocate/allocator.hpp"

#include "shim/admission/ctrl_c.hpp"
#include "shim/ledger/evictor_thread.hpp"
#include "shim/ledger/local_memory.hpp"

namespace cugate::allocate {
namespace {

// What to ask the neighbours for when a context does not fit. Its true size is known only once it exists.
constexpr Size context_guess = 600 << 20;

// By the board's last figure, with a margin for its age.
bool is_close_to_claims(const board::OwnSlot& own_slot) {
  if (!ledger::may_have_claims(own_slot)) return false;
  const board::GpuMemory& gpu = own_slot.header().memory;
  const ledger::PeerSnapshot snapshot = ledger::snapshot_peers(own_slot);
  const Size kept = admission::kept_from(snapshot.others, snapshot.me, context_guess);
  return kept != 0 && excess(gpu.capacity, gpu.used) < kept + 2 * context_guess;
}

}  // namespace

void Allocator::configure(const config::ProcessSettings& settings) {
  ledger_.set_limit(ledger::limit_of(settings, device_.capacity));
  oom_wait_ = std::chrono::ceil<Duration>(settings.oom_wait);
  reserve_size_ = settings.memory_reserve.value_or(config::Amount{}).of({device_.capacity}).count;
}

// A neighbour may be waiting for the evictor that allocates.
Duration Allocator::patience() const {
  return ledger::this_evictor_thread != nullptr ? Duration::zero() : oom_wait_.load();
}

Allocator::Allocation Allocator::allocate(Size size, const Attempt& attempt) {
  Allocation allocation = admit(size, attempt);
  if (allocation.hold) check_threshold(size);
  return allocation;
}

// The limit, and then the driver and the queue. MemoryQueue::allocate() makes the first attempt too.
Allocator::Allocation Allocator::admit(Size size, const Attempt& attempt) {
  size = std::min(size, largest_size);
  std::optional<ledger::Ledger::Hold> held = hold_under_limit(size);
  if (!held) return {CUDA_ERROR_OUT_OF_MEMORY};
  // cuMemCreate needs no context. Then only NVML has the GPU's figures, and the queue would ask for them under a lock.
  if (!probe_.has_context()) probe_.load_nvml();
  const auto with_postponed = [&] {
    const CUresult result = attempt();
    return result == CUDA_ERROR_OUT_OF_MEMORY && caches_.free_postponed() ? attempt() : result;
  };
  const CUresult result = queue_.allocate(size, patience(), std::cref(with_postponed));
  return result == CUDA_SUCCESS ? Allocation{result, std::move(held)} : Allocation{result};
}

std::optional<ledger::Ledger::Hold> Allocator::hold_under_limit(Size size) {
  if (ledger::this_evictor_thread != nullptr) ledger::this_evictor_thread->allocated = true;
  if (std::optional<ledger::Ledger::Hold> held = ledger_.hold(size)) return held;
  if (size <= ledger_.limit()) release_caches();
  std::optional<ledger::Ledger::Hold> held = ledger_.hold(size);
  if (!held) queue_.log(size, "limit", {});
  return held;
}

// As the driver does before it fails an allocation.
void Allocator::release_caches() {
  caches_.free_postponed();
  if (caches_.can_release()) caches_.trim();
  probe_.measure();
}

Allocator::Allocation Allocator::allocate_lazily(Size size, const Attempt& attempt) {
  std::optional<ledger::Ledger::Hold> held = hold_under_limit(std::min(size, largest_size));
  const CUresult result = held ? attempt() : CUDA_ERROR_OUT_OF_MEMORY;
  return result == CUDA_SUCCESS ? Allocation{result, std::move(held)} : Allocation{result};
}

// From the last figure and what this process has taken since: asking the driver would cost more than the ledger does.
void Allocator::check_threshold(Size grown) {
  const board::OwnSlot& own_slot = member_.own_slot();
  const board::Header& header = own_slot.header();
  if (probe_.estimate() + grown > header.rules.threshold && base::now() >= header.memory.next_round_at.load())
    own_slot.mine().wakeups.memory.wake();
}

CUresult Allocator::create_context(const Attempt& create) {
  const Size reserve = reserve_size_.load();
  // NVML takes much host memory. Without a limit or a reserve, an estimate of the context's size will do.
  const bool size_matters = reserve != 0 || ledger_.limit() != 0;
  const bool beside_claims = reserve == 0 && is_close_to_claims(member_.own_slot());
  if (size_matters || beside_claims) probe_.load_nvml();
  std::unique_lock lock = admission::lock_unless_interrupted(creating_);
  if (!lock || !reserve_.claim(reserve, ledger_.limit())) return CUDA_ERROR_OUT_OF_MEMORY;
  ledger::NvmlSnapshot before;
  Size unmanaged = 0;
  const Attempt attempt = [&] {
    if (size_matters) before = probe_.nvml_snapshot();
    unmanaged = probe_.unmanaged();
    return create();
  };
  const Size usual = beside_claims ? ledger::usual_context(ledger::snapshot_peers(member_.own_slot()).others) : 0;
  CUresult result = queue_.leaves_enough(usual) ? attempt() : CUDA_ERROR_OUT_OF_MEMORY;
  if (result == CUDA_ERROR_OUT_OF_MEMORY && !size_matters) {
    lock.unlock();
    probe_.load_nvml();  // without a context, only NVML can show room appearing
    lock = admission::lock_unless_interrupted(creating_);
    if (!lock) return result;
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    result = queue_.allocate(std::min(std::max(context_guess, usual), device_.capacity), patience(), attempt);
  if (result == CUDA_SUCCESS) size_matters ? probe_.context_created(before) : probe_.estimate_context(unmanaged);
  reserve_.arrived();
  member_.own_slot().mine().wakeups.memory.wake();
  return result;
}

CUresult Allocator::set_context_limit(CUlimit which, Size value, const Attempt& attempt) {
  if (which == CU_LIMIT_MALLOC_HEAP_SIZE || which == CU_LIMIT_PRINTF_FIFO_SIZE)
    return allocate_lazily(excess(value, ledger::context_limit(which)), attempt).result;
  if (which != CU_LIMIT_STACK_SIZE) return attempt();
  const CUdevice device = device_.ordinal;
  const Size growth =
      excess(ledger::local_memory(device, value), ledger::local_memory(device, ledger::context_limit(which)));
  const Allocation allocation = growth != 0 ? allocate(growth, attempt) : Allocation{attempt()};
  probe_.refresh_local();
  return allocation.result;
}

std::optional<Usage> Allocator::shown(const ledger::ReadUsage& read, bool spills) {
  const board::OwnSlot& own_slot = member_.own_slot();
  const ledger::Readings::Reader reader{.board = own_slot.board(),
                                        .priority = own_slot.mine().demand.priority,
                                        .limit = ledger_.limit(),
                                        .patience = oom_wait_.load(),
                                        .spills = spills,
                                        .may_ask = ledger::this_evictor_thread == nullptr,
                                        .holds_nothing = ledger_.allocated() == 0};
  // The first reading waits for neighbours, perhaps with the GIL. One that does the same must not wait for this
  // process.
  std::optional<ledger::Counted> waiter;
  if (!has_read_.exchange(true)) queue_.count_waiter(waiter);
  return readings_.take(reader, [&]() -> std::optional<ledger::Readings::Figures> {
    probe_.refresh_pools();
    const std::optional<Usage> real = read();
    if (!real) return std::nullopt;
    return ledger::Readings::Figures{*real, ledger_.on_gpu(), own_slot.mine().memory.spilled,
                                     reader.limit != 0 ? ledger_.group_used() : 0};
  });
}

}  // namespace cugate::allocate
