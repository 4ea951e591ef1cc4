#include "tools/cugate/doctor/trial.hpp"

#include <glob.h>

#include <cstdlib>
#include <fstream>
#include <span>

#include "tools/cugate/doctor/probe.hpp"
#include "tools/cugate/doctor/slice_test.hpp"
#include "tools/cugate/records/reader.hpp"

namespace cugate::doctor {
namespace {

namespace fs = std::filesystem;

// /etc still applies, so this takes back whatever would make the probe wait, load plug-ins or lose CUPTI.
constexpr const char* config_text = R"(
[log]
level = "info"

[[profile]]
name = "cugate-doctor"
priority = "normal"
weight = 1
min_share = "none"
max_share = "100%"
memory_limit = "none"
memory_reserve = "none"
evict = []
spill = false
queue = false
evict_plugins = []
trace = false
)";

std::vector<std::string> lines_of(const fs::path& file) {
  std::vector<std::string> lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

void read_facts(const fs::path& file, Outcome& outcome) {
  std::ifstream stream(file);
  for (std::string subject, key, value; stream >> subject >> key && std::getline(stream.ignore(), value);) {
    (subject == "driver" ? outcome.driver : outcome.gpus[subject]).values[key] = value;
  }
}

void read_log(const fs::path& dir, Outcome& outcome) {
  records::Reader reader(dir, {});
  while (const records::Record* record = reader.next()) {
    if (record->event == "attach") outcome.library_version = (*record)["version"].text();
    if (record->event == "detach") outcome.launches = (*record)["launches"].number();
    if (record->event == "warning") outcome.messages.emplace_back((*record)["message"].text());
  }
}

// A machine without a toolkit often has the CUPTI that PyTorch brings: in the active environment, or the command's own.
void offer_pythons_cupti(Variables& environment, const fs::path& command) {
  std::vector<std::string> prefixes{command.parent_path().parent_path()};
  for (const char* name : {"CONDA_PREFIX", "VIRTUAL_ENV"}) {
    if (environment.contains(name)) prefixes.insert(prefixes.begin(), environment[name]);
  }
  for (const std::string& prefix : prefixes) {
    glob_t found{};
    if (glob((prefix + "/lib/python3*/site-packages/nvidia/*/lib/libcupti.so.*").c_str(), 0, nullptr, &found) != 0)
      continue;
    for (const char* library : std::span(found.gl_pathv, found.gl_pathc)) {
      std::string& list = environment["LD_LIBRARY_PATH"];
      list.append(list.empty() ? "" : ":").append(fs::path(library).parent_path());
    }
    globfree(&found);
  }
}

}  // namespace

Trial::Trial(const fs::path& ground, Runner run) : run_(run) {
  std::string name = ground / "cugate-doctor-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), "cannot create " + name);
  dir_ = name;
}

Trial::~Trial() {
  std::error_code ignored;
  fs::remove_all(dir_, ignored);
}

Outcome Trial::probe(Variables environment) const {
  std::erase_if(environment, [](const auto& variable) {
    return variable.first.starts_with("CUGATE_") && !variable.first.starts_with("CUGATE_SIM_");
  });
  std::ofstream(environment["CUGATE_CONFIG"] = dir_ / "config.toml") << config_text;
  environment["CUGATE_PROFILE"] = "cugate-doctor";
  environment["CUGATE_DIR"] = environment["CUGATE_LOG_DIR"] = dir_;
  const fs::path command = fs::read_symlink("/proc/self/exe");
  offer_pythons_cupti(environment, command);
  Outcome outcome;
  outcome.failure = run_({command, std::string(probe_word), dir_}, environment, dir_ / "probe");
  outcome.messages = lines_of(dir_ / "probe.err");
  read_facts(dir_ / "probe.out", outcome);
  read_log(dir_, outcome);
  return outcome;
}

void Trial::test_slices(Variables environment, const std::vector<std::string>& gpus, Outcome& outcome) const {
  if (gpus.empty()) return;
  environment["CUGATE_DISABLE"] = "1";  // the user's shell may preload the library, whose gate would set slices too
  std::vector<std::string> words{fs::read_symlink("/proc/self/exe"), std::string(slice_test_word)};
  words.insert(words.end(), gpus.begin(), gpus.end());
  const std::string failure = run_(words, environment, dir_ / "slices");
  Outcome told;
  read_facts(dir_ / "slices.out", told);
  for (const std::string& gpu : gpus) {
    Variables& values = outcome.gpus[gpu].values;
    values.merge(told.gpus[gpu].values);
    if (!failure.empty() && !values.contains("slices")) values.emplace("slices-error", "the test program " + failure);
  }
}

std::string Trial::toolkit_release(const Variables& environment) const {
  const auto home = environment.find("CUDA_HOME");
  const std::string toolkit = home != environment.end() ? home->second : "/usr/local/cuda";
  for (const std::string& nvcc : {std::string("nvcc"), toolkit + "/bin/nvcc"}) {
    if (!run_({nvcc, "--version"}, environment, dir_ / "nvcc").empty()) continue;
    for (const std::string& line : lines_of(dir_ / "nvcc.out")) {
      constexpr std::string_view mark = "release ";
      const std::size_t at = line.find(mark);
      if (at != std::string::npos) return line.substr(at + mark.size(), line.find(',', at) - at - mark.size());
    }
  }
  return "";
}

}  // namespace cugate::doctor
