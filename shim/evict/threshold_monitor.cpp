#include "shim/evict/threshold_monitor.hpp"

namespace cugate::evict {
namespace {

// A leader that dies or stops delays the next round by this long.
constexpr Duration lease = 1s;
constexpr Duration longest_round = 1min;

}  // namespace

void ThresholdMonitor::step(Usage gpu) {
  const Time now = base::now();
  const board::OwnSlot& own_slot = gpu_.slot();
  board::Header& header = own_slot.header();
  const Size target = header.rules.target.load();
  if (!round_) {
    Time due = header.memory.next_round_at.load();
    if (gpu.used <= target && header.memory.backoff.load() != Duration::zero()) {
      // The back-off last: a death between the two must leave the next process a reason to come here.
      if (header.memory.next_round_at.compare_exchange_strong(due, now)) header.memory.backoff = Duration::zero();
    }
    if (gpu.used <= header.rules.threshold.load() || now < due) return;
    if (!header.memory.next_round_at.compare_exchange_strong(due, now + lease)) return;
    const auto in_turn = ledger::slots_of(ledger::eviction_order(ledger::read_peers(own_slot.board())));
    const board::EvictionRequest request(own_slot.board(), board::Reason::threshold, own_slot.mine().demand.priority,
                                         in_turn);
    round_ = Round{&own_slot, now, now + lease, gpu, request};
  }
  const bool still_leads = header.memory.next_round_at.compare_exchange_strong(round_->lease, now + lease);
  if (round_->own_slot != &gpu_.slot() || !still_leads) return round_.reset();
  round_->lease = now + lease;

  // The figure must be newer than the last answer, or the next process would be asked for nothing.
  const bool answered = round_->request.answered();
  if (answered) gpu = probe_.poll().value_or(gpu);
  if (gpu.used <= target && answered) return end(true, now);
  if (gpu.used <= target && now - round_->began < lease) return;  // so that the record has the bytes freed
  if (gpu.used > target && round_->request.advance(gpu.used - target) && now - round_->began < longest_round) return;
  end(probe_.poll().value_or(gpu).used <= target, now);
}

void ThresholdMonitor::end(bool reached, Time now) {
  board::Header& header = round_->own_slot->header();
  const Duration backoff = reached ? Duration::zero() : ledger::next_backoff(header.memory.backoff);
  header.memory.backoff = backoff;
  header.memory.next_round_at = now + backoff;
  gpu_.write("pressure", gpu_.record()
                             .number("used", round_->gpu.used)
                             .number("capacity", round_->gpu.capacity)
                             .number("threshold", header.rules.threshold.load())
                             .number("target", header.rules.target.load())
                             .number("freed", round_->request.freed())
                             .flag("reached", reached)
                             .time("backoff_us", backoff));
  round_.reset();
}

}  // namespace cugate::evict
