// The `command` evictor: runs `evict_command`, and kills it if it overruns. It may free another program's memory.
// evictor.hpp says which threads call it.
#pragma once

#include <sys/types.h>
#include "shim/evict/evictor.hpp"
#include "shim/evict/runner.hpp"

namespace cugate::evict {

class CommandEvictor final : public Evictor {
 public:
  CommandEvictor(ledger::OwnGpu& gpu, Runner& runner) : gpu_(gpu), runner_(runner) {}

  bool has_work(const config::ProcessSettings& settings) const override { return !settings.evict_command.empty(); }
  bool evict(const Eviction& eviction) override;

 private:
  std::optional<int> wait_for_exit(pid_t pid, Duration limit);

  ledger::OwnGpu& gpu_;
  Runner& runner_;
};

}  // namespace cugate::evict
