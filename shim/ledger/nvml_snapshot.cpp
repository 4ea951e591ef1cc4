#include "shim/ledger/nvml_snapshot.hpp"

#include <algorithm>

namespace cugate::ledger {
namespace {

using User = driver::NvmlGpu::User;

// Beyond these, a difference is somebody else's allocation.
constexpr Size largest_new_context = Size{1} << 30;
constexpr Size largest_overhead = Size{2} << 30;

// What the one user holds that matches. Nothing if there are several.
template <class Predicate>
std::optional<Size> sole_figure(const std::vector<User>& users, Predicate matches) {
  if (std::count_if(users.begin(), users.end(), matches) != 1) return std::nullopt;
  const Size memory = std::find_if(users.begin(), users.end(), matches)->memory;
  return memory != 0 ? std::optional(memory) : std::nullopt;
}

}  // namespace

std::optional<Size> figure_of(const NvmlSnapshot& nvml_snapshot, int pid) {
  return sole_figure(nvml_snapshot.users, [&](const User& user) { return user.pid == pid; });
}

std::optional<Size> only_plausible_figure(const NvmlSnapshot& nvml_snapshot, Size resident) {
  return sole_figure(nvml_snapshot.users, [&](const User& user) {
    return user.memory >= resident && user.memory <= resident + largest_overhead;
  });
}

NewContext find_new_context(const NvmlSnapshot& before, const NvmlSnapshot& after) {
  std::vector<User> fresh = after.users;
  std::erase_if(fresh, [&](const User& user) {
    return user.memory == 0 || std::ranges::count(before.users, user.pid, &User::pid) != 0;
  });
  NewContext arrival{std::min(excess(after.used, before.used), largest_new_context)};
  // A sandbox gives all its processes the PID of its first.
  if (fresh.size() == 1 && fresh[0].pid > 1) return {std::min(fresh[0].memory, largest_new_context), fresh[0].pid};
  for (const User& user : fresh) arrival.context = std::min(arrival.context, user.memory);
  return arrival;
}

Size guess_context(Size before, Size after, Size usual) {
  const Size grown = excess(after, before);
  if (grown == 0 || grown >= largest_new_context) return std::min(usual, after);
  return usual != 0 ? std::min(grown, usual) : grown;
}

}  // namespace cugate::ledger
