#include "tools/cugate/live/cells.hpp"

#include <algorithm>

#include "config/units.hpp"
#include "tools/cugate/text/figures.hpp"

namespace cugate::live {

using text::Line;
using text::Tone;

namespace {

Line dash() { return Line("-", Tone::dim); }

}  // namespace

Line heading(const Gpu& gpu) { return Line(gpu.title(), Tone::accent).add("  ").add(gpu.name, Tone::strong); }

std::string rules(const Gpu& gpu) {
  return "permits " + (gpu.permits ? std::to_string(*gpu.permits) : "auto") + ", quantum " +
         text::duration(gpu.quantum) + (gpu.preempt ? "" : ", no preemption") +
         (gpu.time_slices ? "" : ", no time slices");
}

Tone memory_tone(const Gpu& gpu) { return gpu.threshold > 0 && gpu.used > gpu.threshold ? Tone::bad : Tone::plain; }

Line pid_cell(const Process& process) {
  return Line(process.local_pid ? std::to_string(*process.local_pid) : std::to_string(process.pid) + '*');
}

Line pid_cell(const Stranger& stranger) { return stranger.pid ? Line(std::to_string(*stranger.pid)) : Line("?"); }

Line name_cell(const Stranger& stranger) { return stranger.pid ? Line(stranger.name) : Line("(unknown)", Tone::dim); }

Line state_cell(State state) {
  // In the order of State.
  constexpr std::array tones{Tone::good, Tone::warning, Tone::accent, Tone::memory, Tone::dim, Tone::bad};
  return Line(name_of(state), tones.at(static_cast<std::size_t>(state)));
}

Line priority_cell(int priority) {
  return Line(config::format_priority(priority), priority > 0 ? Tone::strong : Tone::plain);
}

Line size_cell(std::uint64_t bytes) { return bytes > 0 ? Line(text::size(bytes)) : dash(); }

Line limit_cell(const Process& process, Line size) {
  return process.memory_limit > 0 && !process.group.empty() ? size.add(" shared", Tone::dim) : size;
}

Line idle_cell(const Process& process) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(process.idle);
  return whole.count() > 0 ? Line(text::duration(whole)) : dash();
}

Line behind_cell(const Gpu& gpu, const Process& process) {
  if (process.memory_wanted != 0) return size_cell(process.memory_wanted);
  const Process* holder = process.behind ? gpu.in_slot(*process.behind) : nullptr;
  if (holder == nullptr) return dash();
  const auto namesakes = std::ranges::count(gpu.processes, holder->name, &Process::name);
  // The PID comes first, since a narrow terminal cuts the end.
  return Line(namesakes > 1 ? std::to_string(holder->shown_pid()) + ' ' + holder->name : holder->name);
}

}  // namespace cugate::live
