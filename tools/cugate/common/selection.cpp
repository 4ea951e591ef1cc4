#include "tools/cugate/common/selection.hpp"

#include <algorithm>

#include "config/text.hpp"
#include "tools/cugate/common/problems.hpp"
#include "tools/cugate/records/wording.hpp"
#include "tools/cugate/text/figures.hpp"
#include "tools/cugate/text/output.hpp"

namespace cugate::command {

records::Places find_logs(const Selection& selection, bool about_users) {
  records::Places places = records::find_places(selection.dir, about_users);
  if (!places.config_error.empty()) text::say(places.config_error + " (reading " + places.dir.string() + " meanwhile)");
  return places;
}

std::string empty_hint(const records::Reader& reader, const records::Filter& filter) {
  const std::string dir = reader.dir().string();
  if (!reader.has_logs()) {
    return "no logs in " + dir +
           "; start a program with `cugate run`, or name another directory with --dir or CUGATE_LOG_DIR";
  }
  std::string hint = "no record in " + dir + " fits";
  if (!filter.users.empty()) hint += " the user " + config::cited(filter.users.front());
  if (filter.since != records::Time::min()) hint += " from " + text::date_and_time(filter.since);
  if (filter.until != records::Time::max()) hint += " up to " + text::date_and_time(filter.until);
  const std::vector<std::string_view> known = records::known_events();
  for (const std::string& event : filter.events) {
    if (std::find(known.begin(), known.end(), event) != known.end()) continue;
    return hint + "; for --event " + config::cited(event) + ", " + config::suggestion(event, known);
  }
  return hint;
}

std::string skipped_note(const records::Problems& problems) {
  std::string note =
      problems.private_files ? "other users' logs are private, and left out; root can read all" : problems.missing;
  if (problems.skipped == 0) return note;
  return note.append(note.empty() ? "" : "; ") + "skipped " +
         text::counted(static_cast<std::int64_t>(problems.skipped), "torn or foreign line, at ",
                       "torn or foreign lines, the first at ") +
         problems.first_skipped;
}

std::string left_out(const records::Problems& problems) {
  std::string note = skipped_note(problems);
  if (problems.refusals.empty()) return note;
  const auto more = static_cast<std::int64_t>(problems.refusals.size()) - 1;
  return note.append(note.empty() ? "" : "; ") + problems.refusals.front() +
         (more > 0 ? "; " + text::counted(more, "more file", "more files") + " could not be read whole" : "");
}

void finish_reading(const records::Reader& reader) {
  text::flush();
  if (const std::string note = skipped_note(reader.problems()); !note.empty()) text::say(note);
  fail_if_any(reader.problems().refusals);
}

}  // namespace cugate::command
