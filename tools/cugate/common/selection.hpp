// The flags that choose log records, and what a command that reads them says afterwards.
#pragma once

#include "tools/cugate/records/reader.hpp"

namespace cugate::command {

struct Selection {
  std::string dir;  // empty: the config's log.dir
  records::FilterFlags filter;
};

// Throws config::Error.
records::Reader open_log(const Selection& selection, records::Reader::Mode mode = records::Reader::Mode::once);

// Why the reader gave no record, and what to try.
std::string empty_hint(const records::Reader& reader);

// What was left out without being an error, such as "skipped 2 lines ...", or empty.
std::string skipped_note(const records::Problems& problems);

// Says on stderr what was skipped, and throws Failure if anything was refused.
void finish_reading(const records::Reader& reader);

}  // namespace cugate::command
