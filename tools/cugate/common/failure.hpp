// How a subcommand gives up. main() prints what() as one line, and exits with the status.
#pragma once

#include <stdexcept>
#include <string>

namespace cugate::command {

// Also the status for a config::Error. Any other exception gives 1.
inline constexpr int usage_status = 2;

struct Failure : std::runtime_error {
  Failure(int exit_status, const std::string& message) : std::runtime_error(message), status(exit_status) {}
  int status;
};

}  // namespace cugate::command
