// Finds the ids of the names in [[user]] rules through NSS, which the library never calls.
#pragma once

#include "config/load.hpp"

namespace cugate::command {

// For a name, or "@" and a group's name.
std::optional<std::uint32_t> look_up_id(const std::string& match);

// Sets CUGATE_RUN_IDS to the ids that the site's rules need and the local files lack.
void pass_ids(config::Sources& sources);

}  // namespace cugate::command
