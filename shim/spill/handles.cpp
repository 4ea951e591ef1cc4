#include "shim/spill/handles.hpp"

namespace cugate::spill {

// Frameworks ask for memory that could be shared, and rarely share it, so that alone pins nothing.
bool Handles::can_move(const CUmemAllocationProp& properties) {
  return properties.type == CU_MEM_ALLOCATION_TYPE_PINNED && properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
         properties.allocFlags.compressionType == 0 && properties.allocFlags.usage == 0;
}

CUresult Handles::create(Name* name, Size size, const CUmemAllocationProp& properties, SpillableAllocator& spillable) {
  return spillable.take(ledger::Kind::mapped, size, properties, [&](std::shared_ptr<Block> block) {
    block->handle = *name = ++last_name_;
    table_.add_handle(std::move(block));
  });
}

Chunk* Handles::find(Name name) const {
  const std::shared_ptr<ledger::Backing> backing = table_.find_handle(name);
  return backing ? &static_cast<Block&>(*backing).chunks().front() : nullptr;
}

CUresult Handles::release(Name name) {
  const std::lock_guard lock(access_.mutex());
  return find(name) != nullptr ? table_.release(name, [] { return CUDA_SUCCESS; }) : CUDA_ERROR_INVALID_VALUE;
}

CUresult Handles::map(CUdeviceptr address, Size size, Size offset, Name name, const WithHandle& attempt) {
  const std::lock_guard lock(access_.mutex());
  Chunk* chunk = find(name);
  if (chunk == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = on_settled(chunks_in(table_, address, size), [&] { return attempt(chunk->handle().get()); });
  if (result != CUDA_SUCCESS) return result;
  chunk->mapped(address, size, offset);
  table_.mapped(address, size, name);
  return result;
}

CUresult Handles::describe(CUmemAllocationProp* properties, Name name) {
  const std::lock_guard lock(access_.mutex());
  const Chunk* chunk = find(name);
  if (chunk == nullptr || properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *properties = chunk->properties();
  return CUDA_SUCCESS;
}

Answer Handles::retain(Name* name, CUdeviceptr address) {
  const std::lock_guard lock(access_.mutex());
  const std::vector<ledger::Allocation> found = table_.movable_in(address, 1);
  if (found.empty()) return std::nullopt;
  // As without spill, a plain allocation has no handle.
  const std::optional<Name> known = found[0].backing->handle;
  if (name == nullptr || !known) return CUDA_ERROR_INVALID_VALUE;
  table_.retained(*name = *known, address);
  return CUDA_SUCCESS;
}

Answer Handles::unmap(CUdeviceptr address, Size size, const Attempt& attempt) {
  const std::lock_guard lock(access_.mutex());
  const std::vector<ledger::Allocation> entries = table_.movable_in(address, size);
  if (entries.empty()) return std::nullopt;
  const auto is_named = [](const ledger::Allocation& entry) { return entry.backing->handle.has_value(); };
  if (!std::all_of(entries.begin(), entries.end(), is_named)) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = on_settled(chunks_in(table_, address, size), attempt); result != CUDA_SUCCESS)
    return result;
  for (const ledger::Allocation& entry : entries) block_of(entry).chunks().front().unmapped(entry.address);
  return CUDA_SUCCESS;
}

Answer Handles::set_access(CUdeviceptr address, Size size, std::span<const CUmemAccessDesc> changes,
                           const Attempt& attempt) {
  const std::lock_guard lock(access_.mutex());
  const std::vector<MappedChunk> chunks = chunks_in(table_, address, size);
  if (chunks.empty()) return std::nullopt;
  if (const CUresult result = on_settled(chunks, attempt); result != CUDA_SUCCESS) return result;
  for (const MappedChunk& each : chunks) {
    for (const CUmemAccessDesc& change : changes) each.chunk->granted(each.address, change);
  }
  return CUDA_SUCCESS;
}

}  // namespace cugate::spill
