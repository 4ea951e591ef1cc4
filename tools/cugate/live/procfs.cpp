#include "tools/cugate/live/procfs.hpp"

#include <sys/stat.h>

#include <fstream>
#include <sstream>

#include "tools/cugate/passwd/users.hpp"

namespace cugate::live {
namespace {

constexpr std::uint64_t host_namespace = 0xeffffffc;  // the kernel's PROC_PID_INIT_INO

bool uses_cuda(const std::string& process) {
  std::ifstream maps("/proc/" + process + "/maps");
  // Another user's maps are closed to us, but on the host the driver's PIDs are ours, and 1 is init.
  if (!maps) return process != "1" && pid_namespace_of("self") == host_namespace;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/libcuda.so") != std::string::npos) return true;
  }
  return false;
}

}  // namespace

std::optional<std::uint64_t> pid_namespace_of(const std::string& process) {
  struct stat info {};
  if (stat(("/proc/" + process + "/ns/pid").c_str(), &info) != 0) return std::nullopt;
  return info.st_ino;
}

std::optional<LocalProcess> find_cuda_program(int pid) {
  const std::string number = std::to_string(pid);
  std::ifstream status("/proc/" + number + "/status");
  if (!status || !uses_cuda(number)) return std::nullopt;
  LocalProcess process{.inner_pid = pid, .pid_namespace = pid_namespace_of(number)};
  for (std::string line, key; std::getline(status, line);) {
    std::istringstream values(line);
    values >> key >> std::ws;
    if (key == "Name:") std::getline(values, process.name);
    if (uid_t uid = 0; key == "Uid:" && values >> uid) process.user = passwd::name_of(uid);
    for (int level = 0, inner = 0; key == "NSpid:" && values >> inner; ++level) {
      process.inner_pid = inner;
      process.nested = level > 0;
    }
  }
  return process;
}

}  // namespace cugate::live
