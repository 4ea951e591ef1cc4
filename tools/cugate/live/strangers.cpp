#include "tools/cugate/live/strangers.hpp"

namespace cugate::live {
namespace {

bool is_contained(const Process& member, const LocalProcess& process) {
  return !member.local_pid && process.nested && member.pid == process.inner_pid &&
         process.pid_namespace.value_or(member.pid_namespace) == member.pid_namespace;
}

// Takes the first that fits out of `members`.
Process* take(std::vector<Process*>& members, const std::function<bool(const Process*)>& fits) {
  const auto found = std::find_if(members.begin(), members.end(), fits);
  if (found == members.end()) return nullptr;
  Process* member = *found;
  members.erase(found);
  return member;
}

// A member that the driver did not seem to list is one of the nameless users: the nearest in size, most likely.
void discount(std::vector<Stranger>& nameless, const Process& member) {
  const auto distance = [&](const Stranger& user) {
    return std::max(user.memory, member.memory) - std::min(user.memory, member.memory);
  };
  const auto nearest = std::min_element(nameless.begin(), nameless.end(),
                                        [&](const auto& a, const auto& b) { return distance(a) < distance(b); });
  if (nearest != nameless.end()) nameless.erase(nearest);
}

}  // namespace

std::vector<Stranger> find_strangers(const std::vector<driver::NvmlGpu::User>& users, std::vector<Process>& members,
                                     const std::function<std::optional<LocalProcess>(int pid)>& look_up) {
  std::vector<Process*> unlisted;
  unlisted.reserve(members.size());
  for (Process& member : members) unlisted.push_back(&member);

  std::vector<Stranger> strangers, nameless;
  for (const auto& user : users) {
    if (take(unlisted, [&](const Process* member) { return member->local_pid == user.pid; }) != nullptr) continue;
    const std::optional<LocalProcess> process = look_up(user.pid);
    if (!process) {
      nameless.push_back({.memory = user.memory});
    } else if (Process* member = take(unlisted, [&](const Process* m) { return is_contained(*m, *process); })) {
      member->local_pid = user.pid;
    } else {
      strangers.push_back({user.pid, process->name, process->user, user.memory});
    }
  }
  for (const Process* member : unlisted) {
    // One that is queued for its reserve has no context yet.
    if (member->state != State::queued || member->memory != 0) discount(nameless, *member);
  }
  strangers.insert(strangers.end(), nameless.begin(), nameless.end());
  return strangers;
}

}  // namespace cugate::live
