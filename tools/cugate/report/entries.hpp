// What the tables of a report are filled with.
#pragma once

#include "tools/cugate/report/tables.hpp"
#include "tools/cugate/report/words.hpp"

namespace cugate::report {

inline Table::Entry duration(double micros) { return {micros > 0 ? as_duration(micros) : "-", micros}; }
inline Table::Entry size(double bytes) { return {bytes > 0 ? as_size(bytes) : "-", bytes}; }
inline Table::Entry count(double number) { return {as_count(number), number}; }
inline Table::Entry percent(double fraction) { return {text::percent(fraction), fraction}; }

// Cuts `items` to the limit, and notes in the table that it did.
template <class Item>
void keep_first(std::vector<Item>& items, std::size_t most, Table& table) {
  if (items.size() <= most) return;
  table.note = "The first " + std::to_string(most) + " of " + as_count(static_cast<double>(items.size())) +
               ". --rows shows more.";
  items.resize(most);
}

// A column of dashes says nothing, and neither does the name of the only GPU.
void drop_empty_columns(Table& table, bool one_gpu);

}  // namespace cugate::report
