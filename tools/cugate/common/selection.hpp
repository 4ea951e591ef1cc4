// The flags that choose log records, and what a command that reads them says afterwards.
#pragma once

#include "tools/cugate/records/reader.hpp"

namespace cugate::command {

struct Selection {
  std::string dir;  // empty: the config's log.dir
  records::FilterFlags filter;
};

// As records::find_places, and says on stderr if the config is broken.
records::Places find_logs(const Selection& selection, bool about_users = false);

// Why the reader had no record for this filter, and what to try.
std::string empty_hint(const records::Reader& reader, const records::Filter& filter);

// What was left out without being an error, such as "skipped 2 lines ...", or empty.
std::string skipped_note(const records::Problems& problems);

// All that was left out, in one line for the report itself, or empty.
std::string left_out(const records::Problems& problems);

// Says on stderr what was skipped, and throws Failure if anything was refused.
void finish_reading(const records::Reader& reader);

}  // namespace cugate::command
