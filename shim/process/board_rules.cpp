#include "shim/process/board_rules.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace cugate::process {
namespace {

using Value = std::uint64_t;

struct Key {
  const char* name;
  Value (*of)(const config::Settings&, config::Bytes capacity);
  Value (*load)(const board::Rules&);
  void (*store)(board::Rules&, Value);
  std::string (*format)(Value);
};

Value to_value(std::integral auto number) { return number; }
Value to_value(config::Duration time) { return std::chrono::ceil<base::Duration>(time).count(); }

template <auto Field>
constexpr Key key(const char* name, decltype(Key::of) of, decltype(Key::format) format) {
  return {name, of, [](const board::Rules& rules) { return to_value((rules.*Field).load()); },
          [](board::Rules& rules, Value value) { rules.*Field = decltype((rules.*Field).load())(value); }, format};
}

std::string format_flag(Value value) { return value != 0 ? "true" : "false"; }
std::string format_time(Value value) { return config::format_duration(base::Duration(value)); }
std::string format_size(Value value) { return config::format_size({value}); }

using board::Rules;
using config::Bytes;
using config::Settings;

constexpr std::array keys{
    key<&Rules::permits>(
        "gate.permits", [](const Settings& s, Bytes) { return to_value(s.gate.permits.value_or(0)); },
        [](Value value) { return value == 0 ? "auto" : std::to_string(value); }),
    key<&Rules::preempt>(
        "gate.preempt", [](const Settings& s, Bytes) { return to_value(s.gate.preempt); }, format_flag),
    key<&Rules::time_slices>(
        "gate.time_slices", [](const Settings& s, Bytes) { return to_value(s.gate.time_slices); }, format_flag),
    key<&Rules::quantum>(
        "gate.quantum", [](const Settings& s, Bytes) { return to_value(s.gate.quantum); }, format_time),
    key<&Rules::max_wait>(
        "gate.max_wait", [](const Settings& s, Bytes) { return to_value(s.gate.max_wait); }, format_time),
    key<&Rules::threshold>(
        "memory.threshold", [](const Settings& s, Bytes all) { return s.memory.threshold.of(all).count; }, format_size),
    key<&Rules::target>(
        "memory.target", [](const Settings& s, Bytes all) { return s.memory.target_of(all).count; }, format_size),
};

static_assert(keys.size() == board::RuleOffer::key_count);

// A member renews its offer four times a second.
constexpr std::chrono::seconds offer_lifetime(2);

constexpr int system_rank = 2;

// The two keys of [memory] have one rank, and so come from one member: a target must lie under its threshold.
std::uint8_t rank_of(const Settings& settings, std::string_view key) {
  const auto rank = [&](std::string_view name) {
    using Kind = config::Origin::Kind;
    const Kind kind = settings.origins.at(std::string(name)).kind;
    return kind == Kind::system_file ? system_rank : kind == Kind::built_in ? 0 : 1;
  };
  return key.starts_with("memory.") ? rank("memory.threshold") | rank("memory.target") : rank(key);
}

bool has_several_users(const board::OwnSlot& slot) {
  bool several = false;
  slot.board().each_member(
      [&](std::size_t, const auto& member) { several |= member.demand.user != slot.mine().demand.user; });
  return several;
}

// This process counts even before its slot shows on the board.
Value winning_value(const board::OwnSlot& slot, std::size_t key) {
  const base::Time expired = base::now() - offer_lifetime;
  const bool site_alone = has_several_users(slot);
  const auto claim = [&](std::size_t index, const board::Tenancy& member) {
    const board::RuleOffer& offer = member.rule_offer;
    const board::RuleOffer::Values& said = site_alone ? offer.site : offer.own;
    return std::tuple(-said.ranks[key].load(), offer.renewed_at.load() < expired, member.identity.joined_at.load(),
                      index, said.values[key].load());
  };
  auto best = claim(slot.index(), slot.mine());
  slot.board().each_member([&](std::size_t index, const auto& member) { best = std::min(best, claim(index, member)); });
  return std::get<4>(best);
}

}  // namespace

void offer_rules(const board::OwnSlot& slot, const Settings& settings, Bytes capacity) {
  board::RuleOffer& offer = slot.mine().rule_offer;
  const Settings site{.gate = settings.site_gate, .memory = settings.site_memory};
  for (std::size_t i = 0; i < keys.size(); ++i) {
    offer.own.values[i] = keys[i].of(settings, capacity);
    offer.own.ranks[i] = rank_of(settings, keys[i].name);
    offer.site.values[i] = keys[i].of(site, capacity);
    offer.site.ranks[i] = offer.own.ranks[i] & system_rank;
  }
}

bool settle_rules(const board::OwnSlot& slot) {
  slot.mine().rule_offer.renewed_at = base::now();
  Rules& rules = slot.header().rules;
  bool changed = false;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    // A second look, because a member that joined since the first may have written its answer before ours.
    for (int look = 0; look < 2; ++look) {
      const Value value = winning_value(slot, i);
      if (value == keys[i].load(rules)) break;
      keys[i].store(rules, value);
      changed = true;
    }
  }
  return changed;
}

void RuleConflicts::log_new(const board::OwnSlot& slot, base::Duration grace, log::Log& log) {
  const base::Time now = base::now();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Value ours = slot.mine().rule_offer.own.values[i].load(), theirs = keys[i].load(slot.header().rules);
    Conflict& conflict = conflicts_[i];
    if (ours != conflict.ours || theirs != conflict.board) conflict = {ours, theirs, now};
    if (ours == theirs || now - conflict.since < grace || std::exchange(conflict.logged, true)) continue;
    log.write("config",
              log::Fields()
                  .text("message", has_several_users(slot)
                                       ? "several users are on the GPU, so the site's value of a GPU-wide key applies"
                                       : "a GPU-wide key was set by another process's config, whose value applies")
                  .text("key", keys[i].name)
                  .text("ours", keys[i].format(ours))
                  .text("board", keys[i].format(theirs)),
              log::Level::warning);
  }
}

}  // namespace cugate::process
