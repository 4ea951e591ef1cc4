// The part of an inter-process event that all its processes see: two counters in a file.
#pragma once

#include "tools/sim/core/driver.hpp"

namespace cugate::sim {

class SharedEvent {
 public:
  // Creates one. Others can open it until this object ends.
  SharedEvent();
  explicit SharedEvent(const CUipcEventHandle& handle);
  SharedEvent(const SharedEvent&) = delete;
  ~SharedEvent();

  CUipcEventHandle handle() const;

  // Records are numbered from 1 as any process makes them.
  uint64_t record() const { return ++counters_->recorded; }
  uint64_t latest() const { return counters_->recorded; }
  void reach(uint64_t record) const;
  bool has_reached(uint64_t record) const { return counters_->reached >= record; }

 private:
  // Sequentially consistent, so that what came before a record is seen by whoever finds it reached.
  struct Counters {
    std::atomic<uint64_t> recorded;
    std::atomic<uint64_t> reached;
  };
  struct Name {
    uint64_t member;
    uint64_t created;
  };

  std::string path() const;
  void map(int flags, CUresult otherwise);

  Name name_{};
  bool owned_ = false;
  Counters* counters_ = nullptr;
};

}  // namespace cugate::sim
