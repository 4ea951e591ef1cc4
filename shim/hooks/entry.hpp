// What every hook does around its handler: find the real function, keep errno, and let nothing unwind through it.
//
// - A call that reaches a hook while its thread is inside one, as from a signal handler's `exit`, goes straight to the
//   driver.
// - A thread that is cancelled during an intercepted call finishes that call first.
// - UCX patches the first bytes of the memory calls, so each hook but the launches starts with instructions that it can
//   move.
#pragma once

#include <exception>
#include <optional>

#include "shim/base/guards.hpp"
#include "shim/base/hook_scope.hpp"
#include "shim/driver/library.hpp"
#include "shim/process/lifetime.hpp"

namespace cugate::hooks {

// The driver's function as a handler gets it. Remembers the answer, in case the handler fails afterwards.
template <class Result, class... Args>
struct Real {
  Result (*function)(Args...);
  std::optional<Result> answer;

  Result operator()(Args... args) { return answer.emplace(function(args...)); }
};

// The function that row `index` of the table forwards to. Null if no library has it.
void* real_function(std::size_t index) noexcept;

enum class When { managed, always };

template <std::size_t Index, When Scope, const auto& Handler, class Function>
struct Entry;

template <std::size_t Index, When Scope, const auto& Handler, class Result, class... Args>
struct Entry<Index, Scope, Handler, Result(Args...)> {
  static Result call(Args... args) {
    const base::ErrnoKept errno_kept;
    const base::Uncancellable uncancellable;
    const base::HookScope scope;
    Real<Result, Args...> real{reinterpret_cast<Result (*)(Args...)>(real_function(Index))};
    if (real.function == nullptr) [[unlikely]]
      return driver::Call<Result(Args...)>::missing;
    try {
      if constexpr (Scope == When::always) {
        return Handler(real, args...);
      } else {
        // A nested call may come from the exit of a signal handler, while the outer one holds a lock that it needs.
        process::Process* process = process::running();
        if (process == nullptr || scope.nested()) [[unlikely]]
          return real(args...);
        return Handler(*process, real, args...);
      }
    } catch (const std::exception& error) {
      const CUresult verdict = process::report_failure(error.what());
      if (real.answer) return *real.answer;
      if constexpr (std::is_same_v<Result, CUresult>) {
        if (verdict != CUDA_SUCCESS) return verdict;
      }
      return real(args...);
    }
  }
};

}  // namespace cugate::hooks
