// cugate set
#pragma once

#include <string>
#include <vector>

namespace cugate::command {

struct SetOptions {
  std::string who;
  std::vector<std::string> assignments;
};

void set(const SetOptions& options);

}  // namespace cugate::command
