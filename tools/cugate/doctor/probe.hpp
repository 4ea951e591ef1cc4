// The CUDA program that doctor runs under the preload. It is the command itself, started as `cugate --probe DIR`.
#pragma once

#include <string_view>

namespace cugate::doctor {

inline constexpr std::string_view probe_word = "--probe";

// Tries each visible GPU, with a file in `dir` for a board, and reports as telling.hpp says. Returns the exit status.
int probe(const char* dir);

}  // namespace cugate::doctor
