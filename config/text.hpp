// Words as people type them, and as messages show them. None of this depends on the host program's locale.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace cugate::config {

using Words = std::span<const std::string_view>;

std::string_view trimmed(std::string_view text);
// Trimmed and in lower case.
std::string folded(std::string_view text);
// Folded, with `_` for `-` and for inner spaces.
std::string key_name(std::string_view text);

// For a variable such as CUGATE_DISABLE: any value but an empty one, 0, false, no or off.
bool means_on(std::string_view value);
// Whether the text starts as a number does.
bool looks_numeric(std::string_view text);

// With control characters escaped, so that it stays one line of text.
std::string printable(std::string_view text);
// A TOML string.
std::string toml_string(std::string_view text);
// Quoted for a message, and cut short if long.
std::string cited(std::string_view text);

// The candidate with the fewest edits from `word`. There must be one.
std::string_view nearest(std::string_view word, Words candidates);
// `did you mean "x"?`
std::string suggestion(std::string_view word, Words candidates);
// The position of `word` among `choices`. Throws an Error that lists them, and `others` that the caller takes too.
std::size_t choose(std::string_view word, Words choices, std::string_view others = {});

}  // namespace cugate::config
