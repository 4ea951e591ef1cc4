// The program with which doctor measures time slices. It is the command itself, started without the gate as
// `cugate --test-slices UUID...`.
//
// A slice shows only beside another process that is busy. So this one gives its own context a short slice, and runs the
// probe kernel while a child runs the same kernel under libcuda's slice.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cugate::doctor {

inline constexpr std::string_view slice_test_word = "--test-slices";

// Tells for each of these GPUs, as telling.hpp says, `slices` (work, ignored, refused or absent) or `slices-error`, and
// with the first two `slices-run`: the microseconds for which the kernel ran at a time. CUDA must not have started.
[[noreturn]] void test_slices(const std::vector<std::string>& gpus);

}  // namespace cugate::doctor
