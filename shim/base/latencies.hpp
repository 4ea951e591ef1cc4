// The times that requests took, in buckets that are at most 6% wide. Pure. The library and the command both use it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>

namespace cugate::base {

// A few bursts are a program's start, and hardly any rest is a trainer's hiccup. `time` is in bursts, out of `all`.
inline bool is_service(auto bursts, auto time, auto all) { return bursts >= 10 && time < 0.95 * all; }

class Latencies {
 public:
  // Sums over some requests. Times are microseconds.
  struct Sum {
    double count = 0;
    double time = 0;
    double delay = 0;  // the part of `time` that neighbours caused

    void add(const Sum& other) { *this = {count + other.count, time + other.time, delay + other.delay}; }
    Sum mean() const { return count > 0 ? Sum{1, time / count, delay / count} : Sum{}; }
  };

  // Requests that all took about the same time.
  void add(const Sum& alike) {
    if (!(alike.count > 0)) return;
    buckets_[bucket_of(alike.mean().time)].add(alike);
    total_.add(alike);
  }
  void add(const Latencies& other) {
    for (const auto& [index, sum] : other.buckets_) add(sum);
  }

  // The mean request of the bucket at that rank, such as 0.99.
  Sum quantile(double rank) const {
    double below = 0;
    for (const auto& [index, sum] : buckets_) {
      below += sum.count;
      if (below >= rank * total_.count) return sum.mean();
    }
    return buckets_.empty() ? Sum{} : buckets_.rbegin()->second.mean();
  }
  const Sum& total() const { return total_; }
  // The fastest first.
  const std::map<int, Sum>& buckets() const { return buckets_; }

 private:
  // Sixteen to each power of two.
  static int bucket_of(double time) {
    const auto whole = static_cast<std::uint64_t>(std::clamp(time, 16.0, 0x1p40));
    const int shift = static_cast<int>(std::bit_width(whole)) - 5;
    return 16 * shift + static_cast<int>(whole >> shift);
  }

  std::map<int, Sum> buckets_;
  Sum total_;
};

}  // namespace cugate::base
