#include "tools/cugate/ucx/tune.hpp"

#include <fmt/format.h>

#include <fstream>

#include "config/text.hpp"
#include "tools/cugate/ucx/cards.hpp"

namespace cugate::ucx {
namespace {

namespace fs = std::filesystem;

std::string note_start(const std::string& ratio) { return std::string(ratio_variable) + '=' + ratio + ": "; }

bool sets_ratio(const fs::path& file) {
  std::error_code absent;
  if (!fs::is_regular_file(file, absent)) return false;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const std::string_view key = config::trimmed(std::string_view(line).substr(0, line.find_first_of("=:")));
    if (key == ratio_variable) return true;
  }
  return false;
}

// Where the user has set the ratio, or empty. A variable of ours would beat UCX's own files.
std::string users_setting(const config::Sources& sources) {
  if (sources.environment.contains(ratio_variable)) return "it is set already, to " + sources.variable(ratio_variable);
  const std::string conda = sources.variable("CONDA_PREFIX");
  for (const fs::path& dir : {sources.working_directory, fs::path(sources.variable("UCX_CONFIG_DIR")),
                              fs::path(sources.variable("HOME")), fs::path(conda + "/etc/ucx"), fs::path("/etc/ucx")}) {
    if (const fs::path file = dir / "ucx.conf"; sets_ratio(file)) return file.string() + " sets it";
  }
  return "";
}

Choice choose(const config::Sources& sources, const config::Settings& settings) {
  if (!settings.process.tune_ucx) return {.reason = "tune_ucx is false"};
  if (std::string place = users_setting(sources); !place.empty()) return {.reason = std::move(place)};
  std::optional<std::string> listed;
  if (sources.environment.contains("CUDA_VISIBLE_DEVICES")) listed = sources.variable("CUDA_VISIBLE_DEVICES");
  if (listed == "") return {.reason = "CUDA_VISIBLE_DEVICES is empty"};
  const bool in_bus_order = sources.variable("CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  return choose_ratio(visible_cards(read_cards(sources), listed, in_bus_order));
}

}  // namespace

std::string tune(config::Sources& sources, const config::Settings& settings) {
  // What an outer `cugate run` chose is not the user's value, and was for other GPUs or another profile.
  if (sources.variable(note_variable).starts_with(note_start(sources.variable(ratio_variable)))) {
    sources.environment.erase(ratio_variable);
  }
  sources.environment.erase(note_variable);
  const Choice choice = choose(sources, settings);
  if (choice.ratio.empty()) return fmt::format("{} is left alone: {}", ratio_variable, choice.reason);
  sources.environment[ratio_variable] = choice.ratio;
  return sources.environment[note_variable] = note_start(choice.ratio) + choice.reason;
}

}  // namespace cugate::ucx
