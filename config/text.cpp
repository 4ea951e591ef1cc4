#include "config/text.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "config/error.hpp"
#include "shim/base/escape.hpp"

namespace cugate::config {
namespace {

constexpr std::size_t longest_cited = 80;

// A letter that is added, dropped or changed is one edit, and so are two letters that are swapped.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> older, last, row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 0; i < from.size(); ++i) {
    older = std::exchange(last, row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({last[j + 1] + 1, row[j] + 1, last[j] + (from[i] == to[j] ? 0 : 1)});
      if (i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j])
        row[j + 1] = std::min(row[j + 1], older[j - 1] + 1);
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

std::vector<std::string_view> fields_of(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (std::size_t start = 0; start <= text.size(); start += fields.back().size() + 1)
    fields.push_back(text.substr(start, text.find(separator, start) - start));
  return fields;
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

std::string alternatives(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : &item == &items.back() ? " or " : ", ") += item;
  return text;
}

std::vector<std::string_view> close_to(std::string_view word, Words candidates) {
  const std::string wanted = key_name(word.substr(0, longest_cited));
  std::vector<std::string_view> slips, wholes;
  std::size_t fewest = wanted.size() < 3 ? 0 : wanted.size() < 8 ? 1 : 2;
  for (const std::string_view candidate : candidates) {
    const std::string name = key_name(candidate.substr(0, longest_cited));
    const std::size_t edits = edit_distance(wanted, name);
    if (edits < fewest) slips.clear();
    if (edits <= fewest) slips.push_back(candidate);
    fewest = std::min(fewest, edits);
    if (('_' + name + '_').find('_' + wanted + '_') != std::string::npos) wholes.push_back(candidate);
  }
  return slips.empty() && wholes.size() <= 3 ? wholes : slips;
}

std::string suggestion(std::string_view word, Words candidates) {
  const std::vector<std::string_view> close = close_to(word, candidates);
  std::vector<std::string> names;
  for (const std::string_view name : close.empty() ? candidates : close) names.push_back(cited(name));
  return close.empty() ? "choose " + alternatives(names) : "did you mean " + alternatives(names) + "?";
}

std::size_t choose(std::string_view word, Words choices, std::string_view others) {
  const auto found = std::find(choices.begin(), choices.end(), folded(word));
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  std::vector<std::string> all(choices.begin(), choices.end());
  if (!others.empty()) all.emplace_back(others);
  throw Error(cited(word) + " is not " + alternatives(all) +
              (close_to(word, choices).empty() ? "" : "; " + suggestion(word, choices)));
}

}  // namespace cugate::config
