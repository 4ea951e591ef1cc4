// Asks the real driver and NVML how much of one GPU is in use, and brings the ledger into line with their figures.
// Any thread may call it. It never creates a context, and never disturbs a capture.
//
// Loading NVML waits for the loader's lock, whose holder may be calling CUDA from a constructor. So only load_nvml()
// and measure() load it, and their callers hold no lock and no pin. The other calls use NVML if it is there already.
#pragma once

#include "shim/contexts/contexts.hpp"
#include "shim/ledger/nvml_snapshot.hpp"
#include "shim/ledger/own_gpu.hpp"
#include "shim/ledger/pools.hpp"

namespace cugate::ledger {

// Of the current context. 0 if the driver does not say.
Size context_limit(CUlimit which);

class UsageProbe {
 public:
  UsageProbe(OwnGpu& gpu, contexts::Contexts& contexts, Ledger& ledger, Pools& pools)
      : gpu_(gpu), contexts_(contexts), ledger_(ledger), pools_(pools) {}

  bool has_context() const { return contexts_.first_on(gpu_.device.ordinal) != nullptr; }

  // Also writes it to the board. Nothing while the process has no context there, or is destroying one.
  std::optional<Usage> poll() const;
  // The same from NVML, or from the board's last figure, where poll() has none.
  Usage usage();
  // The board's last figure, with what this process has taken or freed since it last polled. It asks nobody.
  Size estimate() const { return excess(gpu_.slot().header().memory.used + ledger_.used(), own_at_poll_); }
  // Brings the ledger's pools up to date.
  void refresh_pools() const;

  // Local memory is what the driver sets aside for stacks. Every thread that the GPU can hold gets one, so 32 KiB each
  // come to 8 GiB on an H100. They grow when the program sets CU_LIMIT_STACK_SIZE, or launches a kernel that needs
  // more. This is what stacks of that size take beyond those of a new context, which count as part of it.
  Size local_memory(Size stack) const;
  // Brings the ledger's local memory up to date.
  void refresh_local() const;

  // The unmanaged bytes, by the board's last figure. 0 if nobody keeps that fresh.
  Size unmanaged() const;
  // Charges a new context with how far that has grown.
  void estimate_context(Size unmanaged_before);

  // It takes about 14 ms, and much host memory. Without NVML, the calls below find nothing.
  void load_nvml();
  NvmlSnapshot nvml_snapshot();
  // Gives the ledger the driver's figure for this process. Returns false if the ledger changed meanwhile.
  bool measure();
  // After load_nvml().
  void context_created(const NvmlSnapshot& before);
  void context_destroyed();

 private:
  std::optional<driver::NvmlGpu> nvml() const;
  Size local_memory_now() const;  // under a pin
  // Under MPS the list may hold the server in place of its clients.
  bool shares_a_server() const { return gpu_.attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0; }

  OwnGpu& gpu_;
  contexts::Contexts& contexts_;
  Ledger& ledger_;
  Pools& pools_;
  mutable std::atomic<Size> own_at_poll_{0};
  std::atomic<bool> nvml_sought_{false};  // set after `nvml_`
  std::atomic<nvmlDevice_t> nvml_{nullptr};
  std::atomic<int> outer_pid_{0};  // where NVML knows this process by another number
};

}  // namespace cugate::ledger
