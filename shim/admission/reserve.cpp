#include "shim/admission/reserve.hpp"

#include <thread>

#include "shim/admission/canvass.hpp"
#include "shim/base/message.hpp"

namespace cugate::admission {
namespace {

using namespace std::chrono_literals;

constexpr Duration look_interval = 20ms;
constexpr Duration idle_donor = 1s;

std::string mebibytes(Size size) { return std::to_string((size + (1 << 19)) >> 20) + " MiB"; }

// The first in the queue would otherwise wait for ever behind an idle neighbour's cache.
class Appeal {
 public:
  void step(const board::OwnSlot& own_slot, const ledger::PeerSnapshot& snapshot, Size shortfall) {
    const Time now = base::now();
    if (!canvass_ && now >= due_) {
      std::vector<ledger::Peer> idle = ledger::donors(snapshot.others, snapshot.me);
      std::erase_if(
          idle, [&](const ledger::Peer& peer) { return now - std::clamp(peer.last_active, Time{}, now) < idle_donor; });
      if (ledger::could_free(idle, shortfall)) canvass_.emplace(own_slot.board(), board::Reason::oom, std::move(idle));
    }
    if (!canvass_ || canvass_->advance(shortfall)) return;
    canvass_.reset();
    backoff_ = ledger::next_backoff(backoff_);
    due_ = now + backoff_;
  }

 private:
  std::optional<Canvass> canvass_;
  Duration backoff_{};
  Time due_{};
};

}  // namespace

bool Reserve::claim(Size size) {
  if (size == 0 || state_.size != 0) return true;
  if (size <= site_.device.capacity) {
    queue(size);
    return true;
  }
  if (!std::exchange(refused_, true)) {
    const std::string message = "memory_reserve is " + mebibytes(size) + ", but " + site_.device.name + " has only " +
                                mebibytes(site_.device.capacity) + "; lower it, or use a larger GPU";
    base::tell_user(message);
    site_.log.warn(message);
  }
  return false;
}

void Reserve::queue(Size size) {
  // As in a bakery: first in line while it reads the clock, so that nobody who came later can miss it.
  become({size, Time(1)});
  const Time arrival = base::now();
  become({size, arrival});
  Appeal appeal;
  bool told = false;
  for (bool fitted = false;; std::this_thread::sleep_for(look_interval)) {
    const ledger::PeerSnapshot snapshot = ledger::snapshot_peers(site_.own_slot());
    const bool first = ledger::is_first_queued(snapshot.others, snapshot.me);
    const Size shortfall = ledger::reserve_shortfall(snapshot.others, snapshot.me, probe_.usage());
    const bool fits = first && shortfall == 0;
    // A neighbour's slot lags the driver by a moment, so one look could take its claim for free memory.
    if (fits && (fitted || snapshot.others.empty())) break;
    fitted = fits;
    if (first && shortfall != 0) appeal.step(site_.own_slot(), snapshot, shortfall);
    if (!told && !fits && (shortfall != 0 || base::now() - arrival > 1s)) {
      told = true;
      base::tell_user("waiting for " + mebibytes(size) + " on " + site_.device.name +
                      " (memory_reserve); `cugate status` shows who holds it");
    }
  }
  become({size, Time{}, true});
  if (told) site_.log.write("queue", site_.record().number("wanted", size).time("waited_us", base::now() - arrival));
}

void Reserve::become(const State& state) {
  {
    const std::lock_guard lock(mutex_);
    state_ = state;
  }
  publish();
}

void Reserve::arrived() {
  {
    const std::lock_guard lock(mutex_);
    state_.arriving = false;
  }
  publish();
}

void Reserve::publish() {
  const std::lock_guard lock(mutex_);
  if (state_.size == 0) return;
  board::Memory& mine = site_.own_slot().mine().memory;
  ledger::announce_claims(site_.own_slot());
  // The reverse of the order in which they are read.
  mine.arriving = state_.arriving ? 1 : 0;
  mine.queued_at = state_.queued_at;
  mine.reserve = state_.size;
}

}  // namespace cugate::admission
