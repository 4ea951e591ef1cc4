#include "tools/cugate/ucx/cards.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <sstream>

#include "shim/base/file.hpp"
#include "shim/driver/nvml.hpp"

namespace cugate::ucx {
namespace {

constexpr std::time_t kept_seconds = 600;
constexpr std::string_view last_line = "end\n";

std::string read_all(const base::File& file) {
  std::string text;
  file.read(text, text.max_size());
  return text;
}

std::string describe_cards() {
  std::string text;
  for (const driver::NvmlGpu& gpu : driver::NvmlGpu::all()) {
    const driver::NvmlGpu::Mig mig = gpu.mig();
    const std::uint64_t bar1 = mig == driver::NvmlGpu::Mig::unknown ? 0 : gpu.bar1().value_or(0);
    text += std::to_string(gpu.memory().value_or(driver::NvmlGpu::Memory{}).capacity) + ' ' + std::to_string(bar1) +
            (mig == driver::NvmlGpu::Mig::on ? " 1 " : " 0 ") + gpu.uuid() + ' ' + gpu.name() + '\n';
  }
  return text.append(last_line);
}

// In a child, so that the program inherits none of NVML's descriptors, and starts even if NVML crashes.
std::string ask_nvml() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const base::File reader(ends[0]);
  base::File writer(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    setenv("CUGATE_DISABLE", "1", 1);  // under a preload, NVML would show a GPU the size of memory_limit
    _exit(writer.write(describe_cards()) ? 0 : 1);
  }
  writer = {};
  std::string text = read_all(reader);
  if (child > 0) waitpid(child, nullptr, 0);
  return text;
}

// A line that changes with whatever decides which NVML answers, and which GPUs it may open.
std::string situation(const config::Sources& sources) {
  std::error_code ignored;
  std::string facts = std::filesystem::read_symlink("/proc/self/ns/mnt", ignored);
  for (const char* file : {"/proc/sys/kernel/random/boot_id", "/proc/self/cgroup"}) {
    facts += read_all({file, O_RDONLY});
  }
  for (const auto& [name, value] : sources.environment) {
    if (name == "LD_LIBRARY_PATH" || name.starts_with("CUGATE_SIM_")) facts.append(name).append(value) += '\n';
  }
  return std::to_string(std::hash<std::string>()(facts)) + '\n';
}

// Anyone can put a file in /dev/shm, so only this user's own is believed.
std::string recall(const std::string& path) {
  const base::File file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  const struct stat info = file.status();
  const bool fresh = std::abs(std::time(nullptr) - info.st_mtime) < kept_seconds;
  return S_ISREG(info.st_mode) && info.st_uid == geteuid() && fresh ? read_all(file) : "";
}

// A failure costs only time.
void keep(const std::string& path, const std::string& text) {
  // Writing past this limit would end the command with SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < text.size()) return;
  std::string draft = path + ".XXXXXX";
  const base::File file(mkostemp(draft.data(), O_CLOEXEC));
  if (file && (!file.write(text) || rename(draft.c_str(), path.c_str()) != 0)) unlink(draft.c_str());
}

std::vector<Card> parse(const std::string& text) {
  std::vector<Card> cards;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    Card card;
    if (!(words >> card.memory >> card.bar1 >> card.mig)) break;
    std::getline(words >> card.uuid >> std::ws, card.name);
    cards.push_back(card);
  }
  return cards;
}

}  // namespace

std::vector<Card> read_cards(const config::Sources& sources) {
  const std::string runtime = sources.variable("XDG_RUNTIME_DIR");
  const std::string path =
      (runtime.starts_with('/') ? runtime : "/dev/shm") + "/cugate-gpus-" + std::to_string(geteuid());
  const std::string key = situation(sources);
  if (const std::string kept = recall(path); kept.starts_with(key) && kept.ends_with(last_line)) {
    return parse(kept.substr(key.size()));
  }
  const std::string answer = ask_nvml();
  if (!answer.ends_with(last_line)) return {};
  std::vector<Card> cards = parse(answer);
  if (!cards.empty()) keep(path, key + answer);
  return cards;
}

}  // namespace cugate::ucx
