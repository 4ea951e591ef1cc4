#include "shim/process/gpu.hpp"

#include "shim/board/other_boards.hpp"

namespace cugate::process {

Gpu::Gpu(CUdevice ordinal, SharedParts& shared, SharedSettings settings)
    : shared_(shared),
      device_(driver::describe_device(ordinal)),
      settings_(std::move(settings)),
      member_(board::board_path(shared.board_dir, device_.uuid),
              [this](board::OwnSlot& slot, bool first) { prepare(slot, first); }),
      gate_(device_, member_, shared.contexts, shared.channel_groups, shared.log) {}

SharedSettings Gpu::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

void Gpu::prepare(board::OwnSlot& slot, bool first) {
  const SharedSettings current = settings();
  if (first) {
    slot.header().gpu_name.store(device_.name);
    slot.header().memory.capacity = device_.capacity;
  }
  describe_process(slot.mine(), *current);
  offer_rules(slot, *current, {device_.capacity});
  settle_rules(slot);
  write_overrides(slot.mine().overrides, *current);
}

void Gpu::describe_process(board::Tenancy& tenancy, const config::Settings& settings) const {
  const log::Identity& identity = shared_.log.identity();
  tenancy.identity.name.store(identity.name());
  tenancy.identity.user.store(identity.user);
  tenancy.identity.label.store(identity.label);
  tenancy.identity.profile.store(settings.profile);
  tenancy.identity.group.store(settings.process.group);
  gate::write_demand(tenancy.demand, settings, shared_.process_key);
}

void Gpu::start() {
  try {
    settle_rules(own_slot());  // again: of two that join together, at least one sees the other by now
    rule_conflicts_.log_new(own_slot(), {}, shared_.log);
    gate_.configure(settings()->process);
    gate_.start();

    memory_.start();
    log_joining();
    mention_other_boards();
  } catch (const std::exception&) {
    gate_.leave();
    throw;
  }
}

void Gpu::log_joining() const {
  const board::Rules& rules = own_slot().header().rules;
  shared_.log.write("join", own_.record()
                                .text("gpu_name", device_.name)
                                .number("device", device_.ordinal)
                                .number("slot", own_slot().index())
                                .text("board", own_slot().board().path().native())
                                .number("capacity", device_.capacity)
                                .number("permits", rules.permits.load())
                                .time("quantum_us", rules.quantum.load())
                                .flag("preempt", rules.preempt.load() != 0)
                                .flag("time_slices", rules.time_slices.load() != 0)
                                .time("max_wait_us", rules.max_wait.load())
                                .number("threshold", rules.threshold.load())
                                .number("target", rules.target.load()));
  const auto other = board::other_layout_in_use(own_slot().board().path());
  if (!other) return;
  const std::string message = "programs under another version of cugate use " + other->string() +
                              "; they and this one do not take turns, or share memory, until they are restarted";
  shared_.told_of_other_layout.exchange(true) ? shared_.log.warn(message) : shared_.log.tell_user(message);
}

// The others may start later. Reading the kernel's list of locks holds up everyone's locking, so looks grow rarer.
void Gpu::mention_other_boards() {
  const SharedSettings current = settings();
  const config::ProcessSettings& own = current->process;
  const bool relies_on_sharing = own.priority != config::normal_priority || own.weight != 1 || own.min_share ||
                                 own.max_share < 1 || own.memory_limit || own.memory_reserve;
  const base::Time now = base::now();
  if (!relies_on_sharing || shared_.told_of_other_boards || now < next_look_for_boards_) return;
  next_look_for_boards_ = now + std::min<base::Duration>(now - own_slot().mine().identity.joined_at.load(), 1min);
  const auto others = board::other_boards_in_use(own_slot().board().path());
  if (others.empty() || shared_.told_of_other_boards.exchange(true)) return;
  shared_.log.tell_user("this GPU has another board in use, in " + others[0].string() +
                        ", and priorities and limits do not reach across; " + board::how_to_share(shared_.board_dir));
}

void Gpu::configure(const SharedSettings& settings) {
  std::unique_lock lock(mutex_);
  settings_ = settings;
  lock.unlock();
  offer_rules(own_slot(), *settings, {device_.capacity});
  settle_rules(own_slot());
  describe_process(own_slot().mine(), *settings);
  gate_.configure(settings->process);
  memory_.allocator().configure(*settings);
}

void Gpu::keep_house() {
  offer_rules(own_slot(), *settings(), {device_.capacity});  // the slot may be a new one
  if (settle_rules(own_slot())) configure(settings());
  rule_conflicts_.log_new(own_slot(), 1s, shared_.log);
  sampler_.sample(false);
  mention_other_boards();
}

void Gpu::finish() {
  memory_.finish();
  sampler_.sample(true);
  gate_.leave();
}

}  // namespace cugate::process
