#include "shim/gate/pacing/slice_setter.hpp"

#include <utility>

namespace cugate::gate {

using namespace std::chrono_literals;

SliceSetter::SliceSetter(const driver::Device& device, driver::ChannelGroups& groups, contexts::Contexts& contexts,
                         Arbiter& arbiter, Bypass bypass, log::Log& log)
    : device_(device),
      groups_(groups),
      arbiter_(arbiter),
      bypass_(std::move(bypass)),
      log_(log),
      check_(contexts),
      survey_(device.uuid) {}

bool SliceSetter::is_needed() {
  const PauseNeeds pause_needs = arbiter_.pause_needs();
  return (pause_needs.preemptible || pause_needs.outranks) && read_rules(arbiter_.own_slot().header()).time_slices &&
         groups_.has_compute_group(device_.ordinal);
}

void SliceSetter::context_created(CUcontext context) {
  if (is_needed() && !read_rules(arbiter_.own_slot().header()).slices_work) check_.load(context);
  arbiter_.own_slot().mine().demand.has_slices = groups_.has_compute_group(device_.ordinal) ? 1 : 0;
  wake();
}

void SliceSetter::on_tick() {
  board::Shared<std::uint8_t>& has_slices = arbiter_.own_slot().mine().demand.has_slices;
  const std::uint8_t has = groups_.has_compute_group(device_.ordinal) ? 1 : 0;
  if (has_slices.load() != has) has_slices = has;
  board::Shared<std::uint8_t>& work = arbiter_.own_slot().header().scheduling.slices_work;
  slices_work_ |= work.load() != 0;
  if (slices_work_ && work.load() == 0) work = 1;
  if (is_needed()) wake();
}

void SliceSetter::run() {
  for (;;) {
    const std::uint32_t ticket = futex_.ticket();
    try {
      if (is_needed() || !applied_.is_default()) adjust(base::now());
    } catch (const std::bad_alloc&) {
      retry_at_ = base::now() + 10s;  // the next look puts libcuda's slices back
    }
    futex_.wait(ticket, applied_.is_default() ? Duration(1h) : idle_tick);
  }
}

void SliceSetter::adjust(Time now) {
  const board::OwnSlot& own_slot = arbiter_.own_slot();
  board::read_decision(own_slot.layout(), decision_);
  take_snapshot(own_slot, snapshot_);
  const bool stalled = is_stalled(now);
  const auto choose = [&](Surroundings around) {
    around.stalled = stalled;
    return choose_slices(snapshot_, decision_, own_slot.index(), around, now);
  };
  // NVML is asked only where its answer could matter.
  SliceChoice choice = choose({Strangers::none});
  if (!choice.is_default()) choice = choose(survey_.look(own_slot, now));
  if (now < retry_at_) choice = {.reason = "the driver refused a slice"};

  if (!is_relaxation(applied_.compute, choice.compute) && now < changed_at_ + 1s) choice = applied_;
  if (!choice.is_default() && check_.claim(arbiter_.own_slot(), snapshot_, now)) probe();
  apply(choice, now);
}

bool SliceSetter::is_stalled(Time now) {
  const board::OwnSlot& own_slot = arbiter_.own_slot();
  const std::uint64_t launches = own_slot.mine().totals.launches.load();
  if (std::exchange(launches_, launches) != launches || !snapshot_.members[own_slot.index()].wants) progress_at_ = now;
  if (applied_.compute == least_slice && now > progress_at_ + 1s) stalled_until_ = now + 10s;
  return now < stalled_until_;
}

void SliceSetter::probe() {
  if (!groups_.apply(device_.ordinal, {driver::SliceProbe::slice, applied_.copy})) return;
  bypass_(1);
  const bool seen = check_.sees_short_slices();
  bypass_(-1);
  log_.write("slice_probe", log::Fields().text("gpu", device_.uuid).flag("seen", seen));
  if (!seen) return;
  arbiter_.own_slot().header().scheduling.slices_work = 1;
  ++arbiter_.own_slot().header().roster;
}

// On every look, since the program may have made a context since the last.
void SliceSetter::apply(const SliceChoice& choice, Time now) {
  SliceChoice result = choice;
  if (!groups_.apply(device_.ordinal, {choice.compute, choice.copy})) {
    const bool refused = groups_.has_compute_group(device_.ordinal);
    if (refused) retry_at_ = now + 10s;
    if (!groups_.apply(device_.ordinal, {}) && refused) return;  // the old slice stands, so look again
    result = {.reason = refused ? "the driver refused a slice" : "it has no context"};
  }
  const board::OwnSlot& own_slot = arbiter_.own_slot();
  if (own_slot.mine().demand.slice_us.load() != result.compute.count()) {
    own_slot.mine().demand.slice_us = result.compute.count();
    ++own_slot.header().roster;
    arbiter_.decide();
  }
  if (result.compute == applied_.compute && result.copy == applied_.copy) return;
  applied_ = result;
  changed_at_ = now;
  log_.write("slices", log::Fields()
                           .text("gpu", device_.uuid)
                           .time("compute_us", result.compute)
                           .time("copy_us", result.copy)
                           .text("reason", result.reason));
}

}  // namespace cugate::gate
