// Memory management of one GPU in one process. Thread-safe. Its thread never ends, so it is never destroyed.
#pragma once

#include "shim/admission/reserve.hpp"
#include "shim/evict/scheduler.hpp"
#include "shim/evict/threshold_monitor.hpp"
#include "shim/ledger/readings.hpp"

namespace cugate::allocate {

// In bytes, or 0 for none.
Size limit_of(const config::ProcessSettings& settings, Size capacity);

// Makes the program's call for the driver's figures. Nothing if it fails.
using ReadUsage = std::function<std::optional<Usage>()>;

struct PoolRequest {
  CUmemoryPool pool;  // null: the device's current one
  CUstream stream;
  CUdeviceptr* address;
  Size size;
};

class Allocator {
 public:
  struct Allocation {
    CUresult result;
    std::optional<ledger::Ledger::Hold> hold;  // set on success
  };

  Allocator(const ledger::Site& site, SharedSettings settings);

  // Throws std::system_error.
  void start();
  void configure(SharedSettings settings);
  // At exit. An eviction that is under way is logged with what it has freed so far.
  void finish();
  // The periodic look at the GPU, for a thread that wakes anyway: the manager's own sleeps until there is work.
  // It makes no driver call that waits for the program's work.
  void periodic_check();
  static Duration check_interval();

  // Waits for the process's reserve first.
  CUresult create_context(const Attempt& create);
  void context_destroyed();

  // Takes `size` more of the GPU: within the limit, beside what is kept for others, and rescued if it fails.
  Allocation allocate(Size size, const Attempt& attempt);
  // For memory that counts against the limit without taking any of the GPU yet.
  Allocation allocate_lazily(Size size, const Attempt& attempt);
  CUresult allocate_from_pool(PoolRequest request, const Attempt& attempt);
  // A node takes its memory later, in run_graph(), whose attempt is a launch or an upload.
  CUresult allocate_in_graph(Size size, const Attempt& attempt);
  CUresult run_graph(CUgraphExec exec, CUstream stream, const Attempt& attempt);

  // For cuCtxSetLimit in the current context. Some of its limits are sizes of memory that the driver sets aside.
  CUresult set_context_limit(CUlimit which, Size value, const Attempt& attempt);

  // The GPU as the program is to see it: see readings.hpp. It calls `read` once or twice.
  std::optional<Usage> shown(const ReadUsage& read);

  ledger::Pools& pools() { return pools_; }

  // What spilling works with.
  struct Parts {
    const ledger::Site& site;
    ledger::Ledger& ledger;
    ledger::UsageProbe& probe;
    admission::MemoryQueue& queue;
    std::function<SharedSettings()> settings;
  };
  Parts parts() {
    return {site_, ledger_, probe_, queue_, [this] { return settings(); }};
  }
  // Before start().
  void add(evict::Spiller& spiller) {
    evict_list_.add(spiller);
    pools_.trim_also([&spiller] { spiller.trim(); });
  }

 private:
  using Reading = std::pair<Size, ledger::Ledger::Mark>;  // the GPU's use, and the ledger

  SharedSettings settings() const;
  Duration patience() const;
  std::optional<ledger::Ledger::Hold> hold(Size size);
  Allocation take(Size size, const Attempt& attempt);
  void release_caches();
  bool free_postponed();
  void report_untracked_excess();
  void await_stream(CUstream stream) const;
  Size most_growth(const PoolRequest& request);
  bool keeps_limit(Size wanted);
  void check_threshold(Size grown);
  [[noreturn]] void watch();
  void step();
  std::optional<Reading> measure_due() const;

  const ledger::Site site_;
  mutable std::mutex mutex_;
  SharedSettings settings_;
  std::mutex creating_;  // one context at a time, so that each is measured alone
  std::atomic<Duration> oom_wait_{};
  ledger::Ledger ledger_{site_.member};
  ledger::Pools pools_{site_.device.ordinal, ledger_};
  ledger::UsageProbe probe_{site_, ledger_, pools_};
  admission::MemoryQueue queue_{site_.device, site_.member, probe_, site_.gate, site_.log};
  admission::Reserve reserve_{site_.device, site_.member, queue_, site_.log};
  evict::EvictList evict_list_{site_, ledger_, pools_, probe_, queue_};
  ledger::Readings& readings_ = ledger::Readings::of(site_.device.uuid);
  std::atomic<bool> has_read_{false};
  std::atomic<Size> used_at_poll_{0};  // by this process
  bool told_of_excess_ = false;        // the thread's alone

  std::mutex stepping_;               // for the members below
  base::Futex* futex_ = nullptr;      // that the thread sleeps on
  std::optional<Size> used_at_step_;  // by everyone
  evict::Scheduler scheduler_{site_, ledger_, evict_list_};
  evict::ThresholdMonitor threshold_{site_, probe_};
  Time measure_at_{};
  std::optional<Reading> measured_;
};

}  // namespace cugate::allocate
