// cugate evict
#pragma once

#include <string>

namespace cugate::command {

struct EvictOptions {
  std::string who;
};

void evict(const EvictOptions& options);

}  // namespace cugate::command
