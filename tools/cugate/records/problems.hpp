// What a reader could not use.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cugate::records {

struct Problems {
  // Torn and foreign lines. A killed process can leave one, so they do not make a command fail.
  std::uint64_t skipped = 0;
  std::string first_skipped;  // FILE:LINE
  // Some files are other users' alone. That is as it should be, so they do not make a command fail either.
  bool private_files = false;
  std::string missing;  // as in Places
  // A newer format, a line that is too long, an unreadable file: the first in each file, as a message.
  std::vector<std::string> refusals;
};

}  // namespace cugate::records
