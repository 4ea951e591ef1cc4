#include "tools/cugate/live/change.hpp"

#include <cmath>
#include <thread>

#include "config/load.hpp"
#include "config/text.hpp"
#include "tools/cugate/passwd/users.hpp"

namespace cugate::live {
namespace {

using board::Overrides;
using namespace std::chrono_literals;

constexpr Duration patience = 5s;

constexpr std::array<std::string_view, 5> keys{"priority", "weight", "min_share", "max_share", "memory_limit"};
constexpr std::array fields{&Overrides::priority, &Overrides::weight, &Overrides::min_share, &Overrides::max_share,
                            &Overrides::memory_limit};

std::int64_t thousandths(double value) { return std::max<std::int64_t>(1, std::llround(value * 1000)); }

std::int64_t word_for(std::string_view key, const config::ProcessSettings& settings, const Gpu& gpu) {
  if (key == "priority") return settings.priority;
  if (key == "weight") return thousandths(settings.weight);
  if (key == "min_share") return settings.min_share ? thousandths(*settings.min_share) : 0;
  if (key == "max_share") return thousandths(settings.max_share);
  return static_cast<std::int64_t>(settings.memory_limit.value_or(config::Amount{}).of({gpu.capacity}).count);
}

// Only the process knows what "default" comes to. If that crosses the two, it lowers its min_share.
void check_shares(const std::vector<Change>& changes, const Place& place) {
  std::int64_t least = std::llround(place.process->min_share * 1000), most = thousandths(place.process->max_share);
  for (const Change& change : changes) {
    if (change.field == &Overrides::min_share) least = change.word(*place.gpu);
    if (change.field == &Overrides::max_share) most = change.word(*place.gpu);
  }
  if (most == Overrides::unset || least <= most) return;
  const auto shown = [](std::int64_t word) { return config::format_percentage(static_cast<double>(word) / 1000); };
  throw config::Error(place.process->title() + ": min_share (" + shown(least) + ") would be above max_share (" +
                      shown(most) + "); lower the first or raise the second");
}

std::uint32_t request(const std::vector<Change>& changes, const Place& place) {
  if (!place.is_held()) throw std::runtime_error(place.process->title() + " has ended");
  board::Tenancy& tenancy = place.tenancy();
  for (const Change& change : changes) tenancy.overrides.*change.field = change.word(*place.gpu);
  tenancy.overrides.by.store(passwd::actor());
  const std::uint32_t serial = ++tenancy.overrides.serial;
  tenancy.wakeups.watcher.wake();
  return serial;
}

void await(const Place& place, std::uint32_t serial) {
  const base::Time deadline = base::now() + (place.process->state == State::stopped ? Duration() : patience);
  // Serials wrap, and somebody else may have raised it since.
  while (static_cast<std::int32_t>(place.tenancy().overrides.applied - serial) < 0) {
    if (!place.is_held()) throw std::runtime_error(place.process->title() + " ended before it took the change up");
    if (base::now() >= deadline) {
      throw std::runtime_error(place.process->title() + " is stopped; it will take the change up when it runs again");
    }
    std::this_thread::sleep_for(2ms);
  }
}

// The process holds the change to its user's ceilings.
std::string in_force(const Change& change, const Place& place) {
  const board::Demand& demand = place.tenancy().demand;
  const std::int64_t asked = change.word(*place.gpu);
  constexpr const char* why = " (the most that its user's rule allows)";
  if (change.field == &Overrides::priority && demand.priority < asked)
    return config::format_priority(demand.priority) + why;
  if (change.field == &Overrides::min_share && demand.user_min_share < asked)
    return config::format_percentage(demand.user_min_share / 1000.0) + why;
  return change.value;
}

}  // namespace

Change parse_change(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) {
    throw config::Error(config::cited(assignment) + " is not KEY=VALUE, such as priority=high");
  }
  const std::size_t index = config::choose(config::key_name(assignment.substr(0, equals)), keys);
  const std::string_view key = keys.at(index), typed = config::trimmed(assignment.substr(equals + 1));
  Change change{std::string(key), std::string(typed), fields.at(index), [](const Gpu&) { return Overrides::unset; }};
  if (config::folded(typed) == "default") return change;

  config::Settings settings;
  if (key != "memory_limit" || config::folded(typed) != "none") config::assign(settings, assignment);
  const config::ProcessSettings& given = settings.process;
  if (key == "max_share" || (key == "min_share" && given.min_share)) {
    // The board keeps thousandths.
    const double share = key == "max_share" ? given.max_share : *given.min_share;
    if (share < 0.001)
      throw config::Error(change.key + ": " + config::cited(typed) + " is under 0.1%, the smallest share");
    change.value = config::format_percentage(static_cast<double>(thousandths(share)) / 1000);
  }
  if (key == "weight") change.value = config::format_number(static_cast<double>(thousandths(given.weight)) / 1000);
  change.word = [key, process = settings.process](const Gpu& gpu) { return word_for(key, process, gpu); };
  return change;
}

void check(const std::vector<Change>& changes, const std::vector<Place>& places) {
  for (const Place& place : places) check_shares(changes, place);
}

std::string apply(const std::vector<Change>& changes, const std::vector<Place>& places) {
  check(changes, places);
  std::vector<std::uint32_t> serials;
  serials.reserve(places.size());
  for (const Place& place : places) serials.push_back(request(changes, place));
  for (std::size_t i = 0; i < places.size(); ++i) await(places[i], serials[i]);

  std::string said = places.at(0).process->title() + " now has ";
  for (const Change& change : changes)
    said += change.key + " = " + in_force(change, places[0]) + (&change == &changes.back() ? "" : ", ");
  return places.size() > 1 ? said + " on " + std::to_string(places.size()) + " GPUs" : said;
}

}  // namespace cugate::live
