// The `callbacks` evictor: calls the functions in the registry, in order, until enough is freed.
// evictor.hpp says which threads call it.
#pragma once

#include "shim/contexts/captures.hpp"
#include "shim/evict/evictor.hpp"
#include "shim/evict/registry.hpp"
#include "shim/evict/runner.hpp"

namespace cugate::evict {

class CallbackEvictor final : public Evictor {
 public:
  CallbackEvictor(CUdevice device, contexts::Contexts& contexts, const contexts::Captures& captures, Runner& runner,
                  ledger::GpuLog& log)
      : device_(device), contexts_(contexts), captures_(captures), runner_(runner), log_(log) {}

  bool has_work(const config::ProcessSettings&) const override { return has_evictors(); }
  bool evict(const Eviction& eviction) override;

 private:
  bool may_go_on() const;

  const CUdevice device_;
  contexts::Contexts& contexts_;
  const contexts::Captures& captures_;
  Runner& runner_;
  ledger::GpuLog& log_;
};

}  // namespace cugate::evict
