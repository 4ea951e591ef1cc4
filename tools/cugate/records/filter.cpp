#include "tools/cugate/records/filter.hpp"

#include <algorithm>
#include <limits>

#include "config/text.hpp"
#include "config/units.hpp"
#include "tools/cugate/passwd/users.hpp"
#include "tools/cugate/records/when.hpp"
#include "tools/cugate/text/figures.hpp"

namespace cugate::records {
namespace {

template <class Parse>
auto from_flag(const std::string& flag, Parse parse) {
  try {
    return parse();
  } catch (const config::Error& error) {
    throw config::Error(flag + ": " + error.what());
  }
}

bool is_listed(const auto& list, const auto& value) {
  return list.empty() || std::find(list.begin(), list.end(), value) != list.end();
}

}  // namespace

bool Filter::accepts(const Record& record) const {
  return record.time >= since && record.time <= until && accepts_process(record) && is_listed(events, record.event) &&
         (routine || !record.is_routine());
}

bool Filter::accepts_process(const Record& record) const {
  return is_listed(pids, record.pid) && (users.empty() || is_listed(users, record["user"].text()));
}

Filter parse_filter(const FilterFlags& flags, Time now) {
  Filter filter;
  for (const std::string& pid : flags.pids) {
    filter.pids.push_back(
        from_flag("--pid", [&] { return config::parse_integer(pid, 1, std::numeric_limits<int>::max()); }));
  }
  for (const std::string& event : flags.events) filter.events.push_back(config::folded(event));
  for (const std::string& typed : flags.users) {
    const std::optional<passwd::User> user = passwd::find_user(filter.users.emplace_back(config::trimmed(typed)));
    if (user) filter.users.insert(filter.users.end(), {user->name, std::to_string(user->uid)});
  }
  std::optional<Time> since;
  if (!flags.since.empty()) since = filter.since = from_flag("--since", [&] { return parse_time(flags.since, now); });
  if (!flags.until.empty()) filter.until = from_flag("--until", [&] { return parse_time(flags.until, now, since); });
  if (filter.since > filter.until) {
    throw config::Error("--since (" + text::date_and_time(filter.since) + ") is after --until (" +
                        text::date_and_time(filter.until) + ")");
  }
  return filter;
}

}  // namespace cugate::records
