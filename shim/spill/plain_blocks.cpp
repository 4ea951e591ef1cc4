#include "shim/spill/plain_blocks.hpp"

namespace cugate::spill {

bool PlainBlocks::is_shared(CUcontext owner) const {
  return std::any_of(peerings_.begin(), peerings_.end(), [&](const Peering& each) { return each.owner == owner; });
}

Answer PlainBlocks::allocate(CUdeviceptr* address, Size size, CUcontext context) {
  {
    // It could never move, so the driver may as well have it.
    const std::lock_guard lock(store_.device_access().mutex());
    if (is_shared(context)) return std::nullopt;
  }
  return spillable_.take_block(size, [&](std::unique_ptr<Block> block) {
    try {
      for (const Peering& since : peerings_) {
        if (since.owner == context) block->grant(full_access(since.user.device));
      }
    } catch (const Failure& failure) {
      store_.warn("a peer cannot reach a spillable allocation", failure);
    }
    *address = block->address();
    blocks_.emplace(*address, Owned{std::move(block), size, context});
  });
}

Answer PlainBlocks::free(CUdeviceptr address, bool may_wait) {
  std::unique_lock lock(store_.device_access().mutex());
  auto node = blocks_.extract(address);
  if (!node) return std::nullopt;
  CUcontext users = is_shared(node.mapped().context) ? nullptr : node.mapped().context;
  lock.unlock();
  const std::optional<CUresult> waited = may_wait ? store_.device_access().synchronize(users) : std::nullopt;
  lock.lock();
  if (waited) {
    const driver::RelaxedCapture relaxed;
    node.mapped().block.reset();
  } else {
    freed_.push_back(std::move(node.mapped()));
    any_freed_ = true;
  }
  return waited.value_or(CUDA_SUCCESS);
}

void PlainBlocks::reap(Duration patience) {
  if (!any_freed_.load() || store_.site().captures.any()) return;
  std::unique_lock lock(store_.device_access().mutex());
  std::vector<Owned> due = std::exchange(freed_, {});
  lock.unlock();
  bool drained = true;
  try {
    store_.device_access().drain(base::now() + patience);
  } catch (const Failure&) {
    drained = false;
  }
  const contexts::Contexts::Pin pin = store_.site().contexts.try_pin();
  lock.lock();
  if (drained && pin) {
    const driver::RelaxedCapture relaxed;
    due.clear();
  }
  std::move(due.begin(), due.end(), std::back_inserter(freed_));
  any_freed_ = !freed_.empty();
}

CUresult PlainBlocks::mirror_peer_access(CUcontext owner, const contexts::Context& user, bool enabled) {
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(store_.device_access().mutex());
  std::erase_if(peerings_, [&](const Peering& each) { return each.owner == owner && each.user.handle == user.handle; });
  if (enabled) peerings_.push_back({owner, user});
  // Access is granted to a whole device.
  const auto from_there = [&](const Peering& each) { return each.owner == owner && each.user.device == user.device; };
  if (user.device == store_.site().device.ordinal) return CUDA_SUCCESS;
  CUmemAccessDesc access = full_access(user.device);
  if (std::none_of(peerings_.begin(), peerings_.end(), from_there)) access.flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  try {
    for (const auto& [address, owned] : blocks_) {
      if (owned.context == owner) owned.block->grant(access);
    }
  } catch (const Failure& failure) {
    store_.warn("a peer cannot reach a spillable allocation", failure);
    return failure.result;
  }
  return CUDA_SUCCESS;
}

std::optional<Extent> PlainBlocks::find(CUdeviceptr address) const {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return std::nullopt;
  const auto& [base, owned] = *std::prev(after);
  return address - base < owned.size ? std::optional(Extent{base, owned.size, owned.context}) : std::nullopt;
}

void PlainBlocks::forget_context(CUcontext context) {
  std::erase_if(blocks_, [&](const auto& each) { return each.second.context == context; });
  std::erase_if(freed_, [&](const Owned& each) { return each.context == context; });
  std::erase_if(peerings_, [&](const Peering& each) { return each.owner == context || each.user.handle == context; });
}

}  // namespace cugate::spill
