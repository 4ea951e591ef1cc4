// What the parts of one GPU's memory management work with. All of it outlives them.
#pragma once

#include <memory>

#include "shim/contexts/captures.hpp"
#include "shim/contexts/live_graphs.hpp"
#include "shim/driver/cuda.hpp"
#include "shim/evict/launch_hold.hpp"
#include "shim/gate/gate.hpp"
#include "shim/ledger/allocation_table.hpp"

namespace cugate::ledger {

struct Site {
  const driver::Device& device;
  board::Member& member;
  gate::Gate& gate;
  contexts::Contexts& contexts;
  contexts::Captures& captures;
  log::Log& log;
  const contexts::LiveGraphs& live_graphs;
  evict::LaunchHold& launch_hold;
  AllocationTable& blocks;

  board::OwnSlot& own_slot() const { return member.own_slot(); }
  // The primary one if there is one, or null.
  CUcontext context() const {
    const std::vector<contexts::Context> all = contexts.on_device(device.ordinal);
    return all.empty() ? nullptr : all.front().handle;
  }
  log::Fields record() const { return log::Fields().text("gpu", device.uuid); }
};

}  // namespace cugate::ledger
