#include "shim/board/member.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <vector>

namespace cugate::board {

OwnSlot::OwnSlot(const std::filesystem::path& path, const Prepare& prepare) : board_(path, Board::Mode::join) {
  Slot& slot = layout().slots[index()];
  const std::uint32_t vacant = (slot.occupant.load() | 1) + 1;
  slot.occupant = vacant;
  Tenancy& tenancy = *std::construct_at(&slot.tenancy);
  tenancy.pause.level = PauseLevel::open;
  tenancy.demand.heartbeat = tenancy.identity.joined_at = tenancy.totals.last_active = base::now();
  tenancy.identity.pid = getpid();
  if (struct stat info{}; stat("/proc/self/ns/pid", &info) == 0) tenancy.identity.pid_namespace = info.st_ino;

  board_.reap();
  bool first = true;
  board_.each_member([&](std::size_t, const Tenancy&) { first = false; });
  prepare(*this, first);

  std::uint32_t extent = header().extent.load();
  while (extent <= index() && !header().extent.compare_exchange_weak(extent, index() + 1)) {
  }
  slot.occupant = vacant | 1;
  ++header().roster;
}

void OwnSlot::vacate() const noexcept {
  layout().slots[index()].occupant &= ~1U;
  mine().pause.level = PauseLevel::open;
  ++header().roster;
}

bool OwnSlot::release_file() noexcept {
  if (board_.mapped_elsewhere()) return false;
  // A later wake would not reach a thread that sleeps on the file.
  Wakeups& wakeups = mine().wakeups;
  for (base::Futex* futex : {&wakeups.permit, &wakeups.watcher, &wakeups.completion, &wakeups.memory}) futex->wake();
  return board_.unmap_file();
}

Member::Member(const std::filesystem::path& path, OwnSlot::Prepare prepare) : prepare_(std::move(prepare)) {
  current_ = slots_.emplace_back(std::make_unique<OwnSlot>(path, prepare_)).get();
}

void Member::rejoin() {
  OwnSlot& old = own_slot();
  current_ = slots_.emplace_back(std::make_unique<OwnSlot>(old.board().path(), prepare_)).get();
  old.vacate();
  // By then the other threads have long finished what they began on the old slot.
  earlier_.push_back({&old, base::now(), base::now() + std::chrono::seconds(1)});
}

void Member::open_earlier_slots() const noexcept {
  for (auto next = earlier_.begin(); next != earlier_.end();) {
    next->slot->mine().pause.level = PauseLevel::open;
    const Time time = base::now();
    const bool due = time >= next->release_at;
    // An attempt reads the list of all mappings, so they grow rarer.
    if (due) next->release_at = time + std::min<Duration>(time - next->left_at, std::chrono::minutes(10));
    next = due && next->slot->release_file() ? earlier_.erase(next) : next + 1;
  }
}

}  // namespace cugate::board
