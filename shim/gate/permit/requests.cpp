#include "shim/gate/permit/requests.hpp"

#include <utility>

namespace cugate::gate {
namespace {

// A thread that is taking the permit shows that a moment after it has read the clock.
constexpr Duration sure_rest = std::chrono::milliseconds(50);

double micros(Duration time) { return static_cast<double>(time.count()); }
Duration whole(double micros) { return Duration(static_cast<std::int64_t>(micros)); }

}  // namespace

Duration Request::delay() const {
  Duration sum{};
  for (const Blocker& blocker : blockers.all()) sum += blocker.total();
  return std::min(sum, length());
}

void Requests::waited(Time from, Time to, const std::optional<Blocker>& holder) {
  if (from - memory_wait_.ended >= shortest_rest) memory_wait_ = {.began = from};
  memory_wait_.ended = to;
  if (holder) memory_wait_.blockers.add(*holder);
}

void Requests::work_ended(const Burst& burst) {
  close(burst.began, false, burst.ended);
  if (!open_) rest_ = burst.began - std::exchange(request_, {.began = burst.began}).ended;
  open_ = burst;
  request_.ended = burst.ended;
  request_.blockers.add(unassigned_);
  unassigned_.clear();
  const Request wait = std::exchange(memory_wait_, {});
  if (wait.ended <= burst.began - shortest_rest) return;
  request_.began = std::min(request_.began, wait.began);
  request_.blockers.add(wait.blockers);
}

void Requests::close(Time began, bool resting, Time now) {
  if (!open_ || (began <= open_->began && !(resting && now - open_->ended >= sure_rest))) return;
  if (std::exchange(open_, std::nullopt)->timed) {
    count(request_);
  } else {
    ++batch_.untimed;
  }
}

void Requests::count(const Request& request) {
  const base::Latencies::Sum one{1, micros(request.length()), micros(request.delay())};
  total_.add(one);
  for (std::size_t i = 0; i < under_bound_.size(); ++i)
    under_bound_[i] += request.length() <= board::request_bounds[i] ? 1 : 0;
  batch_.latencies.add(one);
  batch_.blockers.add(request.blockers);
  if (request.length() > batch_.slowest.length()) batch_.slowest = request;
  recent_[0].latencies.add(one);
  recent_[0].blockers.add(request.blockers);
  recent_[0].rest += rest_;
}

RequestBatch Requests::take_batch() { return std::exchange(batch_, {}); }

void Requests::publish(board::Account::Requests& shared, Time now) {
  if (now - recent_since_ >= board::recent_requests / 2) {
    recent_[1] = std::exchange(recent_[0], {});
    recent_since_ = now;
  }
  Recent recent = recent_[0];
  recent.latencies.add(recent_[1].latencies);
  recent.blockers.add(recent_[1].blockers);

  // The count first and the lowest bound last, the reverse of how they are read, so that a reader's figures ascend.
  shared.count = static_cast<std::uint64_t>(total_.count);
  for (std::size_t i = under_bound_.size(); i-- > 0;) shared.under_bound[i] = under_bound_[i];
  shared.time = whole(total_.time);
  shared.delay = whole(total_.delay);
  shared.recent = static_cast<std::uint64_t>(recent.latencies.total().count);
  shared.recent_time = whole(recent.latencies.total().time);
  shared.recent_rest = recent_[0].rest + recent_[1].rest;
  for (const auto& [rank, quantile] : {std::pair(0.5, &shared.p50), std::pair(0.99, &shared.p99)}) {
    const base::Latencies::Sum request = recent.latencies.quantile(rank);
    quantile->time = whole(request.time);
    quantile->delay = whole(request.delay);
  }
  const Blocker* main = recent.blockers.main();
  main != nullptr ? shared.behind.store(main->pid, main->name) : shared.behind.store(0, "");
}

}  // namespace cugate::gate
