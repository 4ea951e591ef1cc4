// docs/commands.md lists these fields. Scripts rely on them: add, but never rename or remove.
#include <nlohmann/json.hpp>

#include "tools/cugate/commands/status.hpp"
#include "tools/cugate/live/snapshot.hpp"

namespace cugate::command {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json memory_kinds(const live::Process& process) {
  Json kinds;
  for (std::size_t i = 0; i < process.memory_kinds.size(); ++i) {
    kinds[std::string(board::memory_kind_names[i])] = process.memory_kinds[i];
  }
  return kinds;
}

Json describe(const live::Process& process) {
  return {{"pid", process.pid},
          {"local_pid", or_null(process.local_pid)},
          {"slot", process.slot},
          {"name", process.name},
          {"user", process.user},
          {"label", process.label},
          {"profile", process.profile},
          {"group", process.group},
          {"priority", process.priority},
          {"weight", process.weight},
          {"min_share", process.min_share},
          {"max_share", process.max_share},
          {"time_slice_us", process.time_slice ? Json(process.time_slice->count()) : Json()},
          {"state", name_of(process.state)},
          {"behind_slot", or_null(process.behind)},
          {"launches", process.launches},
          {"age_us", process.age.count()},
          {"gpu_us", process.gpu_time.count()},
          {"running_us", process.running.count()},
          {"busy_us", process.busy.count()},
          {"paused_us", process.paused.count()},
          {"idle_us", process.idle.count()},
          {"memory", process.memory},
          {"memory_peak", process.memory_peak},
          {"memory_limit", process.memory_limit},
          {"memory_reserve", process.memory_reserve},
          {"memory_kinds", memory_kinds(process)},
          {"spilled", process.spilled},
          {"spillable", process.spillable},
          {"immovable", process.immovable}};
}

Json describe(const live::Stranger& stranger) {
  return {
      {"pid", or_null(stranger.pid)}, {"name", stranger.name}, {"user", stranger.user}, {"memory", stranger.memory}};
}

Json describe(const live::Gpu& gpu);

template <class T>
Json list(const std::vector<T>& items) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(describe(item));
  return array;
}

Json describe(const live::Gpu& gpu) {
  return {{"uuid", gpu.uuid},
          {"index", or_null(gpu.index)},
          {"name", gpu.name},
          {"board", gpu.board ? Json(gpu.board->path().string()) : Json()},
          {"permits", gpu.permits ? Json(*gpu.permits) : Json("auto")},
          {"preempt", gpu.preempt},
          {"time_slices", gpu.time_slices},
          {"time_slices_seen", gpu.time_slices_seen},
          {"quantum_us", gpu.quantum.count()},
          {"max_wait_us", gpu.max_wait.count()},
          {"memory_used", gpu.used},
          {"memory_capacity", gpu.capacity},
          {"memory_threshold", gpu.threshold},
          {"memory_target", gpu.target},
          {"memory_unmanaged", gpu.unmanaged_memory()},
          {"processes", list(gpu.processes)},
          {"unmanaged", list(gpu.strangers)}};
}

}  // namespace

std::string status_json(const live::Snapshot& snapshot) {
  const Json status = {{"gpus", list(snapshot.gpus)}};
  return status.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace cugate::command
