// Keeps a pause from blocking an evictor, without letting the process run ungated.
//
// An evictor may wait for the process's queued work, or for a lock whose owner is asleep at the gate. While one of
// these lives and the process is paused, it is brought to a quiescence now and then: what it has queued runs, and
// nothing new starts. The intervals double, so that a slow evictor lets only a few launches through.
#pragma once

#include <future>

#include "shim/evict/launch_hold.hpp"

namespace cugate::evict {

class QueueDrainer {
 public:
  // Starts a thread, which ends soon after this does. Throws std::system_error.
  QueueDrainer(gate::Gate& gate, LaunchHold& hold);
  QueueDrainer(const QueueDrainer&) = delete;
  ~QueueDrainer() { ended_.set_value(); }

 private:
  std::promise<void> ended_;
};

}  // namespace cugate::evict
