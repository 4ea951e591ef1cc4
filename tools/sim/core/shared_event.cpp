#include "tools/sim/core/shared_event.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <string>

namespace cugate::sim {

SharedEvent::SharedEvent() : name_{driver().machine.index(), static_cast<uint64_t>(now().count())}, owned_(true) {
  map(O_CREAT | O_EXCL, CUDA_ERROR_OPERATING_SYSTEM);
}

SharedEvent::SharedEvent(const CUipcEventHandle& handle) {
  std::memcpy(&name_, handle.reserved, sizeof name_);
  map(0, CUDA_ERROR_INVALID_HANDLE);
}

SharedEvent::~SharedEvent() {
  munmap(counters_, sizeof *counters_);
  if (owned_) unlink(path().c_str());
}

CUipcEventHandle SharedEvent::handle() const {
  CUipcEventHandle handle{};
  std::memcpy(handle.reserved, &name_, sizeof name_);
  return handle;
}

void SharedEvent::reach(uint64_t record) const {
  uint64_t seen = counters_->reached;
  while (seen < record && !counters_->reached.compare_exchange_weak(seen, record)) continue;
}

std::string SharedEvent::path() const {
  return driver().machine.environment().directory + "/event-" + std::to_string(name_.member) + "-" +
         std::to_string(name_.created);
}

void SharedEvent::map(int flags, CUresult otherwise) {
  const Descriptor fd(open(path().c_str(), O_RDWR | O_CLOEXEC | flags, 0666));
  check(fd >= 0 && ftruncate(fd, sizeof *counters_) == 0, otherwise);
  void* const mapping = mmap(nullptr, sizeof *counters_, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  check(mapping != MAP_FAILED, CUDA_ERROR_MAP_FAILED);
  counters_ = static_cast<Counters*>(mapping);
}

}  // namespace cugate::sim
