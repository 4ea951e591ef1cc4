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
  CallbackEvictor(ledger::OwnGpu& gpu, contexts::Contexts& contexts, const contexts::Captures& captures, Runner& runner)
      : gpu_(gpu), contexts_(contexts), captures_(captures), runner_(runner) {}

  bool has_work(const config::ProcessSettings&) const override { return has_evictors(); }
  bool evict(const Eviction& eviction) override;

 private:
  ledger::OwnGpu& gpu_;
  contexts::Contexts& contexts_;
  const contexts::Captures& captures_;
  Runner& runner_;
};

}  // namespace cugate::evict
