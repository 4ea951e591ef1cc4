// Keeps text from elsewhere, such as a file's name, from breaking a line or steering a terminal. These allocate nothing
// and ignore the locale. Each hands its result, piece by piece, to `put(std::string_view)`.
#pragma once

#include <string_view>

namespace cugate::base {

// `prefix`, and then the byte as two hexadecimal digits.
template <class Put>
void escape_byte(char byte, std::string_view prefix, Put put) {
  constexpr std::string_view hex = "0123456789abcdef";
  put(prefix);
  put(hex.substr(byte >> 4 & 15, 1));
  put(hex.substr(byte & 15, 1));
}

// UTF-8 text, with each control character escaped.
template <class Put>
void escape_controls(std::string_view text, std::string_view prefix, Put put) {
  for (; !text.empty(); text.remove_prefix(1)) {
    const bool c1_control = text.size() > 1 && text[0] == '\xc2' && (text[1] & 0xe0) == 0x80;
    if (c1_control) text.remove_prefix(1);
    const bool control = c1_control || (text[0] & 0xe0) == 0 || text[0] == 0x7f;
    control ? escape_byte(text[0], prefix, put) : put(text.substr(0, 1));
  }
}

}  // namespace cugate::base
