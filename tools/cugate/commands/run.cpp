#include "tools/cugate/commands/run.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "tools/cugate/common/failure.hpp"

namespace cugate::command {
namespace {

// As a shell's.
constexpr int cannot_execute_status = 126;
constexpr int not_found_status = 127;

// Processes in different containers may have the same PID.
std::string new_name() {
  std::random_device random;
  return std::to_string(std::uniform_int_distribution<std::uint64_t>()(random));
}

}  // namespace

void run(const RunOptions& options) {
  if (options.command.empty()) throw Failure(usage_status, "name a program, as in: cugate run -- python train.py");
  Launch launch = prepare_launch(options.flags, options.simulate, options.command);
  // Not in prepare_launch(): the programs of a shell that has read `cugate env` are no one job.
  if (launch.reserves_by_flag) launch.environment[config::reserve_owner_variable] = new_name();
  std::vector<std::string> variables = assignments(launch.environment);
  std::vector<std::string> words = options.command;
  const std::vector<char*> arguments = null_terminated(words);
  const std::vector<char*> environment = null_terminated(variables);
  execvpe(arguments[0], arguments.data(), environment.data());
  const int error = errno;
  throw Failure(error == ENOENT ? not_found_status : cannot_execute_status,
                "cannot run " + words[0] + ": " + std::strerror(error));
}

}  // namespace cugate::command
