// All processes' records, merged by time. Memory grows with the number of files, and not with their size.
#pragma once

#include <map>
#include <queue>
#include <utility>

#include "tools/cugate/records/filter.hpp"
#include "tools/cugate/records/part.hpp"
#include "tools/cugate/records/places.hpp"

namespace cugate::records {

class Reader {
 public:
  enum class Mode {
    once,
    follow,  // an unfinished last line is waited for, not counted as torn
  };

  // Reads the directories' *.jsonl files. A missing directory is an empty one.
  Reader(Places places, Filter filter, Mode mode = Mode::once);
  Reader(std::filesystem::path dir, Filter filter, Mode mode = Mode::once)
      : Reader(Places{std::move(dir)}, std::move(filter), mode) {}

  // The next record that the filter accepts, or null. It lasts until the next call.
  const Record* next();
  // Once next() has returned null: takes up new files, and what was added to the known ones.
  void refresh();

  const std::filesystem::path& dir() const { return places_.dir; }
  const Places& places() const { return places_; }
  const Filter& filter() const { return filter_; }
  const Problems& problems() const { return problems_; }
  // Also forgets them.
  Problems take_problems() { return std::exchange(problems_, {}); }
  // Whether the directory has any log file that is not empty, whatever the filter.
  bool has_logs() const { return total_bytes_ > 0; }
  // How much has been read, from 0 to 1. Takes time in proportion to the number of files.
  double progress() const;

 private:
  struct File {
    Part part;
    std::uint64_t size = 0;  // when last listed
    std::uint64_t listing = 0;
    bool queued = false;
    bool is_private = false;  // another user's
    int pid = -1;             // of its last record
    std::size_t process = 0;
  };
  struct Turn {
    Time time;
    std::size_t rank;  // of the file's name, to settle ties
    File* file;
    bool operator<(const Turn& other) const { return std::tie(time, rank) > std::tie(other.time, other.rank); }
  };
  using Queue = std::priority_queue<Turn>;

  void take_up(const std::filesystem::path& path, std::uint64_t size, std::size_t rank);
  void advance(Turn turn, std::size_t chunk, Queue& queue);
  std::size_t process_of(File& file, int pid);

  Places places_;
  Filter filter_;
  Mode mode_;
  Problems problems_;
  std::map<std::string, File> files_;
  std::map<std::pair<std::string, int>, std::size_t> processes_;
  // Apart, so that the thousands of files whose turn is yet to come cost a record nothing.
  Queue open_, parked_;
  std::optional<Turn> given_;  // its record is with the caller
  std::uint64_t listings_ = 0;
  std::uint64_t total_bytes_ = 0;
  bool met_private_ = false;
};

}  // namespace cugate::records
