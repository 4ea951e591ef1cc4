// Asks NVML what else is on the GPU: programs without cugate, and a display. One member asks for all, and the answer
// stands on the board. One thread, which holds no lock: the first call loads NVML.
//
// A member that starts, ends, allocates or frees can look like a stranger for a moment. A wrong "busy" takes everyone's
// slices away for a second, so memory that nobody accounts for must last until the next survey.
#pragma once

#include <optional>
#include <string>

#include "shim/board/member.hpp"
#include "shim/driver/nvml.hpp"
#include "shim/gate/policy/slices.hpp"

namespace cugate::gate {

class Survey {
 public:
  explicit Survey(std::string uuid) : uuid_(std::move(uuid)) {}

  // No more than about a second old. Without a fresh answer, a busy stranger is assumed.
  Surroundings look(const board::OwnSlot& own_slot, Time now);

 private:
  Strangers find_strangers(const board::OwnSlot& own_slot, Strangers before, Time now);
  void publish_own_memory(const board::OwnSlot& own_slot) const;

  const std::string uuid_;
  bool sought_ = false;
  std::optional<driver::NvmlGpu> gpu_;
  Time next_own_look_{};
};

}  // namespace cugate::gate
