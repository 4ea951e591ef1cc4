#include "shim/evict/queue_drainer.hpp"

#include <thread>

#include "shim/base/thread.hpp"
#include "shim/driver/guards.hpp"

namespace cugate::evict {
namespace {

using namespace std::chrono_literals;

bool is_paused(gate::Gate& gate) {
  const base::Duration before = gate.time_account().update().paused;
  std::this_thread::sleep_for(100us);
  return gate.time_account().update().paused != before;
}

}  // namespace

QueueDrainer::QueueDrainer(gate::Gate& gate, LaunchHold& hold) {
  base::start_thread("cugate-unpause", [&gate, &hold, ended = ended_.get_future().share()] {
    const auto ends_within = [&](base::Duration time) { return ended.wait_for(time) == std::future_status::ready; };
    for (base::Duration interval = 2ms; !ends_within(interval); interval *= 2) {
      if (!is_paused(gate)) continue;
      const driver::RelaxedCapture relaxed;
      // The pause could keep a launch waiting for as long.
      const Quiescence quiescence(hold, gate.rules().max_wait, [&] { return ends_within({}); });
    }
  });
}

}  // namespace cugate::evict
