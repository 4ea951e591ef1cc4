#include "config/text.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "config/error.hpp"
#include "shim/base/escape.hpp"

namespace cugate::config {
namespace {

constexpr std::size_t longest_cited = 80;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      // A substitution costs two, so that "limit" is nearer to "spill_limit" than to an unrelated short word.
      const std::size_t best = std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 2)});
      diagonal = row[i];
      row[i] = best;
    }
  }
  return row.back();
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  // The last two are the no-break spaces of text copied from a web page.
  static constexpr std::string_view spaces[] = {" ", "\t", "\r", "\n", "\u00a0", "\u202f"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : spaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string folded(std::string_view text) {
  std::string result(trimmed(text));
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

bool means_on(std::string_view value) {
  const std::string word = folded(value);
  return !word.empty() && word != "0" && word != "false" && word != "no" && word != "off";
}

std::string key_name(std::string_view text) {
  std::string result = folded(text);
  std::replace_if(
      result.begin(), result.end(), [](char c) { return c == '-' || c == ' '; }, '_');
  return result;
}

bool looks_numeric(std::string_view text) { return trimmed(text).find_first_of("+-.0123456789") == 0; }

std::string printable(std::string_view text) {
  std::string result;
  base::escape_controls(text, "\\u00", [&](std::string_view piece) { result += piece; });
  return result;
}

std::string toml_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return printable(result) + '"';
}

std::string cited(std::string_view text) {
  if (text.size() <= longest_cited) return toml_string(text);
  std::size_t end = longest_cited;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // not inside a UTF-8 sequence
  return toml_string(text.substr(0, end)) + "...";
}

std::string_view nearest(std::string_view word, Words candidates) {
  const std::string wanted = folded(word.substr(0, longest_cited));
  std::string_view best;
  double least = 2;
  for (const std::string_view candidate : candidates) {
    const double share = static_cast<double>(edit_distance(wanted, folded(candidate))) /
                         static_cast<double>(wanted.size() + candidate.size() + 1);
    if (share < least) {
      least = share;
      best = candidate;
    }
  }
  return best;
}

std::string suggestion(std::string_view word, Words candidates) {
  return "did you mean " + cited(nearest(word, candidates)) + "?";
}

std::size_t choose(std::string_view word, Words choices, std::string_view others) {
  const auto found = std::find(choices.begin(), choices.end(), folded(word));
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  std::vector<std::string_view> all(choices.begin(), choices.end());
  if (!others.empty()) all.push_back(others);
  std::string message = cited(word) + " is not ";
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (i > 0) message += i + 1 == all.size() ? " or " : ", ";
    message += all[i];
  }
  throw Error(message + "; " + suggestion(word, choices));
}

}  // namespace cugate::config
