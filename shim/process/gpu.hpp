// Everything that a process has for one GPU: its slot on the board, its gate and its memory. Never destroyed once
// started. Any thread may use those parts. The other calls are made under the Process's lock.
#pragma once

#include "shim/driver/cuda.hpp"
#include "shim/process/board_rules.hpp"
#include "shim/process/gpu_memory.hpp"
#include "shim/process/live_settings.hpp"
#include "shim/process/sampler.hpp"

namespace cugate::process {

// What a process's GPUs have in common.
struct Common {
  log::Log& log;
  contexts::Contexts& contexts;

  driver::ChannelGroups& channel_groups;
  std::filesystem::path board_dir;
  std::uint64_t process_key;
  SharedMemoryParts& memory;
  mutable std::atomic<bool> told_of_other_layout{false};
};

class Gpu {
 public:
  // Joins the GPU's board. Throws.
  Gpu(CUdevice ordinal, const Common& common, SharedSettings settings);

  // Starts its threads.  Throws, and has then left the board.
  void start();
  void configure(const SharedSettings& settings);
  // In each of the keeper's rounds: members come and go, and the GPU-wide settings with them.
  void follow_rules();
  void finish();

  const driver::Device& device() const { return device_; }
  GpuMemory& memory() { return memory_; }
  gate::Gate& gate() { return gate_; }
  board::OwnSlot& own_slot() const { return member_.own_slot(); }
  Sampler& sampler() { return sampler_; }

 private:
  SharedSettings settings() const;
  void prepare(board::OwnSlot& slot, bool first);
  void describe_process(board::Tenancy& tenancy, const config::Settings& settings) const;
  void log_joining() const;
  void mention_other_layout() const;

  const Common& common_;
  const driver::Device device_;
  mutable std::mutex mutex_;
  SharedSettings settings_;
  board::Member member_;
  gate::Gate gate_;
  GpuMemory memory_;
  Sampler sampler_;
  RuleConflicts rule_conflicts_;
};

}  // namespace cugate::process
