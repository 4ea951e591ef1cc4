#include "shim/trace/sums.hpp"

#include <algorithm>

#include "shim/contexts/kernel_name.hpp"

namespace cugate::trace {
namespace {

template <class Map, class TimeOf>
auto most_time_first(const Map& map, TimeOf time_of) {
  std::vector<const typename Map::value_type*> entries;
  entries.reserve(map.size());
  for (const auto& entry : map) entries.push_back(&entry);
  std::sort(entries.begin(), entries.end(), [&](auto* a, auto* b) { return time_of(a->second) > time_of(b->second); });
  return entries;
}

log::Fields& add_total(log::Fields& fields, const Total& total) {
  return fields.number("count", total.count).time("total_us", total.time).time("longest_us", total.longest);
}

std::vector<log::Fields> shape_list(const std::map<Shape, Total>& shapes, const cudaOccDeviceProp& device) {
  std::vector<log::Fields> list;
  for (const auto* entry : most_time_first(shapes, [](const Total& total) { return total.time; })) {
    if (list.size() == Sums::written_shapes) break;
    const auto& [shape, total] = *entry;
    log::Fields& fields = list.emplace_back();
    fields.text("grid", launch::to_text(shape.grid)).text("block", launch::to_text(shape.block));
    fields.number("registers", shape.registers).number("shared", shape.static_shared + shape.dynamic_shared);
    add_total(fields, total);
    if (const std::optional<Occupancy> found = occupancy(device, shape)) {
      fields.real("occupancy", found->fraction).number("resident", found->blocks).text("limited_by", found->limited_by);
    }
  }
  return list;
}

}  // namespace

Total& Total::operator+=(const Total& more) {
  if (count == 0 || more.longest > longest) {
    longest = more.longest;
    longest_start = more.longest_start;
  }
  count += more.count;
  time += more.time;
  return *this;
}

void Sums::add(std::string_view symbol, const Shape& shape, Nanoseconds start, Nanoseconds duration) {
  const Total one{1, duration, duration, start};
  auto known = kernels_.find(symbol);
  if (known == kernels_.end()) {
    if (kernels_.size() == held_kernels) {
      unnamed_ += one;
      return;
    }
    known = kernels_.emplace(symbol, Kernel{}).first;
  }
  Kernel& kernel = known->second;
  kernel.total += one;
  if (const auto same = kernel.shapes.find(shape); same != kernel.shapes.end()) {
    same->second += one;
  } else if (shapes_ < held_shapes) {
    kernel.shapes.emplace(shape, one);
    ++shapes_;
  }
}

std::vector<log::Fields> Sums::records(const log::Fields& common, const cudaOccDeviceProp& device,
                                       Nanoseconds epoch) const {
  std::vector<log::Fields> records;
  const auto write = [&](std::string_view name, const Kernel& kernel) {
    log::Fields& fields = records.emplace_back(common);
    add_total(fields.text("kernel", name.substr(0, written_name_bytes)), kernel.total);
    fields.time("longest_ts", epoch + kernel.total.longest_start).number("multiprocessors", device.numSms);
    fields.list("shapes", shape_list(kernel.shapes, device));
  };
  Kernel rest{unnamed_};
  for (const auto* entry : most_time_first(kernels_, [](const Kernel& kernel) { return kernel.total.time; })) {
    if (records.size() < written_kernels) {
      write(contexts::readable_name(entry->first.c_str()), entry->second);
    } else {
      rest.total += entry->second.total;
    }
  }
  if (rest.total.count > 0) write(others, rest);
  return records;
}

}  // namespace cugate::trace
