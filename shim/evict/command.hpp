// The `command` evictor: runs `evict_command`, and kills it if it overruns. It may free another program's memory.
// evictor.hpp says which threads call it.
#pragma once

#include <sys/types.h>
#include "shim/driver/cuda.hpp"
#include "shim/evict/evictor.hpp"
#include "shim/evict/runner.hpp"

namespace cugate::evict {

class CommandEvictor final : public Evictor {
 public:
  CommandEvictor(const driver::Device& device, Runner& runner, ledger::GpuLog& log)
      : device_(device), runner_(runner), log_(log) {}

  bool has_work(const config::ProcessSettings& settings) const override { return !settings.evict_command.empty(); }
  bool evict(const Eviction& eviction) override;

 private:
  std::optional<int> wait_for_exit(pid_t pid, Duration limit);

  const driver::Device& device_;
  Runner& runner_;
  ledger::GpuLog& log_;
};

}  // namespace cugate::evict
