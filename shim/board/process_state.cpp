#include "shim/board/process_state.hpp"

#include <string>

#include "shim/base/file.hpp"

namespace cugate::board {

bool is_stopped(int pid) noexcept {
  try {
    const std::string line = base::read_text("/proc/" + std::to_string(pid) + "/stat");
    // The state follows the name, which may hold anything.
    const std::size_t end_of_name = line.rfind(") ");
    return end_of_name != std::string::npos && line.find_first_of("Tt", end_of_name) == end_of_name + 2;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace cugate::board
