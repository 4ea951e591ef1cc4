#include "tools/sim/core/processor.hpp"

#include <algorithm>
#include <cstring>

#include "tools/sim/core/engine.hpp"
#include "tools/sim/core/memory.hpp"

namespace cugate::sim {
namespace {

constexpr Nanos shortest_nap = 100us;  // Short kernels that have others behind them are retired in batches.
constexpr uint64_t longest_spin = 1ULL << 60;

const Kernel& kernel_of(Stream& stream) { return std::get<Kernel>(stream.front().work); }
Behaviour behaviour_of(Stream& stream) { return kernel_of(stream).function->behaviour; }
Nanos ready_since(Stream& stream) { return std::max(stream.clock, stream.front().submitted); }
bool is_awaiting(Stream& stream) {
  return stream.progress.begun &&
         (behaviour_of(stream) == Behaviour::await || behaviour_of(stream) == Behaviour::occupy);
}
bool is_probing(Stream& stream) { return stream.progress.begun && behaviour_of(stream) == Behaviour::probe; }
bool is_resident(Stream& stream) { return is_awaiting(stream) || is_probing(stream); }

Nanos end_of_probe(Stream& stream) {
  return stream.progress.start + Nanos(std::min(kernel_of(stream).arguments[1], longest_spin));
}

int priority_of(Stream& stream) {
  return std::clamp(kernel_of(stream).priority.value_or(stream.priority), greatest_priority, 0);
}

// The words that the kernel's argument points to, or null after faulting the context.
uint32_t* words_of(Stream& stream, uint64_t count, Access access, size_t argument = 0) {
  const CUdeviceptr address = kernel_of(stream).arguments[argument];
  if (can_reach(*stream.context, address, count * sizeof(uint32_t), access))
    return static_cast<uint32_t*>(host(address));
  stream.context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  return nullptr;
}

void store_one(Stream& stream, size_t argument) {
  if (uint32_t* word = words_of(stream, 1, Access::write, argument)) std::atomic_ref<uint32_t>{*word}.store(1);
}

void take_effect(Stream& stream) {
  const Arguments& arguments = kernel_of(stream).arguments;
  if (behaviour_of(stream) == Behaviour::signal) {
    store_one(stream, 0);
  } else if (behaviour_of(stream) == Behaviour::add) {
    uint32_t* const words = words_of(stream, arguments[1], Access::write);
    for (uint64_t i = 0; words && i < arguments[1]; ++i) words[i] += static_cast<uint32_t>(arguments[2]);
  } else if (behaviour_of(stream) == Behaviour::probe) {
    const auto seen = stream.progress.probe.words();
    if (uint32_t* words = words_of(stream, 2 * seen.size(), Access::write)) std::memcpy(words, &seen, sizeof seen);
  } else if (behaviour_of(stream) == Behaviour::nonzero) {
    const uint32_t* const words = words_of(stream, arguments[1] / 4, Access::read);
    uint32_t* const found = words_of(stream, 1, Access::write, 2);
    // All are equal to the first if each is equal to the next.
    if (words && found && (words[0] != 0 || std::memcmp(words, words + 1, arguments[1] - 4) != 0)) *found = 1;
  }
}

}  // namespace

bool Processor::step(const std::vector<StreamPtr>& busy, Nanos& wake) {
  const Nanos time = now();
  Nanos ready = Nanos::max();
  candidates_.clear();
  for (const StreamPtr& stream : busy) {
    if (stream->idle() || stream->context->gpu != gpu_) continue;
    if (!std::holds_alternative<Kernel>(stream->front().work)) continue;
    candidates_.push_back(stream.get());
    ready = std::min(ready, ready_since(*stream));
  }
  if (candidates_.empty()) {
    turn_.leave(time);
    return false;
  }
  const bool held = turn_.hold(ready, time);
  wake = std::min(wake, turn_.ask_again());
  if (!held) return false;
  if (watch_probes()) return true;
  Nanos limit = Nanos::max();
  if (Stream* chosen = choose(limit)) return run(*chosen, limit, time, wake) || end_awaits(time);
  wake = std::min(wake, limit);
  limit = std::min(limit, turn_.end());
  turn_.run_until(std::max(turn_.clock(), std::min(limit, time)));
  return end_awaits(time) || limit <= time;
}

bool Processor::end_awaits(Nanos now) {
  for (Stream* stream : candidates_) {
    if (!is_awaiting(*stream)) continue;
    uint32_t* const word = words_of(*stream, 1, Access::read);
    if (word && std::atomic_ref(*word) == 0) continue;
    finish(*stream, std::max(now, stream->progress.start));
    return true;
  }
  return false;
}

// Shows the probes the time that has just gone to others. Returns whether one has ended.
bool Processor::watch_probes() {
  bool ended = false;
  for (Stream* stream : candidates_) {
    if (!is_probing(*stream)) continue;
    stream->progress.probe.switched_out(turn_.clock() - turn_.switched_out(), turn_.clock());
    if (turn_.clock() < end_of_probe(*stream)) continue;
    take_effect(*stream);
    finish(*stream, turn_.clock());
    ended = true;
  }
  return ended;
}

// The kernel to run at the turn's clock, if any. Lowers `limit` to when another would take over, or a probe ends.
Stream* Processor::choose(Nanos& limit) const {
  const auto rank = [](Stream* stream) { return std::pair(priority_of(*stream), ready_since(*stream)); };
  Stream* chosen = nullptr;
  for (Stream* stream : candidates_) {
    if (is_resident(*stream) || ready_since(*stream) > turn_.clock()) continue;
    if (!chosen || rank(stream) < rank(chosen)) chosen = stream;
  }
  for (Stream* stream : candidates_) {
    if (is_probing(*stream)) limit = std::min(limit, end_of_probe(*stream));
    if (is_resident(*stream) || (chosen && rank(stream) >= rank(chosen))) continue;
    limit = std::min(limit, ready_since(*stream));
  }
  return chosen;
}

bool Processor::run(Stream& stream, Nanos limit, Nanos now, Nanos& wake) {
  Progress& progress = stream.progress;
  if (!progress.begun) {
    progress = {.begun = true, .start = turn_.clock()};
    if (behaviour_of(stream) == Behaviour::occupy) store_one(stream, 1);
  }
  if (is_resident(stream)) return true;
  const bool spins = behaviour_of(stream) == Behaviour::spin;
  const Nanos length(spins ? std::min(kernel_of(stream).arguments[0], longest_spin) : 0);
  const Nanos due = std::min(limit, turn_.clock() + length - progress.ran);
  const Nanos until = std::min(due, turn_.end());
  if (until > now) {
    wake = std::min(wake, stream.places > 1 ? std::max(due, now + shortest_nap) : due);
    return false;
  }
  progress.ran += until - turn_.clock();
  turn_.run_until(until);
  if (progress.ran < length) return true;
  take_effect(stream);
  finish(stream, until);
  return true;
}

void Processor::finish(Stream& stream, Nanos time) {
  if (driver().machine.environment().journal) {
    for (const int64_t field : {int64_t{driver().machine.self().pid}, int64_t{gpu_}, stream.shown_as,
                                int64_t{priority_of(stream)}, stream.progress.start.count(), time.count()}) {
      journal_ += std::to_string(field) + ' ';
    }
    journal_ += kernel_of(stream).function->name + '\n';
  }
  retire(stream, time);
}

// Under the lock, so that whoever sees that a kernel has ended also finds its line.
void Processor::write_journal() {
  if (journal_.empty()) return;
  driver().machine.append("journal", journal_);
  journal_.clear();
}

}  // namespace cugate::sim
