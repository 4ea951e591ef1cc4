#include "shim/process/unseen.hpp"

#include "shim/process/lifetime.hpp"
#include "shim/process/process.hpp"

namespace cugate::process {
namespace {

// By kind. A thread that sets `allowed` then looks for the process, and one that starts the process then looks here.
// Both are sequentially consistent, so at least one of them applies it.
std::array<std::atomic<bool>, 2> allowed, announced;

std::size_t index_of(Unseen kind) { return static_cast<std::size_t>(kind); }

}  // namespace

bool allow_unseen(Unseen kind, std::string_view what) noexcept {
  try {
    if (is_disabled()) return true;
    const bool refused = is_strict();
    const char* outcome = refused                ? " (CUGATE_STRICT is set, so that fails)"
                          : kind == Unseen::work ? " (that part runs unmanaged, and no memory is spilled)"
                                                 : " (from now on nothing is gated, evicted or spilled)";
    if (!announced[index_of(kind)].exchange(true)) tell_user(std::string(what) + outcome);
    if (refused) return false;
    allowed[index_of(kind)] = true;
    apply_unseen();
  } catch (const std::exception& error) {
    return report_failure(error.what()) == CUDA_SUCCESS;
  }
  return true;
}

void apply_unseen() {
  Process* process = running();
  const bool state = allowed[index_of(Unseen::state)].load();
  if (process == nullptr || !(state || allowed[index_of(Unseen::work)].load())) return;
  process->live_graphs.lose_track();
  // In this order, since memory cannot return while a capture may be open.
  if (spill::Spill* spill = process->spill.get()) spill->stop_moving();
  if (state) process->captures.lose_track();
}

}  // namespace cugate::process
