// The few ways in which a row of the table hands a call on: each picks the part of the process that its handler takes.
// Where the process neither spills nor evicts, each costs one branch at most.
#pragma once

#include <optional>
#include "shim/allocate/pool_handlers.hpp"
#include "shim/process/process.hpp"
#include "shim/spill/handlers.hpp"

namespace cugate::hooks {

using process::Process;
using spill::Answer;
using spill::Spill;

constexpr auto forward = [](auto& /*part*/, auto& real, auto... arguments) { return real(arguments...); };

// For a handler of shim/allocate.
template <const auto& Handler>
constexpr auto allocating = [](Process& process, auto& real, auto... arguments) -> CUresult {
  return Handler(process.allocators(), real, arguments...);
};

template <const auto& Handler, class Call, class... Arguments>
[[gnu::noinline]] CUresult between_moves(Process& process, Call& real, Arguments... arguments) {
  const Spill::Use use(*process.spill());
  return use.refusal() == CUDA_SUCCESS ? Handler(process, real, arguments...) : use.refusal();
}

// The hold comes after any restore, which can take long.
template <const auto& Handler, class Call, class... Arguments>
[[gnu::noinline]] CUresult between_evictions(Process& process, Call& real, Arguments... arguments) {
  std::optional<Spill::Use> use;
  if (process.spill() != nullptr && use.emplace(*process.spill()).refusal() != CUDA_SUCCESS) return use->refusal();
  process.launch_hold().pass();
  return Handler(process, real, arguments...);
}

// For a call that starts kernels, or builds something that will. It also waits while a cache is emptied.
template <const auto& Handler>
constexpr auto touching = [](Process& process, auto& real, auto... arguments) -> CUresult {
  if (process.launch_hold().diverts()) [[unlikely]]
    return between_evictions<Handler>(process, real, arguments...);
  return Handler(process, real, arguments...);
};

// For a copy or a fill. Only a move holds it, since a running kernel may be waiting for it.
constexpr auto touch = [](Process& process, auto& real, auto... arguments) -> CUresult {
  if (process.spill() != nullptr) [[unlikely]]
    return between_moves<forward>(process, real, arguments...);
  return real(arguments...);
};

// For a handler of shim/spill, which may leave the call to one of shim/allocate.
template <const auto& Spilling, const auto& Otherwise = forward>
constexpr auto either = [](Process& process, auto& real, auto... arguments) -> CUresult {
  if (Spill* spill = process.spill()) [[unlikely]] {
    if (const Answer answer = Spilling(*spill, process.allocators(), real, arguments...))
      return real.answer.emplace(*answer);
  }
  return Otherwise(process.allocators(), real, arguments...);
};

}  // namespace cugate::hooks
