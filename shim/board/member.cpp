#include "shim/board/member.hpp"

#include <sys/stat.h>
#include <unistd.h>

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
  rejoined_at_ = base::now();
}

void Member::open_earlier_slots() noexcept {
  for (std::size_t i = released_; i + 1 < slots_.size(); ++i) slots_[i]->mine().pause.level = PauseLevel::open;
  // By then the other threads have long finished what they began on the old slots.
  if (base::now() < rejoined_at_ + std::chrono::seconds(1)) return;
  while (released_ + 1 < slots_.size() && slots_[released_]->release_file()) ++released_;
}

}  // namespace cugate::board
