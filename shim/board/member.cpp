#include "shim/board/member.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <vector>

namespace cugate::board {

Seat::Seat(const std::filesystem::path& path, const Prepare& prepare) : board_(path, Board::Mode::join) {
  Slot& slot = layout().slots[index()];
  const std::uint32_t vacant = (slot.occupant.load() | 1) + 1;
  slot.occupant = vacant;
  Tenancy& tenancy = *std::construct_at(&slot.tenancy);
  tenancy.pause.level = PauseLevel::open;
  tenancy.demand.heartbeat = tenancy.identity.joined_at = tenancy.totals.last_active = now();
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

void Seat::vacate() const noexcept {
  layout().slots[index()].occupant &= ~1U;
  mine().pause.level = PauseLevel::open;
  ++header().roster;
}

bool Seat::release_file() noexcept {
  if (board_.mapped_elsewhere()) return false;
  // A later ring would not reach a thread that sleeps on the file.
  Bells& bells = mine().bells;
  for (Bell* bell : {&bells.permit, &bells.watcher, &bells.completion, &bells.memory}) bell->ring();
  return board_.unmap_file();
}

Member::Member(const std::filesystem::path& path, Seat::Prepare prepare) : prepare_(std::move(prepare)) {
  current_ = seats_.emplace_back(std::make_unique<Seat>(path, prepare_)).get();
}

void Member::rejoin() {
  Seat& old = seat();
  current_ = seats_.emplace_back(std::make_unique<Seat>(old.board().path(), prepare_)).get();
  old.vacate();
  // By then the other threads have long finished what they began on the old seat.
  earlier_.push_back({&old, now(), now() + std::chrono::seconds(1)});
}

void Member::open_earlier_seats() const noexcept {
  for (auto next = earlier_.begin(); next != earlier_.end();) {
    next->seat->mine().pause.level = PauseLevel::open;
    const Time time = now();
    const bool due = time >= next->release_at;
    // An attempt reads the list of all mappings, so they grow rarer.
    if (due) next->release_at = time + std::min<Duration>(time - next->left_at, std::chrono::minutes(10));
    next = due && next->seat->release_file() ? earlier_.erase(next) : next + 1;
  }
}

}  // namespace cugate::board
