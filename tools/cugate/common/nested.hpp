// What a `cugate run` does with the flags of one that it runs inside.
#pragma once

#include "tools/cugate/common/launch.hpp"

namespace cugate::command {

// An outer run's flags reach this one as variables, and stay in force. This takes out those that contradict `flags`,
// which are already in `sources`: the nearer choice wins. A variable that the user set is never touched.
void drop_outer_flags(config::Sources& sources, const SettingFlags& flags);

}  // namespace cugate::command
