#include "tools/cugate/records/reader.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

namespace cugate::records {
namespace {

namespace fs = std::filesystem;

// The files that overlap in time share this much buffer.
constexpr std::size_t buffer_bytes = 16 << 20;
constexpr std::size_t least_chunk = 2 << 10;
constexpr std::size_t most_chunk = 64 << 10;
// Threads take the time before they queue a record, and clocks get stepped: a file is only nearly in order.
constexpr Duration disorder = std::chrono::minutes(1);

// "STEM.PART.jsonl" without the part.
std::string stem_of(const fs::path& path) {
  const fs::path name = path.stem();
  const bool numbered = name.extension().native().find_first_not_of(".0123456789") == std::string::npos;
  return numbered ? name.stem() : name;
}

bool is_another_users(const fs::path& path) {
  struct stat status {};
  return access(path.c_str(), R_OK) != 0 && errno == EACCES && stat(path.c_str(), &status) == 0 &&
         status.st_uid != geteuid();
}

}  // namespace

Reader::Reader(Places places, Filter filter, Mode mode)
    : places_(std::move(places)), filter_(std::move(filter)), mode_(mode) {
  problems_.missing = places_.missing;
  refresh();
}

void Reader::refresh() {
  std::vector<std::pair<std::string, std::uint64_t>> listed;
  bool failed = false;
  for (const fs::path& dir : places_.all()) {
    std::error_code error;
    for (fs::directory_iterator entry(dir, error), end; !error && entry != end; entry.increment(error)) {
      if (entry->path().extension() != ".jsonl") continue;
      std::error_code not_a_file;
      const std::uint64_t size = entry->file_size(not_a_file);
      if (!not_a_file) listed.emplace_back(entry->path(), size);
    }
    failed |= static_cast<bool>(error);
    if (error && error != std::errc::no_such_file_or_directory && listings_ == 0) {
      problems_.refusals.push_back("cannot read " + dir.string() + ": " + error.message());
    }
  }
  std::sort(listed.begin(), listed.end(),
            [](const auto& a, const auto& b) { return strverscmp(a.first.c_str(), b.first.c_str()) < 0; });
  ++listings_;
  total_bytes_ = 0;
  for (std::size_t rank = 0; rank < listed.size(); ++rank) take_up(listed[rank].first, listed[rank].second, rank);
  if (failed) return;  // a file that was missed is not gone, and must not be read twice
  std::erase_if(files_, [&](const auto& entry) { return entry.second.listing != listings_ && !entry.second.queued; });
}

void Reader::take_up(const fs::path& path, std::uint64_t size, std::size_t rank) {
  const auto unread = [&] { return File{Part(path, mode_ == Mode::follow)}; };
  auto known = files_.find(path.native());
  if (known == files_.end()) {
    known = files_.emplace(path, unread()).first;
    known->second.is_private = is_another_users(path);
    if (known->second.is_private && !std::exchange(met_private_, true)) problems_.private_files = true;
  }
  File& file = known->second;
  file.listing = listings_;
  if (file.is_private) return;
  if (!file.queued && size < file.part.lines().offset()) file = unread();  // someone emptied it
  file.listing = listings_;
  total_bytes_ += size;
  if (file.queued || std::exchange(file.size, size) == size) return;
  const bool may_be_old = filter_.since != Time::min() && file.part.lines().offset() == 0;
  if (may_be_old && file.part.ends_before(filter_.since - disorder, size)) return;
  advance({.rank = rank, .file = &file}, least_chunk, parked_);
  if (file.queued) file.part.park();
}

void Reader::advance(Turn turn, std::size_t chunk, Queue& queue) {
  Part& part = turn.file->part;
  turn.file->queued = part.advance(chunk, problems_) && part.record().time - disorder <= filter_.until;
  turn.time = part.record().time;
  if (turn.file->queued) queue.push(turn);
}

const Record* Reader::next() {
  for (;;) {
    const std::size_t chunk = std::clamp(buffer_bytes / (open_.size() + 1), least_chunk, most_chunk);
    if (given_) advance(*given_, chunk, open_);
    given_.reset();
    Queue& queue = open_.empty() || (!parked_.empty() && open_.top() < parked_.top()) ? parked_ : open_;
    if (queue.empty()) return nullptr;
    File& file = *given_.emplace(queue.top()).file;
    queue.pop();
    Record& record = file.part.record();
    if (&queue == &parked_ || !filter_.accepts(record)) continue;
    record.process = process_of(file, record.pid);
    return &record;
  }
}

std::size_t Reader::process_of(File& file, int pid) {
  if (std::exchange(file.pid, pid) != pid) {
    file.process = processes_.try_emplace({stem_of(file.part.lines().path()), pid}, processes_.size()).first->second;
  }
  return file.process;
}

double Reader::progress() const {
  std::uint64_t left = 0;
  for (const auto& [name, file] : files_) {
    if (file.queued) left += file.size - std::min(file.size, file.part.lines().offset());
  }
  return left >= total_bytes_ ? 0 : 1 - static_cast<double>(left) / static_cast<double>(total_bytes_);
}

}  // namespace cugate::records
