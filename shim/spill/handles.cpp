#include "shim/spill/handles.hpp"

namespace cugate::spill {
namespace {

// The driver judges the call by what is mapped.
CUresult on_settled(const std::vector<AddressMap::Entry>& entries, const Attempt& attempt) {
  try {
    for (const AddressMap::Entry& entry : entries) entry.chunk->settle();
  } catch (const Failure& failure) {
    return failure.result;
  }
  return attempt();
}

}  // namespace

// Frameworks ask for memory that could be shared, and rarely share it, so that alone pins nothing.
bool Handles::can_move(const CUmemAllocationProp& properties) {
  return properties.type == CU_MEM_ALLOCATION_TYPE_PINNED && properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
         properties.allocFlags.compressionType == 0 && properties.allocFlags.usage == 0;
}

CUresult Handles::create(Name* name, Size size, const CUmemAllocationProp& properties, ChunkStore& store,
                         SpillableAllocator& spillable) {
  std::unique_ptr<Chunk> chunk;
  const auto create = [&] { chunk = std::make_unique<Chunk>(store, ledger::Kind::mapped, size, properties); };
  return spillable.take(ledger::Kind::mapped, size, create, [&](ledger::Ledger::Charge charge) {
    *name = names_[chunk.get()] = ++last_name_;
    chunk->enlist();
    physicals_.emplace(*name, Physical{std::move(charge), std::move(chunk)});
  });
}

Chunk* Handles::find(Name name) const {
  const auto found = physicals_.find(name);
  return found != physicals_.end() && found->second.references != 0 ? found->second.chunk.get() : nullptr;
}

void Handles::end_if_unused(Name name) {
  const Physical& physical = physicals_.at(name);
  if (physical.references != 0 || physical.mappings != 0) return;
  names_.erase(physical.chunk.get());
  physicals_.erase(name);
}

CUresult Handles::release(Name name) {
  const std::lock_guard lock(common_.device_access.mutex());
  if (find(name) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  --physicals_.at(name).references;
  end_if_unused(name);
  return CUDA_SUCCESS;
}

CUresult Handles::map(CUdeviceptr address, Size size, Size offset, Name name, const WithHandle& attempt) {
  const std::lock_guard lock(common_.device_access.mutex());
  Chunk* chunk = find(name);
  if (chunk == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result =
      on_settled(common_.address_map.overlapping(address, size), [&] { return attempt(chunk->handle().get()); });
  if (result != CUDA_SUCCESS) return result;
  chunk->mapped(address, size, offset);
  ++physicals_.at(name).mappings;
  return result;
}

CUresult Handles::describe(CUmemAllocationProp* properties, Name name) {
  const std::lock_guard lock(common_.device_access.mutex());
  const Chunk* chunk = find(name);
  if (chunk == nullptr || properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *properties = chunk->properties();
  return CUDA_SUCCESS;
}

Answer Handles::retain(Name* name, CUdeviceptr address) {
  const std::lock_guard lock(common_.device_access.mutex());
  const Chunk* chunk = common_.address_map.at(address);
  if (chunk == nullptr) return std::nullopt;
  // As without spill, a plain allocation has no handle.
  const auto known = names_.find(chunk);
  if (name == nullptr || known == names_.end()) return CUDA_ERROR_INVALID_VALUE;
  *name = known->second;
  ++physicals_.at(*name).references;
  return CUDA_SUCCESS;
}

Answer Handles::unmap(CUdeviceptr address, Size size, const Attempt& attempt) {
  const std::lock_guard lock(common_.device_access.mutex());
  const std::vector<AddressMap::Entry> entries = common_.address_map.overlapping(address, size);
  if (entries.empty()) return std::nullopt;
  const auto is_named = [&](const AddressMap::Entry& entry) { return names_.contains(entry.chunk); };
  if (!std::all_of(entries.begin(), entries.end(), is_named)) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = on_settled(entries, attempt); result != CUDA_SUCCESS) return result;
  for (const AddressMap::Entry& entry : entries) {
    const Name name = names_.at(entry.chunk);
    entry.chunk->unmapped(entry.address);
    --physicals_.at(name).mappings;
    end_if_unused(name);
  }
  return CUDA_SUCCESS;
}

Answer Handles::set_access(CUdeviceptr address, Size size, std::span<const CUmemAccessDesc> changes,
                           const Attempt& attempt) {
  const std::lock_guard lock(common_.device_access.mutex());
  const std::vector<AddressMap::Entry> entries = common_.address_map.overlapping(address, size);
  if (entries.empty()) return std::nullopt;
  if (const CUresult result = on_settled(entries, attempt); result != CUDA_SUCCESS) return result;
  for (const AddressMap::Entry& entry : entries) {
    for (const CUmemAccessDesc& change : changes) entry.chunk->granted(entry.address, change);
  }
  return CUDA_SUCCESS;
}

}  // namespace cugate::spill
