// The rows of the process table: what they show, and their order.
#pragma once

#include "tools/cugate/text/table.hpp"
#include "tools/cugate/top/history.hpp"

namespace cugate::top {

// It points into a snapshot. It has a process or a stranger.
struct Entry {
  const live::Gpu* gpu;
  const live::Process* process;
  const live::Stranger* stranger;
  std::optional<Shares> shares;

  // The same from one snapshot to the next.
  std::string id() const;
};

struct Order {
  std::size_t key = 0;
  bool reversed = false;

  void step(int by);
  std::string_view name() const;
};

// GPU by GPU, and in each the managed processes first. Only those of `user`, unless that is empty.
std::vector<Entry> list_entries(const live::Snapshot& snapshot, const History& history, Order order,
                                const std::string& user);

struct Table {
  std::vector<text::Line> lines;  // the titles, and then one for each entry
  int text_width;                 // before the sparklines
};
Table entry_table(const std::vector<Entry>& entries, const History& history, Order order, int width);

// What the table has no room for.
text::Line details(const Entry& entry);

}  // namespace cugate::top
