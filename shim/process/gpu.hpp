// Everything that a process has for one GPU: its slot on the board, its gate and its memory. Never destroyed once
// started. Any thread may use those parts. The other calls are made under the Process's lock.
#pragma once

#include "shim/process/board_rules.hpp"
#include "shim/process/gpu_memory.hpp"
#include "shim/process/live_settings.hpp"
#include "shim/process/sampler.hpp"

namespace cugate::process {

class Gpu {
 public:
  // Joins the GPU's board. Throws.
  Gpu(CUdevice ordinal, SharedParts& shared, SharedSettings settings);

  // Starts its threads.  Throws, and has then left the board.
  void start();
  void configure(const SharedSettings& settings);
  // In each of the keeper's rounds: follows the GPU-wide settings, which come and go with the members, and samples.
  void keep_house();
  void finish();

  const driver::Device& device() const { return device_; }
  GpuMemory& memory() { return memory_; }
  gate::Gate& gate() { return gate_; }
  board::OwnSlot& own_slot() const { return member_.own_slot(); }

 private:
  SharedSettings settings() const;
  void prepare(board::OwnSlot& slot, bool first);
  void describe_process(board::Tenancy& tenancy, const config::Settings& settings) const;
  void log_joining() const;
  void mention_other_boards();

  SharedParts& shared_;
  const driver::Device device_;
  mutable std::mutex mutex_;
  SharedSettings settings_;
  board::Member member_;
  gate::Gate gate_;
  ledger::OwnGpu own_{device_, member_, [this] { return settings(); }, shared_.log};
  GpuMemory memory_{own_, member_, gate_, shared_};
  Sampler sampler_{own_, gate_};
  RuleConflicts rule_conflicts_;
  base::Time next_look_for_boards_{};
};

}  // namespace cugate::process
