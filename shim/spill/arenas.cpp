#include "shim/spill/arenas.hpp"

namespace cugate::spill {

using driver::cuda;

void Arenas::add_pool(CUmemoryPool pool) {
  const std::lock_guard lock(access_.mutex());
  arenas_.push_back({pool});
}

void Arenas::forget_pool(CUmemoryPool pool) {
  const DeviceAccess::Lock lock(access_);
  Arena* arena = arena_of(pool);
  if (arena == nullptr || arena == &arenas_.front()) return;  // the driver refuses to destroy the default
  arena->pool = nullptr;
  trim(*arena, 0);
}

Arenas::Arena* Arenas::arena_of(CUmemoryPool pool) {
  if (!std::exchange(knows_default_, true)) {
    arenas_.push_front({nullptr});
    cuda().cuDeviceGetDefaultMemPool(&arenas_.front().pool, gpu_.device.ordinal);
  }
  const auto found = std::find_if(arenas_.begin(), arenas_.end(), [&](const Arena& each) { return each.pool == pool; });
  return pool != nullptr && found != arenas_.end() ? &*found : nullptr;
}

bool Arenas::lift_fences(Arena& arena) {
  return arena.ranges.lift_fences([](const Ranges::Fence& fence) {
    return cuda().cuEventQuery(static_cast<const Event*>(fence.event.get())->handle) != CUDA_ERROR_NOT_READY;
  });
}

bool Arenas::lend(Arena& arena, CUdeviceptr* address, Size size, std::uint64_t stream) {
  const std::optional<Ranges::Address> lent = arena.ranges.lend(size, stream);
  if (!lent) return false;
  *address = *lent;
  arena.used_lately = true;
  arena.used_peak = std::max(arena.used_peak, arena.ranges.used());
  arena.reserved_peak = std::max(arena.reserved_peak, arena.ranges.reserved());
  return true;
}

Answer Arenas::allocate(CUdeviceptr* address, Size size, CUmemoryPool pool, CUstream stream) {
  const driver::RelaxedCapture relaxed;
  unsigned long long id = 0;
  if (size > largest_size || cuda().cuStreamGetId(stream, &id) != CUDA_SUCCESS) return std::nullopt;
  if (pool == nullptr) pool = pools_.current();
  const auto from_cache = [&]() -> Answer {
    const std::lock_guard lock(access_.mutex());
    Arena* arena = arena_of(pool);
    if (arena == nullptr || !arena->peers.empty()) return std::nullopt;
    if (lend(*arena, address, size, id)) return CUDA_SUCCESS;
    lift_fences(*arena);
    return lend(*arena, address, size, id) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  };
  if (const Answer cached = from_cache(); cached != CUDA_ERROR_OUT_OF_MEMORY) return cached;

  pools_.update(pool);  // so that the `pools` evictor has something to work on
  bool lent = false;
  const auto keep = [&](std::shared_ptr<Block> block) {
    Arena* arena = arena_of(pool);
    if (arena == nullptr || !arena->peers.empty()) return;
    arena->ranges.add_segment(block->address(), block->size());
    table_.add({block->address(), block->size(), nullptr, std::move(block)});
    lent = lend(*arena, address, size, id);
  };
  // Small chunks move slowly, but under a limit nothing is taken ahead.
  const bool limited = ledger_.bound() != 0;
  const Size segment = std::max(size, limited ? 0 : chunk_size(gpu_.device.capacity) / 4);
  if (limited && segment > ledger_.room()) await_fences();
  const Answer grown = spillable_.take_plain(segment, keep, [this] { await_fences(); });
  if (grown == CUDA_ERROR_OUT_OF_MEMORY) return from_cache();
  return lent ? grown : std::nullopt;
}

// Memory that is freed but still in use is the cheapest to get.
void Arenas::await_fences() {
  const gate::GateBypass bypass(mover_.gate);
  const auto none_left = [&] {
    const std::lock_guard lock(access_.mutex());
    bool any = false;
    for (Arena& arena : arenas_) any |= lift_fences(arena);
    return !any;
  };
  std::ignore =
      base::wait_until(base::now() + mover_.gate.rules().max_wait, none_left);  // failing that, it takes new memory
}

Ranges::Fence Arenas::fence(CUstream stream) {
  unsigned long long id = 0;
  must(cuda().cuStreamGetId(stream, &id), "cuStreamGetId");
  const std::optional<contexts::Context> context = mover_.contexts.of_stream(stream);
  if (!context) throw refused("cuStreamGetCtx", CUDA_ERROR_INVALID_CONTEXT);
  Event event{nullptr, context->handle};
  const auto fits = [&](const Event& spare) { return spare.context == event.context; };
  if (const auto spare = std::find_if(spare_events_.rbegin(), spare_events_.rend(), fits);
      spare != spare_events_.rend()) {
    event = std::exchange(*spare, spare_events_.back());
    spare_events_.pop_back();
  } else {
    const driver::CurrentContext current(event.context);
    must(cuda().cuEventCreate(&event.handle, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  }
  const auto recycle = [this](Event* used) { spare_events_.push_back(*std::unique_ptr<Event>(used)); };
  const std::shared_ptr<Event> owned(std::make_unique<Event>(event).release(), recycle);
  must(cuda().cuEventRecord(event.handle, stream), "cuEventRecord");
  return {id, owned};
}

Answer Arenas::free(CUdeviceptr address, std::optional<CUstream> stream) {
  const DeviceAccess::Lock lock(access_);
  for (Arena& arena : arenas_) {
    const std::optional<Ranges::Lent> lent = arena.ranges.find(address);
    if (!lent || lent->address != address) continue;
    try {
      arena.ranges.take_back(address, stream ? fence(*stream) : Ranges::Fence{});
    } catch (const Failure& failure) {
      return failure.result;
    }
    return CUDA_SUCCESS;
  }
  return std::nullopt;
}

void Arenas::trim(Arena& arena, Size keep) {
  if (arena.ranges.reserved() <= std::max(keep, arena.ranges.used())) return;
  lift_fences(arena);
  for (const Ranges::Address address : arena.ranges.trim(keep)) table_.remove(address);
}

void Arenas::trim(CUmemoryPool pool, Size keep) {
  const DeviceAccess::Lock lock(access_);
  if (Arena* arena = arena_of(pool)) trim(*arena, keep);
}

void Arenas::trim_all() {
  for (Arena& arena : arenas_) trim(arena, 0);
}

void Arenas::trim_idle() {
  for (Arena& arena : arenas_) {
    if (std::exchange(arena.used_lately, false) || arena.ranges.reserved() == arena.ranges.used()) continue;
    cuuint64_t threshold = 0;
    if (arena.pool != nullptr) cuda().cuMemPoolGetAttribute(arena.pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
    trim(arena, threshold);
  }
  arenas_.remove_if([&](const Arena& each) {
    return &each != &arenas_.front() && each.pool == nullptr && each.ranges.reserved() == 0;
  });
}

CUresult Arenas::grant(CUmemoryPool pool, std::span<const CUmemAccessDesc> changes) {
  const DeviceAccess::Lock lock(access_);
  Arena* arena = arena_of(pool);
  if (arena == nullptr) return CUDA_SUCCESS;
  return reported(gpu_, peer_cannot_reach, [&] {
    for (const CUmemAccessDesc& change : changes) {
      if (change.location.id == gpu_.device.ordinal) continue;
      std::erase_if(arena->peers, [&](const CUmemAccessDesc& old) { return old.location.id == change.location.id; });
      if (change.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) arena->peers.push_back(change);
      for (const auto& [address, size] : arena->ranges.segments())
        block_of(table_.movable_in(address, size).at(0)).grant(change);
    }
  });
}

void Arenas::reset_peak(CUmemoryPool pool, CUmemPool_attribute attribute) {
  const DeviceAccess::Lock lock(access_);
  Arena* arena = arena_of(pool);
  if (arena != nullptr && attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
    arena->reserved_peak = arena->ranges.reserved();
  if (arena != nullptr && attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) arena->used_peak = arena->ranges.used();
}

Size Arenas::figure(CUmemoryPool pool, CUmemPool_attribute attribute) {
  const DeviceAccess::Lock lock(access_);
  const Arena* arena = arena_of(pool);
  if (arena == nullptr) return 0;
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) return arena->ranges.reserved();
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) return arena->reserved_peak;
  if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT) return arena->ranges.used();
  return attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ? arena->used_peak : 0;
}

std::optional<Extent> Arenas::find(CUdeviceptr address) const {
  for (const Arena& arena : arenas_) {
    if (const auto lent = arena.ranges.find(address)) return Extent{lent->address, lent->size, nullptr, arena.pool};
  }
  return std::nullopt;
}

void Arenas::forget_context(CUcontext context) {
  for (Arena& arena : arenas_) {
    arena.ranges.lift_fences(
        [&](const Ranges::Fence& fence) { return static_cast<const Event*>(fence.event.get())->context == context; });
  }
  std::erase_if(spare_events_, [&](const Event& event) { return event.context == context; });
}

}  // namespace cugate::spill
