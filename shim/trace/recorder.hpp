// Lends CUPTI buffers, and sums the kernel records that come back in them. CUPTI calls back on any thread; the tracer's
// thread collects and writes. It is never destroyed once it records, since CUPTI may still hold a buffer.
#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "shim/driver/cupti.hpp"
#include "shim/log/log.hpp"
#include "shim/trace/sums.hpp"

namespace cugate::trace {

class Recorder {
 public:
  // Loads CUPTI. Both throw.
  explicit Recorder(log::Log& log);
  void start();
  ~Recorder();

  const driver::Cupti& cupti() const { return cupti_; }

  // Gets the finished records from CUPTI, or with `last` all. It can block behind paused work.
  void collect(bool last);
  // Logs what has come back since the last call. Never calls CUPTI or the driver.
  void write(Nanoseconds interval);

 private:
  struct Gpu {
    std::string uuid;
    cudaOccDeviceProp properties;
    Sums sums;
  };

  static void lend(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) noexcept;
  static void take_back(void*, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t filled) noexcept;
  void add(const driver::KernelActivity& kernel);
  void read_clock();

  log::Log& log_;
  driver::Cupti cupti_;

  std::mutex lent_mutex_;  // launching threads take this one, so nothing slow happens under it
  std::set<std::uint8_t*> lent_;

  std::mutex mutex_;
  std::vector<Gpu> gpus_;  // by ordinal; only `sums` changes

  std::atomic<Nanoseconds> epoch_{};  // each of these two stands alone
  std::atomic<std::uint64_t> dropped_{0};
};

}  // namespace cugate::trace
