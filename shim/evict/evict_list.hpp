// Runs a process's `evict` list on one GPU, in the order of the setting, and measures and logs what each evictor frees.
//
// No evictor runs while a stream capture is open. The eviction's own thread calls run(), one run at a time.
#pragma once

#include <array>
#include <bitset>
#include "shim/contexts/captures.hpp"
#include "shim/evict/capture_hold.hpp"
#include "shim/evict/evictor.hpp"
#include "shim/evict/runner.hpp"
#include "shim/ledger/usage_probe.hpp"

namespace cugate::evict {

// A bit for each config::Evictor.
using EvictorSet = std::bitset<8>;
inline EvictorSet only(config::Evictor evictor) { return {1U << static_cast<unsigned>(evictor)}; }

class EvictList {
 public:
  struct Order {
    std::string_view reason;
    Size wanted = 0;
    bool everything = false;  // go on once `wanted` is freed
    EvictorSet allowed;
    bool urgent = false;  // see Eviction
    std::string by;       // who ran `cugate evict`
  };
  struct Result {
    Size freed = 0;
    EvictorSet freed_by;
  };

  EvictList(ledger::OwnGpu& gpu, const contexts::Captures& captures, CaptureHold& capture_hold, ledger::Ledger& ledger,
            ledger::UsageProbe& probe, const Runner& runner)
      : gpu_(gpu), captures_(captures), capture_hold_(capture_hold), ledger_(ledger), probe_(probe), runner_(runner) {}

  // Before any other thread uses the list.
  void add(config::Evictor kind, Evictor& evictor) { evictors_.at(static_cast<std::size_t>(kind)) = &evictor; }

  // The listed evictors that have something to work on. Any thread.
  EvictorSet usable(const config::ProcessSettings& settings) const;
  // Evictor::refresh() for each.
  Duration refresh();
  Result run(const Order& order, const config::ProcessSettings& settings);

 private:
  Evictor* find(config::Evictor kind) const { return evictors_.at(static_cast<std::size_t>(kind)); }
  Size run_one(config::Evictor kind, const Order& order, Size wanted, const config::ProcessSettings& settings);

  ledger::OwnGpu& gpu_;
  const contexts::Captures& captures_;
  CaptureHold& capture_hold_;
  ledger::Ledger& ledger_;
  ledger::UsageProbe& probe_;
  const Runner& runner_;
  std::array<Evictor*, 5> evictors_{};
};

}  // namespace cugate::evict
