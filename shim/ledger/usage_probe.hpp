// The real driver's figures for one GPU. Any thread. It never creates a context, and never disturbs a capture.
#pragma once

#include "shim/ledger/nvml_snapshot.hpp"
#include "shim/ledger/pools.hpp"
#include "shim/ledger/site.hpp"

namespace cugate::ledger {

class UsageProbe {
 public:
  UsageProbe(const Site& site, Ledger& ledger, Pools& pools) : site_(site), ledger_(ledger), pools_(pools) {}

  // Also writes it to the board. Nothing while the process has no context there, or is destroying one.
  std::optional<Usage> poll() const;
  // The same from NVML, or from the board's last figure, where poll() has none.
  Usage usage();
  // Brings the ledger's pools up to date.
  void refresh_pools() const;
  // The same for its local memory.
  void refresh_local() const;

  // The use that no member's ledger accounts for, by the board's last figure. 0 if nobody keeps that fresh.
  Size unexplained() const;
  // Charges a new context with how far that has grown.
  void estimate_context(Size unexplained_before);

  // These start NVML, which takes about 14 ms. Without it they find nothing.
  std::optional<driver::NvmlGpu> nvml();
  NvmlSnapshot nvml_snapshot();
  // Gives the ledger the driver's figure for this process. Returns false if the ledger changed meanwhile.
  bool measure();
  void context_created(const NvmlSnapshot& before);

 private:
  bool shares_a_server() const;

  const Site& site_;
  Ledger& ledger_;
  Pools& pools_;
  std::atomic<bool> nvml_sought_{false};
  std::atomic<nvmlDevice_t> nvml_{nullptr};
  std::atomic<int> outer_pid_{0};  // where NVML knows this process by another number
};

}  // namespace cugate::ledger
