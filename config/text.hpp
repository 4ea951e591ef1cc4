// Words as people type them, and as messages show them. None of this depends on the host program's locale.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cugate::config {

using Words = std::span<const std::string_view>;

std::string_view trimmed(std::string_view text);
// Trimmed and in lower case.
std::string folded(std::string_view text);
// Folded, with `_` for `-` and for inner spaces.
std::string key_name(std::string_view text);

// The parts between separators, empty ones too.
std::vector<std::string_view> fields_of(std::string_view text, char separator);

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

// "a, b or c"
std::string alternatives(const std::vector<std::string>& items);
// The candidates that `word` is probably a slip for, or one word of. Often none: a wild guess is worse than no guess.
std::vector<std::string_view> close_to(std::string_view word, Words candidates);
// `did you mean "x"?`, or else the candidates, of which there must be one.
std::string suggestion(std::string_view word, Words candidates);
// The position of `word` among `choices`. Throws an Error that lists them, and `others` that the caller takes too.
std::size_t choose(std::string_view word, Words choices, std::string_view others = {});

}  // namespace cugate::config
