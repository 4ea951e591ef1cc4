#include "shim/spill/chunk.hpp"
#include <algorithm>

namespace cugate::spill {
namespace {

using driver::cuda;

bool same(const CUmemLocation& a, const CUmemLocation& b) { return a.type == b.type && a.id == b.id; }

}  // namespace

Chunk::Chunk(HostPages& pages, ledger::Kind kind, Size size, const CUmemAllocationProp& properties)
    : pages_(pages),
      kind_(kind),
      size_(size),
      properties_(properties),
      device_(std::make_unique<Handle>(size, properties)) {}

Chunk::~Chunk() {
  for (const Mapping& mapping : mappings_) {
    if (mapping.shows != Place::nowhere) cuda().cuMemUnmap(mapping.address, mapping.size);
  }
  observer_(*this, false);
  if (host_) pages_.give(std::move(host_));
}

void Chunk::enlist(Observer observer) {
  observer_ = std::move(observer);
  notify();
}

void Chunk::mapped(CUdeviceptr address, Size size, Size offset) {
  mappings_.push_back({address, size, offset, home()});
}

void Chunk::unmapped(CUdeviceptr address) {
  std::erase_if(mappings_, [&](const Mapping& mapping) { return mapping.address == address; });
  notify();
}

void Chunk::granted(CUdeviceptr address, const CUmemAccessDesc& access) {
  for (Mapping& mapping : mappings_) {
    if (mapping.address != address) continue;
    std::erase_if(mapping.access, [&](const CUmemAccessDesc& old) { return same(old.location, access.location); });
    if (access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) mapping.access.push_back(access);
  }
  notify();
}

void Chunk::pin() {
  exposed_ = true;
  notify();
}

bool Chunk::is_pinned() const {
  const auto is_foreign = [&](const CUmemAccessDesc& access) { return !same(access.location, properties_.location); };
  const auto is_shared = [&](const Mapping& mapping) { return std::ranges::any_of(mapping.access, is_foreign); };
  return exposed_ || std::ranges::any_of(mappings_, is_shared);
}

bool Chunk::is_settled() const {
  return std::all_of(mappings_.begin(), mappings_.end(), [&](const Mapping& each) { return each.shows == home(); });
}

void Chunk::show(Place place, const Handle* handle) {
  for (Mapping& mapping : mappings_) {
    if (mapping.shows == place) continue;
    if (mapping.shows != Place::nowhere) must(cuda().cuMemUnmap(mapping.address, mapping.size), "cuMemUnmap");
    mapping.shows = Place::nowhere;
    if (handle == nullptr) continue;
    must(cuda().cuMemMap(mapping.address, mapping.size, mapping.offset, handle->get(), 0), "cuMemMap");
    mapping.shows = Place::stale;
    if (!mapping.access.empty()) {
      must(cuda().cuMemSetAccess(mapping.address, mapping.size, mapping.access.data(), mapping.access.size()),
           "cuMemSetAccess");
    }
    mapping.shows = place;
  }
}

void Chunk::settle() {
  if (is_settled()) return;
  show(home(), &handle());
  notify();
}

CUdeviceptr Chunk::open_address() const {
  const auto is_full = [&](const CUmemAccessDesc& access) {
    return same(access.location, properties_.location) && access.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  };
  for (const Mapping& mapping : mappings_) {
    const bool whole = mapping.shows == Place::device && mapping.size == size_;
    if (whole && std::any_of(mapping.access.begin(), mapping.access.end(), is_full)) return mapping.address;
  }
  return 0;
}

// The host's copy is not mapped yet. That takes as long as the copy did, and a quick return never needs it.
void Chunk::leave_for(HostPages::Page& page) {
  try {
    show(Place::nowhere, nullptr);
  } catch (const Failure&) {
    notify();
    throw;
  }
  host_ = std::move(page);
  device_.reset();
  notify();
}

void Chunk::begin_return(const Handle& device) { show(Place::device, &device); }

void Chunk::cancel_return() {
  for (Mapping& mapping : mappings_) {
    if (mapping.shows != Place::device && mapping.shows != Place::stale) continue;
    const bool gone = cuda().cuMemUnmap(mapping.address, mapping.size) == CUDA_SUCCESS;
    mapping.shows = gone ? Place::nowhere : Place::stale;
  }
  notify();
}

void Chunk::end_return(std::unique_ptr<Handle> device) {
  device_ = std::move(device);
  pages_.give(std::move(host_));
  notify();
}

}  // namespace cugate::spill
