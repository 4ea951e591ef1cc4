#include "tools/cugate/ucx/ratio.hpp"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "config/text.hpp"
#include "tools/cugate/text/figures.hpp"

namespace cugate::ucx {
namespace {

double coverage(const Card& card) { return static_cast<double>(card.bar1) / static_cast<double>(card.memory); }

}  // namespace

std::vector<Card> visible_cards(const std::vector<Card>& cards, const std::optional<std::string>& listed,
                                bool in_bus_order) {
  if (!listed) return cards;
  // CUDA puts the fastest first unless told otherwise, and numbers MIG instances in its own way.
  const bool same_numbers = std::all_of(cards.begin(), cards.end(), [&](const Card& card) {
    return !card.mig && (in_bus_order || card.name == cards.front().name);
  });
  std::vector<Card> visible;
  std::istringstream entries(*listed);
  for (std::string text; std::getline(entries, text, ',');) {
    const std::string entry(config::trimmed(text));
    if (entry.starts_with("MIG-")) return {{.uuid = entry, .mig = true}};
    std::size_t index = cards.size();
    if (entry.starts_with("GPU-")) {
      const auto is_it = [&](const Card& card) { return card.uuid.starts_with(entry); };
      index = std::find_if(cards.begin(), cards.end(), is_it) - cards.begin();
    } else if (std::from_chars(entry.data(), entry.data() + entry.size(), index).ec == std::errc() && !same_numbers) {
      return cards;
    }
    if (index >= cards.size()) break;  // as CUDA does at the first entry that names nothing
    visible.push_back(cards[index]);
  }
  return visible;
}

Choice choose_ratio(const std::vector<Card>& visible) {
  if (visible.empty()) return {.reason = "NVML shows no visible GPU"};
  for (const Card& card : visible) {
    if (card.mig) return {.reason = "MIG is on for " + text::short_uuid(card.uuid)};
    if (card.bar1 == 0 || card.memory == 0) {
      return {.reason = "the driver does not give the BAR1 and memory sizes of " + text::short_uuid(card.uuid)};
    }
  }
  const Card& least = *std::min_element(visible.begin(), visible.end(),
                                        [](const Card& a, const Card& b) { return coverage(a) < coverage(b); });
  if (least.bar1 >= least.memory) return {"1.0", "BAR1 covers the memory of every visible GPU"};
  const std::string sizes = text::short_uuid(least.uuid) + " has " + text::size(least.bar1) + " of BAR1 for " +
                            text::size(least.memory) + " of memory";
  // UCX compares each allocation with the ratio, and never their sum. So any ratio in between would let a few large
  // ones, of this process and its neighbours, use up a BAR1 that their buffers alone would have fitted.
  return {.reason = sizes + ", so whole allocations might not fit in it"};
}

}  // namespace cugate::ucx
