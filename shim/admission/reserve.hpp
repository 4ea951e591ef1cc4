// memory_reserve: the queue before a process's first context on a GPU, and its claim from then on. Thread-safe.
#pragma once

#include "shim/ledger/usage_probe.hpp"

namespace cugate::admission {

class Reserve {
 public:
  Reserve(const ledger::Site& site, ledger::UsageProbe& probe) : site_(site), probe_(probe) {}

  // One thread at a time. Waits, for as long as it takes, until `size` can be claimed. Later calls return at once.
  // False, after a message, if the GPU is too small.
  bool claim(Size size);
  // The context has been created, or has failed to be: the next in the queue may go.
  void arrived();
  // Writes everything to the slot again.
  void publish();

 private:
  struct State {
    Size size = 0;
    Time queued_at{};
    bool arriving = false;
  };

  void become(const State& state);
  void queue(Size size);

  const ledger::Site& site_;
  ledger::UsageProbe& probe_;
  bool refused_ = false;
  std::mutex mutex_;
  State state_;
};

}  // namespace cugate::admission
