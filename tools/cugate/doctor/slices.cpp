#include "tools/cugate/doctor/slices.hpp"

#include <algorithm>

#include "shim/driver/slice_probe.hpp"
#include "tools/cugate/text/figures.hpp"

namespace cugate::doctor {
namespace {

// Such as "preempt = false in the config", or empty. An empty board's rules do not count: the next process sets them.
std::string rule_against_slices(const std::string& uuid, const live::Snapshot& snapshot,
                                const config::Settings& settings) {
  const auto gpu = std::ranges::find(snapshot.gpus, uuid, &live::Gpu::uuid);
  const bool in_use = gpu != snapshot.gpus.end() && !gpu->processes.empty();
  const std::string where = in_use ? "on this GPU's board" : "in the config";
  if (!(in_use ? gpu->time_slices : settings.gate.time_slices)) return "time_slices = false " + where;
  return (in_use ? gpu->preempt : settings.gate.preempt) ? "" : "preempt = false " + where;
}

std::string why_slices_are_untested(const Facts& facts) {
  constexpr std::pair<const char*, const char*> causes[] = {
      {"OUT_OF_MEMORY", "the GPU has no free memory for two contexts"},
      {"DEVICE_UNAVAILABLE", "the GPU takes no second process, as in exclusive compute mode"},
  };
  std::string error = facts.error("slices");
  for (const auto& [name, cause] : causes) {
    if (error.find(name) != std::string::npos) return cause + (" (" + error + ')');
  }
  return error.empty() ? "the test program failed before that step" : error;
}

}  // namespace

std::vector<std::string> gpus_for_slice_test(const Outcome& outcome, const live::Snapshot& snapshot,
                                             const config::Settings& settings) {
  std::vector<std::string> gpus;
  if (!outcome.failure.empty()) return gpus;  // a driver that hung would be waited for twice
  for (const auto& [uuid, facts] : outcome.gpus) {
    if (facts.has("kernels") && rule_against_slices(uuid, snapshot, settings).empty()) gpus.push_back(uuid);
  }
  return gpus;
}

void check_slices(Findings& findings, const std::string& uuid, const Facts& facts, const live::Snapshot& snapshot,
                  const config::Settings& settings) {
  constexpr std::string_view topic = "time slices";
  const std::string verdict = facts.text("slices");
  const std::string measured = "a kernel ran for " +
                               text::duration(std::chrono::microseconds(facts.number("slices-run"))) +
                               " at a time, under a slice of " + text::duration(driver::SliceProbe::slice);
  const std::string without = "; the gate pauses lower priorities between kernels instead";
  if (const std::string rule = rule_against_slices(uuid, snapshot, settings); !rule.empty()) {
    findings.note(topic, "switched off by " + rule);
  } else if (verdict == "work") {
    findings.ok(topic, "seen to work: " + measured);
  } else if (verdict == "ignored") {
    findings.note(topic, "accepted but ignored: " + measured + without);
  } else if (verdict == "refused") {
    findings.note(topic, "refused by the driver" + without);
  } else if (verdict == "absent") {
    findings.note(topic, "no channel groups to set them on, as under MPS or in WSL2" + without);
  } else {
    findings.note(topic, "could not be tested: " + why_slices_are_untested(facts));
  }
}

}  // namespace cugate::doctor
