#include "shim/allocate/allocator.hpp"

#include <thread>

#include "shim/admission/ctrl_c.hpp"
#include "shim/base/message.hpp"
#include "shim/base/thread.hpp"
#include "shim/evict/evictor_thread.hpp"
#include "shim/evict/registry.hpp"
#include "shim/ledger/background_nvml.hpp"
#include "shim/ledger/local_memory.hpp"

namespace cugate::allocate {
namespace {

using namespace std::chrono_literals;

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

bool measure_in_background(ledger::UsageProbe& probe) {
  const ledger::BackgroundNvmlCall call;
  return call && probe.measure();
}

}  // namespace

Size limit_of(const config::ProcessSettings& settings, Size capacity) {
  return settings.memory_limit ? std::min(settings.memory_limit->of({capacity}).count, largest_size) : 0;
}

Allocator::Allocator(const ledger::Site& site, SharedSettings settings) : site_(site) {
  configure(std::move(settings));
}

void Allocator::start() {
  ledger::renew_claims(site_.own_slot());
  site_.launch_hold.add(site_.gate);
  base::start_thread("cugate-memory", [this] { watch(); });
}

void Allocator::finish() {
  evict_list_.close();
  evict::abandon_evictor_threads();
  const Time deadline = base::now() + 500ms;
  while (scheduler_.running() && base::now() < deadline) std::this_thread::sleep_for(1ms);
}

void Allocator::configure(SharedSettings settings) {
  ledger_.set_limit(limit_of(settings->process, site_.device.capacity));
  oom_wait_ = std::chrono::ceil<Duration>(settings->process.oom_wait);
  const std::lock_guard lock(mutex_);
  settings_ = std::move(settings);
}

SharedSettings Allocator::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

// A neighbour may be waiting for the evictor that allocates.
Duration Allocator::patience() const {
  return evict::this_evictor_thread() != nullptr ? Duration::zero() : oom_wait_.load();
}

CUresult Allocator::create_context(const Attempt& create) {
  const Size reserve = settings()->process.memory_reserve.value_or(config::Amount{}).of({site_.device.capacity}).count;
  // NVML takes much host memory. Without a limit or a reserve, an estimate of the context's size will do.
  const bool size_matters = reserve != 0 || ledger_.limit() != 0;
  const bool beside_claims = reserve == 0 && is_close_to_claims(site_.own_slot());
  if (size_matters || beside_claims) probe_.nvml();  // before the lock
  const std::unique_lock lock = admission::lock_unless_interrupted(creating_);
  if (!lock || !reserve_.claim(reserve, ledger_.limit())) return CUDA_ERROR_OUT_OF_MEMORY;
  ledger::NvmlSnapshot before;
  Size unexplained = 0;
  const Attempt attempt = [&] {
    if (size_matters) before = probe_.nvml_snapshot();
    unexplained = probe_.unexplained();
    return create();
  };
  const Size usual = beside_claims ? ledger::usual_context(ledger::snapshot_peers(site_.own_slot()).others) : 0;
  CUresult result = queue_.leaves_enough(usual) ? attempt() : CUDA_ERROR_OUT_OF_MEMORY;
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    result = queue_.allocate(std::min(std::max(context_guess, usual), site_.device.capacity), patience(), attempt);
  if (result == CUDA_SUCCESS) size_matters ? probe_.context_created(before) : probe_.estimate_context(unexplained);
  reserve_.arrived();
  site_.own_slot().mine().wakeups.memory.wake();
  return result;
}

void Allocator::context_destroyed() {
  if (site_.context() == nullptr) return ledger_.contexts_gone();
  ledger_.set_local(ledger::local_memory(site_.device.ordinal, site_.contexts));
  ledger_.contexts_changed(0);
}

// The framework takes these blocks for freed. It would itself wait for the GPU to free them before it failed.
bool Allocator::free_postponed() {
  if (!site_.blocks.any_postponed() || site_.captures.any()) return false;
  const contexts::Contexts::Pin pin = site_.contexts.try_pin();
  if (pin) site_.blocks.free_postponed([] { return true; });
  return static_cast<bool>(pin);
}

// As the driver does before it fails an allocation.
void Allocator::release_caches() {
  free_postponed();
  if (!site_.captures.any()) pools_.trim();
  probe_.measure();
}

std::optional<ledger::Ledger::Hold> Allocator::hold(Size size) {
  if (evict::EvictorThread* thread = evict::this_evictor_thread()) thread->allocated = true;
  if (std::optional<ledger::Ledger::Hold> held = ledger_.hold(size)) return held;
  if (size <= ledger_.limit()) release_caches();
  std::optional<ledger::Ledger::Hold> held = ledger_.hold(size);
  if (!held) queue_.log(size, "limit", {});
  return held;
}

Allocator::Allocation Allocator::allocate(Size size, const Attempt& attempt) {
  Allocation allocation = take(size, attempt);
  if (allocation.hold) check_threshold(size);
  return allocation;
}

Allocator::Allocation Allocator::take(Size size, const Attempt& attempt) {
  size = std::min(size, largest_size);
  std::optional<ledger::Ledger::Hold> held = hold(size);
  const auto with_postponed = [&] {
    const CUresult result = attempt();
    return result == CUDA_ERROR_OUT_OF_MEMORY && free_postponed() ? attempt() : result;
  };
  const CUresult result =
      held ? queue_.allocate(size, patience(), std::cref(with_postponed)) : CUDA_ERROR_OUT_OF_MEMORY;
  return result == CUDA_SUCCESS ? Allocation{result, std::move(held)} : Allocation{result};
}

Allocator::Allocation Allocator::allocate_lazily(Size size, const Attempt& attempt) {
  std::optional<ledger::Ledger::Hold> held = hold(std::min(size, largest_size));
  const CUresult result = held ? attempt() : CUDA_ERROR_OUT_OF_MEMORY;
  return result == CUDA_SUCCESS ? Allocation{result, std::move(held)} : Allocation{result};
}

// From the last figure and what this process has taken since: asking the driver would cost more than the ledger does.
void Allocator::check_threshold(Size grown) {
  const board::OwnSlot& own_slot = site_.own_slot();
  const board::Header& header = own_slot.header();
  const Size estimate = excess(header.memory.used + ledger_.used() + grown, used_at_poll_);
  if (estimate > header.rules.threshold && base::now() >= header.memory.next_round_at.load())
    own_slot.mine().wakeups.memory.wake();
}

CUresult Allocator::set_context_limit(CUlimit which, Size value, const Attempt& attempt) {
  if (which == CU_LIMIT_MALLOC_HEAP_SIZE || which == CU_LIMIT_PRINTF_FIFO_SIZE)
    return allocate_lazily(excess(value, ledger::context_limit(which)), attempt).result;
  if (which != CU_LIMIT_STACK_SIZE) return attempt();
  const CUdevice device = site_.device.ordinal;
  const Size growth =
      excess(ledger::local_memory(device, value), ledger::local_memory(device, ledger::context_limit(which)));
  const Allocation allocation = growth != 0 ? allocate(growth, attempt) : Allocation{attempt()};
  probe_.refresh_local();
  return allocation.result;
}

std::optional<Usage> Allocator::shown(const ReadUsage& read) {
  const board::OwnSlot& own_slot = site_.own_slot();
  const ledger::Readings::Reader reader{.board = own_slot.board(),
                                        .priority = own_slot.mine().demand.priority,
                                        .limit = ledger_.limit(),
                                        .patience = oom_wait_.load(),
                                        .spills = evict_list_.spills(),
                                        .may_ask = evict::this_evictor_thread() == nullptr,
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

// A launch cannot be refused for what it takes, since the driver says so only afterwards.
void Allocator::report_untracked_excess() {
  const Size limit = ledger_.limit(), used = ledger_.group_used(), untracked = ledger_.untracked();
  if (limit == 0 || used <= limit + limit / 20 || excess(used, untracked) > limit) return;
  if (std::exchange(told_of_excess_, true)) return;
  const std::string message = "the process is " + std::to_string((used - limit) >> 20) +
                              " MiB past its memory_limit on " + site_.device.name + ", since the driver has taken " +
                              std::to_string(untracked >> 20) +
                              " MiB for its kernels' stacks, heap and code; its allocations fail until it is back "
                              "under the limit, so raise that, or give its kernels less local memory";
  base::tell_user(message);
  site_.log.warn(message);
}

// A callback is due within 250 ms of another program's allocation.
Duration Allocator::check_interval() { return evict::has_evictors() ? 200ms : 250ms; }

void Allocator::periodic_check() {
  const std::unique_lock lock(stepping_, std::try_to_lock);
  if (!lock) return;
  const std::optional<Size> before = used_at_step_;
  step();
  const bool pools_may_differ = pools_.any() && used_at_step_ != before;
  const bool board_replaced = futex_ != &site_.own_slot().mine().wakeups.memory;
  if (futex_ != nullptr && (threshold_.leading() || pools_may_differ || board_replaced || measure_due()))
    futex_->wake();
}

void Allocator::watch() {
  for (;;) {
    base::Futex& futex = site_.own_slot().mine().wakeups.memory;
    const std::uint32_t ticket = futex.ticket();
    std::unique_lock lock(stepping_);
    futex_ = &futex;
    step();
    const bool leading = used_at_step_ && threshold_.leading();
    const std::optional<Reading> reading = leading ? std::nullopt : measure_due();
    if (reading) measure_at_ = base::now() + (ledger_.limit() != 0 ? 100ms : 1s);
    lock.unlock();

    probe_.refresh_pools();
    if (reading && measure_in_background(probe_)) {
      const std::lock_guard relock(stepping_);
      measured_ = reading;
    }
    if (reading) report_untracked_excess();
    futex.wait(ticket, leading ? Duration(2ms) : 1h);
  }
}

void Allocator::step() {
  ledger_.publish();
  reserve_.publish();
  ledger::renew_claims(site_.own_slot());
  used_at_poll_ = ledger_.used();
  const std::optional<Usage> gpu = probe_.poll();
  used_at_step_ = gpu ? std::optional(gpu->used) : std::nullopt;
  scheduler_.step(settings(), gpu);
  if (gpu) threshold_.step(*gpu);
}

std::optional<Allocator::Reading> Allocator::measure_due() const {
  if (!used_at_step_ || (ledger_.limit() == 0 && site_.own_slot().mine().memory.reserve == 0)) return std::nullopt;
  const Reading reading(*used_at_step_, ledger_.mark());
  return base::now() >= measure_at_ && reading != measured_ ? std::optional(reading) : std::nullopt;
}

}  // namespace cugate::allocate
