#include "tools/cugate/top/history.hpp"

namespace cugate::top {
namespace {

constexpr std::size_t longest_trace = 512;
constexpr std::size_t smoothed_over = 3;

template <class T>
void push(std::deque<T>& trace, T value) {
  trace.push_back(value);
  if (trace.size() > longest_trace) trace.pop_front();
}

Shares between(const live::Meters& before, const live::Meters& after) {
  const auto whole = static_cast<double>((after.at - before.at).count());
  const auto share = [&](std::uint32_t step) { return std::clamp(static_cast<std::int32_t>(step) / whole, 0.0, 1.0); };
  if (whole <= 0) return {};
  return {share(after.running_us - before.running_us), share(after.paused_us - before.paused_us)};
}

}  // namespace

History::Key History::key_of(const live::Gpu& gpu, const live::Process& process) {
  return {gpu.uuid, process.slot, process.occupant};
}

void History::add(const live::Snapshot& snapshot) {
  std::map<Key, ProcessTrace> present;
  for (const live::Gpu& gpu : snapshot.gpus) {
    double running = 0;
    for (const live::Process& process : gpu.processes) {
      ProcessTrace trace{process.meters, process.gpu_time};
      if (const auto known = processes_.find(key_of(gpu, process)); known != processes_.end()) {
        ProcessTrace& before = known->second;
        trace.shares = std::move(before.shares);
        // A process that was stopped with a permit has it until somebody else asks.
        push(trace.shares, process.state == live::State::stopped ? Shares{} : between(before.meters, trace.meters));
        const live::Duration passed = std::max(trace.meters.at - before.meters.at, live::Duration(1));
        trace.shares.back().received =
            static_cast<double>((trace.gpu_time - before.gpu_time).count()) / static_cast<double>(passed.count());
        running += trace.shares.back().running;
      }
      present.emplace(key_of(gpu, process), std::move(trace));
    }
    push(gpus_[gpu.uuid].running, std::min(running, 1.0));
    push(gpus_[gpu.uuid].memory, gpu.share_of(gpu.used));
  }
  processes_ = std::move(present);
}

const History::GpuTrace& History::of(const live::Gpu& gpu) const {
  static const GpuTrace none;
  const auto found = gpus_.find(gpu.uuid);
  return found == gpus_.end() ? none : found->second;
}

const std::deque<Shares>& History::of(const live::Gpu& gpu, const live::Process& process) const {
  static const std::deque<Shares> none;
  const auto found = processes_.find(key_of(gpu, process));
  return found == processes_.end() ? none : found->second.shares;
}

std::optional<Shares> History::lately(const live::Gpu& gpu, const live::Process& process) const {
  const std::deque<Shares>& trace = of(gpu, process);
  if (trace.empty()) return std::nullopt;
  const std::size_t count = std::min(trace.size(), smoothed_over);
  Shares mean;
  for (std::size_t i = trace.size() - count; i < trace.size(); ++i) {
    mean.running += trace[i].running / static_cast<double>(count);
    mean.received += trace[i].received / static_cast<double>(count);
    mean.paused += trace[i].paused / static_cast<double>(count);
  }
  return mean;
}

}  // namespace cugate::top
