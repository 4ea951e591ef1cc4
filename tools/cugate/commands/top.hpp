// cugate top
#pragma once

#include <string>

namespace cugate::command {

struct TopOptions {
  std::string every = "1s";
  std::string user;  // empty: all
};

void show_top(const TopOptions& options);

}  // namespace cugate::command
