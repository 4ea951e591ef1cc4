// The host memory that one GPU's chunks spill to. Thread-safe.
// Creating it is ten times slower than copying to it, so pages are made ahead and kept for the next spill.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "shim/spill/vmm.hpp"

namespace cugate::spill {

// The bytes that the process has on the host, for all its GPUs.
using HostBytes = std::atomic<Size>;

// Room for one chunk. The driver maps only whole handles, so it has that chunk's size exactly.
class HostPage {
 public:
  // Takes over `size` bytes of `on_host`. Throws Failure.
  HostPage(Size size, const CUmemLocation& location, CUdevice device, HostBytes& on_host)
      : on_host_(on_host),
        handle_(size, {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location}),
        window_(handle_, size, device) {}
  ~HostPage() { on_host_ -= size(); }

  Size size() const { return window_.size(); }
  const Handle& handle() const { return handle_; }
  CUdeviceptr address() const { return window_.address(); }

 private:
  HostBytes& on_host_;
  Handle handle_;
  Window window_;
};

class HostPages {
 public:
  using Page = std::unique_ptr<HostPage>;

  HostPages(const ledger::OwnGpu& gpu, HostBytes& on_host) : gpu_(gpu), on_host_(on_host) {}

  // Reads spill_limit and the host's memory afresh.
  void read_limits();
  // How much more could be spilled.
  Size room() const { return prepared() + unclaimed(); }
  Size prepared() const { return prepared_.load(); }

  // Null unless one is prepared.
  Page take(Size size);
  // Gives up prepared pages if they are in the way. Throws Failure, which names the limit that was reached.
  Page create(Size size);
  void give(Page page);

  // Makes or releases one page, so that those prepared come nearer to these sizes. False if they cannot. Throws
  // Failure.
  bool approach(std::span<const Size> sizes);

 private:
  Size unclaimed() const;
  Page make(Size size);

  const ledger::OwnGpu& gpu_;
  HostBytes& on_host_;
  std::atomic<Size> limit_{0}, ceiling_{0};  // for `on_host_`: by spill_limit, and by what the host had to spare
  std::atomic<Size> prepared_{0};
  std::mutex mutex_;
  std::multimap<Size, Page> pages_;
  // The nearest NUMA node is the fastest, but it can fill up, and some containers may not name one.
  const CUmemLocation locations_[2]{{CU_MEM_LOCATION_TYPE_HOST_NUMA, gpu_.attribute(CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID)},
                                    {CU_MEM_LOCATION_TYPE_HOST, 0}};
  std::atomic<int> preferred_{0};  // the one that worked last
};

}  // namespace cugate::spill
