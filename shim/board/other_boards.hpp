// Finds the boards of one GPU that are in use in the other usual directories, as when each user has their own.
// Another user's board cannot be opened, so the kernel's list of locks says whether it has members. Any thread.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace cugate::board {

// Their directories. `board` is the caller's own, and need not exist.
std::vector<std::filesystem::path> other_boards_in_use(const std::filesystem::path& board);

// How to get all programs onto one board, for a caller whose boards are in `dir`.
std::string how_to_share(const std::filesystem::path& dir);

}  // namespace cugate::board
