#include "tools/cugate/report/cause.hpp"

#include "tools/cugate/report/words.hpp"

namespace cugate::report {
namespace {

constexpr double negligible = 0.005;  // of a process's time
// Frameworks fail allocations on purpose, so a failure opens the report only if no delay is as large as this.
constexpr double serious = 0.05;

double delayed(const Lane& lane) { return lane.paused + lane.memory_wait + lane.spilled_time; }

std::string of_the_time(const Summary& summary, const Lane& lane, double time) {
  return text::percent(share(time, summary.lifetime(lane))) + " of the time";
}

// By name, since the workers of one job are one cause.
std::string why_paused(const Process& process, const Lane& lane) {
  std::map<std::string, double> times;
  for (const Blocker& blocker : lane.behind) {
    times[(blocker.name == process.name ? "behind another " : "behind ") + blocker.name] += blocker.time;
  }
  if (lane.throttled > 0) times["by its own max_share"] = lane.throttled;
  if (times.empty()) return "";
  std::vector<std::pair<std::string, double>> causes(times.begin(), times.end());
  std::stable_sort(causes.begin(), causes.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  const double first = share(causes[0].second, lane.paused);
  if (first >= 0.995) return ", all " + causes[0].first;
  if (first >= 0.9) return ", nearly all " + causes[0].first;
  if (first >= 2.0 / 3) return ", mostly " + causes[0].first;
  std::string main = ", " + text::percent(first) + " of that " + causes[0].first;
  if (causes.size() == 1) return main;
  return main + " and " + text::percent(share(causes[1].second, lane.paused)) + ' ' + causes[1].first;
}

Cause delay(const Summary& summary, const Lane& lane) {
  const Process& process = summary.process(lane);
  const std::string who = with_pid(process.name, process.pid);
  if (lane.paused >= std::max(lane.memory_wait, lane.spilled_time)) {
    return {process.name + " was paused " + of_the_time(summary, lane, lane.paused) + why_paused(process, lane) + '.',
            who + " lost " + as_duration(lane.paused) + " of " + as_duration(summary.lifetime(lane)) +
                ". Its worst second began at " + as_moment(summary, lane.worst_at) + ", and was " +
                text::percent(lane.worst_share) + " paused."};
  }
  if (lane.memory_wait >= lane.spilled_time) {
    return {process.name + " waited for GPU memory " + of_the_time(summary, lane, lane.memory_wait) + '.',
            who + " lost " + as_duration(lane.memory_wait) + " of " + as_duration(summary.lifetime(lane)) + '.'};
  }
  return {process.name + " ran from host memory " + of_the_time(summary, lane, lane.spilled_time) + '.',
          who + " had up to " + as_size(lane.spilled_peak) + " spilled, which its kernels read across the bus."};
}

Cause failure(const Summary& summary, const Lane& lane) {
  const Process& process = summary.process(lane);
  return {process.name +
              " ran out of GPU memory: " + text::counted(whole(lane.failed_allocations), "allocation", "allocations") +
              " failed, of up to " + as_size(lane.largest_failed) + '.',
          with_pid(process.name, process.pid) + " held up to " + as_size(lane.memory_peak) +
              (lane.memory_limit > 0 ? " under a memory_limit of " + as_size(lane.memory_limit) : "") +
              (lane.over_quota ? ", and its user's memory_quota was full." : ".")};
}

Cause all_well(const Summary& summary, const std::vector<std::size_t>& lanes) {
  const Lane& busiest = summary.lanes[*std::max_element(lanes.begin(), lanes.end(), [&](std::size_t a, std::size_t b) {
    return summary.lanes[a].running < summary.lanes[b].running;
  })];
  const std::string& name = summary.process(busiest).name;
  const std::string ran = " had work on the GPU " + of_the_time(summary, busiest, busiest.running) + '.';
  const bool never = delayed(summary.lanes[lanes.front()]) == 0;
  Cause cause{lanes.size() == 1
                  ? name + (never ? " was never paused, and" : " was hardly paused, and") + ran
                  : (never ? "No process was paused; " : "No process was paused for long; ") + name + ran};
  // The driver's own share, and contexts that are just starting, count as unmanaged too.
  const Gpu& gpu = summary.gpus[busiest.gpu];
  if (gpu.unmanaged_peak > serious * gpu.capacity) {
    cause.detail = "Up to " + as_size(gpu.unmanaged_peak) +
                   " was in use outside cugate. Any time that programs without cugate took does not show here.";
  }
  return cause;
}

}  // namespace

std::vector<std::size_t> ranked_lanes(const Summary& summary) {
  std::vector<std::size_t> lanes;
  for (std::size_t i = 0; i < summary.lanes.size(); ++i) {
    if (summary.process(summary.lanes[i]).shown) lanes.push_back(i);
  }
  const auto rank = [&](std::size_t i) { return std::pair(delayed(summary.lanes[i]), summary.lanes[i].running); };
  std::stable_sort(lanes.begin(), lanes.end(), [&](std::size_t a, std::size_t b) { return rank(a) > rank(b); });
  return lanes;
}

Cause find_cause(const Summary& summary) {
  const std::vector<std::size_t> lanes = ranked_lanes(summary);
  if (lanes.empty()) return {"These records show no process on a GPU."};
  const auto first_delayed = [&](double least) {
    return std::find_if(lanes.begin(), lanes.end(), [&](std::size_t i) {
      return share(delayed(summary.lanes[i]), summary.lifetime(summary.lanes[i])) >= least;
    });
  };
  if (const auto lane = first_delayed(serious); lane != lanes.end()) return delay(summary, summary.lanes[*lane]);
  for (const std::size_t lane : lanes) {
    if (summary.lanes[lane].failed_allocations > 0) return failure(summary, summary.lanes[lane]);
  }
  if (const auto lane = first_delayed(negligible); lane != lanes.end()) return delay(summary, summary.lanes[*lane]);
  return all_well(summary, lanes);
}

std::string as_moment(const Summary& summary, Time time) {
  const auto date = [](Time at) { return text::date_and_time(at).substr(0, 10); };
  return date(summary.span.start) == date(summary.span.end) ? text::time_of_day(time) : text::date_and_time(time);
}

}  // namespace cugate::report
