#include "shim/process/sampler.hpp"

namespace cugate::process {

void Sampler::sample(bool last) {
  const base::Time now = base::now();
  if (!last && now - previous_.at < 1s) return;
  const Reading reading{now, gate_.time_account().update(), gate_.trackers().counts().launches, gpu_.mine().used.load(),
                        gpu_.slot().header().memory.used.load()};
  const bool quiet = reading.launches == previous_.launches && reading.times.running == previous_.times.running &&
                     reading.times.paused == previous_.times.paused && reading.memory == previous_.memory &&
                     reading.gpu_memory == previous_.gpu_memory;
  if (last || !quiet || now - written_at_ >= 1min) write(reading);
  previous_ = reading;
}

void Sampler::write(const Reading& reading) {
  written_at_ = reading.at;
  const base::Duration interval = reading.at - previous_.at;
  const base::Duration paused = reading.times.paused - previous_.times.paused;
  const std::vector<gate::Blocker> blockers = gate_.time_account().take_blockers();
  std::vector<log::Fields> behind;
  behind.reserve(blockers.size());
  for (const gate::Blocker& blocker : blockers) {
    behind.push_back(log::Fields()
                         .number("pid", blocker.pid)
                         .text("name", blocker.name)
                         .text("label", blocker.label)
                         .time("us", blocker.time));
  }
  const board::OwnSlot& slot = gpu_.slot();
  const board::Memory& own = slot.mine().memory;
  const Size used = slot.header().memory.used.load();
  log::Fields fields = gpu_.record();
  fields.time("interval_us", interval)
      .number("priority", gpu_.slot().mine().demand.priority.load())
      .number("launches", reading.launches - previous_.launches)
      .time("running_us", reading.times.running - previous_.times.running)
      .time("busy_us", reading.times.busy - previous_.times.busy)
      .time("gpu_us", reading.times.gpu - previous_.times.gpu)
      .time("paused_us", paused)
      .time("throttled_us", reading.times.throttled - previous_.times.throttled)
      .list("behind", behind)
      .number("memory", own.used.load())
      .number("memory_peak", own.peak.load())
      .number("memory_limit", own.limit.load())
      .number("spilled", own.spilled.load())
      .number("memory_used", used)
      .number("memory_capacity", slot.header().memory.capacity.load())
      .number("memory_threshold", slot.header().rules.threshold.load())
      .number("unmanaged", ledger::unmanaged_memory(slot.board(), used));
  gpu_.write("sample", fields);

  if (paused == base::Duration::zero()) return;
  const gate::Permit::Sleeps sleeps = gate_.permit().take_sleeps();
  log::Fields wait = gpu_.record().time("interval_us", interval).number("count", sleeps.count);
  wait.time("paused_us", paused).time("longest_us", sleeps.longest);
  if (!blockers.empty()) wait.text("behind", blockers.front().name).number("behind_pid", blockers.front().pid);
  gpu_.write("wait", wait);
}

}  // namespace cugate::process
