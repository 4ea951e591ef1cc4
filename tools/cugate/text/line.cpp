#include "tools/cugate/text/line.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cwchar>

#include "shim/base/escape.hpp"

namespace cugate::text {
namespace {

// In the order of Tone.
constexpr std::array<std::string_view, 9> colour_codes{"", "2", "1", "32", "33", "31", "36", "35", "34"};

bool is_plain(char c) { return c >= ' ' && c <= '~'; }

// These reverse the text that follows them.
bool sets_direction(wchar_t c) { return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069); }

struct Character {
  std::size_t bytes;
  int width;  // negative if it cannot be shown
};

Character first_of(std::string_view text) {
  if (is_plain(text[0])) return {1, 1};
  wchar_t wide = 0;
  std::mbstate_t state{};
  const std::size_t bytes = std::mbrtowc(&wide, text.data(), text.size(), &state);
  if (bytes == 0 || bytes > text.size() || sets_direction(wide)) return {1, -1};
  return {bytes, wcwidth(wide)};
}

template <class Visit>
void each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const Character character = first_of(text);
    visit(text.substr(0, character.bytes), character.width);
    text.remove_prefix(character.bytes);
  }
}

}  // namespace

std::string safe(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string result;
  const auto put = [&](std::string_view piece) { result += piece; };
  each_character(text, [&](std::string_view bytes, int width) {
    if (width >= 0) return put(bytes);
    for (const char byte : bytes) base::escape_byte(byte, "\\x", put);
  });
  return result;
}

void Line::append(std::string text, Tone tone) {
  if (text.empty()) return;
  each_character(text, [&](std::string_view, int width) { width_ += width; });
  if (!spans_.empty() && spans_.back().tone == tone) {
    spans_.back().text += text;
  } else {
    spans_.push_back({std::move(text), tone});
  }
}

Line& Line::add(std::string_view text, Tone tone) {
  append(safe(text), tone);
  return *this;
}

Line& Line::add(const Line& other) {
  for (const Span& span : other.spans_) append(span.text, span.tone);
  return *this;
}

Line& Line::pad(int width) { return add(std::string(static_cast<std::size_t>(std::max(width - width_, 0)), ' ')); }

Line& Line::clip(int width) {
  if (width_ <= width) return *this;
  *this = slice(0, width - 1);
  return width > 0 ? add(MB_CUR_MAX > 1 ? "…" : "~", Tone::dim) : *this;
}

Line Line::slice(int first, int end) const {
  Line part;
  int column = 0;
  for (const Span& span : spans_) {
    std::string kept;
    each_character(span.text, [&](std::string_view bytes, int width) {
      if (column >= first && column + width <= end) kept += bytes;
      column += width;
    });
    part.append(std::move(kept), span.tone);
  }
  return part;
}

std::string Line::render(bool colour) const {
  std::string result;
  for (const Span& span : spans_) {
    const std::string_view code = colour ? colour_codes.at(static_cast<std::size_t>(span.tone)) : "";
    if (!code.empty()) result.append("\x1b[").append(code).append("m");
    result += span.text;
    if (!code.empty()) result += "\x1b[0m";
  }
  result.erase(result.find_last_not_of(' ') + 1);
  return result += '\n';
}

}  // namespace cugate::text
