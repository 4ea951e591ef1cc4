// cugate's lines on the stderr of someone else's program. Any thread may call these.
#pragma once

#include <string_view>

namespace cugate::base {

// False if descriptor 2 is closed, or is marked close-on-exec. One that was inherited or put there by dup2() never is,
// so that is a file that merely took the number of a closed stderr.
bool has_stderr() noexcept;

// One line on stderr, after "cugate: ", with control characters escaped. Leaves errno alone and raises no SIGPIPE.
void tell_user(std::string_view message) noexcept;

}  // namespace cugate::base
