// What `cugate config check` finds valid, and yet probably not meant.
#pragma once

#include "config/layer.hpp"

namespace cugate::command {

// Each is one line that starts with FILE:LINE.
std::vector<std::string> config_warnings(const config::Layer& system, const config::Layer& user,
                                         const config::Sources& sources);

}  // namespace cugate::command
