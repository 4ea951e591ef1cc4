#include "tools/cugate/live/eviction.hpp"

#include "shim/board/eviction.hpp"
#include "tools/cugate/text/figures.hpp"

namespace cugate::live {
namespace {

using Answer = board::EvictionRequest::State;

// Enough to spill the largest card.
constexpr Duration eviction_patience = std::chrono::minutes(1);

std::string excuse(Answer state) {
  if (state == Answer::ended) return " has ended";
  if (state == Answer::stopped) return " is stopped; it will evict when it runs again";
  return " is still evicting after " + text::duration(eviction_patience) + "; cugate log will show the result";
}

}  // namespace

std::string evict(const std::vector<Place>& places, const std::string& actor) {
  const std::string title = places.at(0).process->title();
  std::uint64_t freed = 0, held = 0;
  for (const Place& place : places) {
    if (!place.is_held()) throw std::runtime_error(title + excuse(Answer::ended));
    place.tenancy().inbox.manual_asker.store(actor);
    board::EvictionRequest request(*place.gpu->board, board::Reason::manual, 0, {place.process->slot});
    const Answer state = request.ask_all(eviction_patience);
    if (state != Answer::answered) throw std::runtime_error(title + excuse(state));
    freed += request.freed();
    held += place.tenancy().memory.used;
  }
  return title + " freed " + (freed > 0 ? text::size(freed) : "nothing") + ", and holds " + text::size(held);
}

}  // namespace cugate::live
