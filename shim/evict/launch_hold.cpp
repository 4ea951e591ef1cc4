#include "shim/evict/launch_hold.hpp"

#include <algorithm>
#include <list>
#include <thread>
#include <utility>

#include "shim/evict/evictor_thread.hpp"

namespace cugate::evict {
namespace {

using namespace std::chrono_literals;

// An evictor that has taken no step for this long is taken to be waiting for the thread that it holds.
constexpr Duration longest_step = 250ms;
// However many steps it takes.
constexpr Duration longest_hold = 3s;

}  // namespace

void LaunchHold::add(gate::Gate& gate) {
  const std::lock_guard lock(mutex_);
  gates_.push_back(&gate);
}

std::vector<gate::Gate*> LaunchHold::gates() const {
  const std::lock_guard lock(mutex_);
  return gates_;
}

void LaunchHold::pass() {
  if (diversions_.load() < one_quiescence || this_evictor_thread() != nullptr) return;
  std::unique_lock lock(mutex_);
  for (;;) {
    const Time now = base::now();
    Duration wait{};
    for (Quiescence* each : quiescences_) {
      if (!each->first_held_at_) each->first_held_at_ = now;
      const Duration left = std::max(*each->first_held_at_, each->last_step_at_) + each->patience_ - now;
      each->broken_ |= left <= Duration::zero();
      if (!each->broken_) wait = std::max(wait, left);
    }
    if (wait == Duration::zero()) return;
    changed_.wait_for(lock, wait);
  }
}

Duration LaunchHold::idle_for() const {
  Duration least = Duration::max();
  for (const gate::Gate* gate : gates()) least = std::min(least, gate->idle_for());
  return least;
}

// The launches before the kernels: one that leaves the gate meanwhile has left its kernel to be seen.
bool LaunchHold::is_quiet() const {
  const std::vector<gate::Gate*> all = gates();
  return std::none_of(all.begin(), all.end(), [](gate::Gate* gate) {
    const gate::Activity activity = gate->permit().activity();
    return activity.in_call() || activity.has_sleepers() || gate->trackers().any_unfinished();
  });
}

Quiescence::Quiescence(LaunchHold& hold, Duration patience, const std::function<bool()>& give_up)
    : hold_(hold), patience_(patience) {
  {
    const std::lock_guard lock(hold_.mutex_);
    hold_.quiescences_.push_back(this);
  }
  hold_.diversions_ += LaunchHold::one_quiescence;
  try {
    drain(give_up);
  } catch (const std::bad_alloc&) {
    give_way();
  }
}

Quiescence::~Quiescence() {
  hold_.diversions_ -= LaunchHold::one_quiescence;
  const std::lock_guard lock(hold_.mutex_);
  std::erase(hold_.quiescences_, this);
  hold_.changed_.notify_all();
}

// A launch that has just missed the hold shows only once it reaches the gate, so it takes two quiet looks in a row.
void Quiescence::drain(const std::function<bool()>& give_up) {
  std::list<gate::GateBypass> bypasses;
  for (bool was_quiet = false;; std::this_thread::sleep_for(500us)) {
    const bool quiet = hold_.is_quiet();
    if (std::exchange(was_quiet, quiet) && quiet) break;
    if (quiet) continue;
    if (is_broken() || give_up()) return give_way();
    if (!bypasses.empty()) continue;
    for (gate::Gate* gate : hold_.gates()) bypasses.emplace_back(*gate);
  }
  holds();
}

bool Quiescence::holds() {
  const bool quiet = !is_broken() && hold_.is_quiet();
  const std::lock_guard lock(hold_.mutex_);
  last_step_at_ = base::now();
  patience_ = longest_step;
  broken_ |= !quiet || (first_held_at_ && last_step_at_ - *first_held_at_ > longest_hold);
  hold_.changed_.notify_all();
  return !broken_;
}

bool Quiescence::is_broken() const {
  const std::lock_guard lock(hold_.mutex_);
  return broken_;
}

void Quiescence::give_way() {
  const std::lock_guard lock(hold_.mutex_);
  broken_ = true;
  hold_.changed_.notify_all();
}

}  // namespace cugate::evict
