#include "shim/spill/device_access.hpp"

#include <algorithm>
#include <future>

#include "shim/base/thread.hpp"
#include "shim/evict/evict_list.hpp"

namespace cugate::spill {
namespace {

using namespace std::chrono_literals;

Failure capture_is_open() { return {"a stream capture is open", CUDA_ERROR_NOT_READY}; }
Failure still_busy() { return {"the program's work did not end within max_wait", CUDA_ERROR_TIMEOUT}; }
Failure context_ends() { return {"a context is ending", CUDA_ERROR_NOT_READY}; }

}  // namespace

DeviceAccess::Halt::Halt(DeviceAccess& device_access, Duration patience, Duration max_wait)
    : only_one_(device_access.halting_, patience) {
  if (!only_one_) throw Failure("another move is under way", CUDA_ERROR_NOT_READY);
  const Time deadline = base::now() + max_wait;
  device_access.barrier_.close();
  closure_.reset(&device_access.barrier_);
  // A call that is inside may be asleep at the gate, and queued work may stand at a pause point.
  std::list<gate::GateBypass> bypasses;
  for (const ledger::Site* site : device_access.sites()) bypasses.emplace_back(site->gate);
  // Kernels are polled, so that one that never ends leaves no thread waiting in the driver.
  while (!device_access.barrier_.is_empty() || device_access.any_kernel_unfinished()) {
    if (device_access.captures_.any()) throw capture_is_open();
    if (base::now() >= deadline) throw still_busy();
    std::this_thread::sleep_for(50us);
  }
  device_access.drain(deadline);
  pin_ = device_access.contexts_.try_pin();
  if (!pin_) throw context_ends();
  lock_ = std::unique_lock(device_access.mutex_);
}

void DeviceAccess::add(const ledger::Site& site) {
  const std::lock_guard lock(sites_mutex_);
  sites_.push_back(&site);
}

std::vector<const ledger::Site*> DeviceAccess::sites() const {
  const std::lock_guard lock(sites_mutex_);
  return sites_;
}

bool DeviceAccess::any_kernel_unfinished() const {
  const std::vector<const ledger::Site*> all = sites();
  return std::any_of(all.begin(), all.end(),
                     [](const ledger::Site* site) { return site->gate.trackers().any_unfinished(); });
}

std::optional<CUresult> DeviceAccess::synchronize(CUcontext only) {
  const ledger::Counted no_new_captures = evict::delay_captures();
  return wait_for_contexts(only, false);
}

std::optional<CUresult> DeviceAccess::wait_for_contexts(CUcontext only, const std::atomic<bool>& abandoned) {
  if (captures_.any_seen()) return std::nullopt;
  const driver::RelaxedCapture relaxed;
  const auto wait_for = [](CUcontext context) {
    const driver::CurrentContext current(context);
    return current ? driver::cuda().cuCtxSynchronize() : CUDA_ERROR_INVALID_CONTEXT;
  };
  if (only != nullptr) return wait_for(only);
  for (const ledger::Site* site : sites()) {
    for (const contexts::Context& context : contexts_.on_device(site->device.ordinal)) {
      if (captures_.any_seen() || abandoned.load()) return std::nullopt;  // a capture does not wait for long
      if (const CUresult result = wait_for(context.handle); result != CUDA_SUCCESS) return result;
    }
  }
  return CUDA_SUCCESS;
}

// The driver has no wait with a time limit, so this one is made on a thread that can be left behind. The caller
// keeps contexts alive and captures away, so that nothing waits for such a thread.
void DeviceAccess::drain(Time deadline) {
  while (draining_.exchange(true)) {
    if (base::now() >= deadline) throw still_busy();
    std::this_thread::sleep_for(200us);
  }
  const ledger::Counted no_new_captures = evict::delay_captures();
  const contexts::Contexts::Pin pin = contexts_.try_pin();
  if (!pin) {
    draining_ = false;
    throw context_ends();
  }
  const auto done = std::make_shared<std::promise<std::optional<Failure>>>();
  auto outcome = done->get_future();
  const auto abandoned = std::make_shared<std::atomic<bool>>(false);
  const auto wait = [this, abandoned]() -> std::optional<Failure> {
    const std::optional<CUresult> result = wait_for_contexts(nullptr, *abandoned);
    if (!result) return capture_is_open();
    return *result == CUDA_SUCCESS ? std::nullopt : std::optional(refused("cuCtxSynchronize", *result));
  };
  try {
    base::start_thread("cugate-drain", [this, done, wait] {
      std::optional<Failure> failure = wait();
      draining_ = false;
      done->set_value(std::move(failure));
    });
  } catch (const std::system_error& error) {
    draining_ = false;
    throw Failure(std::string("no thread could start: ") + error.what(), CUDA_ERROR_OPERATING_SYSTEM);
  }
  if (outcome.wait_for(deadline - base::now()) != std::future_status::ready) {
    *abandoned = true;
    throw still_busy();
  }
  if (const std::optional<Failure> failure = outcome.get()) throw Failure(*failure);
}

}  // namespace cugate::spill
