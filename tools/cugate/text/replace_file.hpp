// Writes a file that others may be reading.
#pragma once

#include <filesystem>
#include <string>

namespace cugate::text {

// A reader sees the old text or the new, with the old permissions. A link is followed. Throws std::system_error.
void replace_file(const std::filesystem::path& path, const std::string& contents);

}  // namespace cugate::text
