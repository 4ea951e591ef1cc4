// A CUPTI that a test feeds with kernels, through cuptiSimKernel. It takes one subscriber, keeps a buffer that holds an
// unfinished kernel until a forced flush, and aborts if it is called after its destructors have run.
#include <cupti.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>

namespace {

#if CUPTI_API_VERSION >= 130000
using Record = CUpti_ActivityKernel10;
#else
using Record = CUpti_ActivityKernel9;
#endif

// Not the wall clock, as under WSL.
uint64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

std::atomic<bool> destroyed, stalled;

struct State {
  ~State() { destroyed = true; }

  void give_back() {
    if (buffer != nullptr) completed(nullptr, 0, buffer, size, filled);
    buffer = nullptr;
    size = filled = 0;
    unfinished = false;
  }

  std::mutex mutex;
  bool subscribed = false, enabled = false, unfinished = false;
  CUpti_BuffersCallbackRequestFunc requested = nullptr;
  CUpti_BuffersCallbackCompleteFunc completed = nullptr;
  uint8_t* buffer = nullptr;
  size_t size = 0, filled = 0, dropped = 0;
  std::set<std::string> names;
} state;

std::unique_lock<std::mutex> enter() {
  if (destroyed) std::abort();
  return std::unique_lock(state.mutex);
}

}  // namespace

extern "C" {

// `shape` is the grid, the block, registers, static and dynamic shared bytes, and the device. A kernel of 0 ns has not
// ended.
void cuptiSimKernel(const char* name, const int32_t shape[10], uint64_t nanoseconds, uint32_t times) {
  const auto lock = enter();
  for (uint32_t i = 0; state.enabled && i < times; ++i) {
    if (state.filled + sizeof(Record) > state.size) {
      state.give_back();
      size_t most_records = 0;
      state.requested(&state.buffer, &state.size, &most_records);
    }
    if (state.buffer == nullptr) {
      ++state.dropped;
      continue;
    }
    const uint64_t end = nanoseconds != 0 ? now() : 0;
    *reinterpret_cast<Record*>(state.buffer + state.filled) = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                                               .registersPerThread = static_cast<uint16_t>(shape[6]),
                                                               .start = end - nanoseconds,
                                                               .end = end,
                                                               .deviceId = static_cast<uint32_t>(shape[9]),
                                                               .gridX = shape[0],
                                                               .gridY = shape[1],
                                                               .gridZ = shape[2],
                                                               .blockX = shape[3],
                                                               .blockY = shape[4],
                                                               .blockZ = shape[5],
                                                               .staticSharedMemory = shape[7],
                                                               .dynamicSharedMemory = shape[8],
                                                               .name = state.names.insert(name).first->c_str()};
    state.filled += sizeof(Record);
    state.unfinished |= nanoseconds == 0;
  }
}

void cuptiSimDrop(size_t count) {
  const auto lock = enter();
  state.dropped += count;
}

// Every later flush blocks for ever.
void cuptiSimStall() { stalled = true; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc, void*) {
  const auto lock = enter();
  if (state.subscribed) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.subscribed = true;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  const auto lock = enter();
  state.subscribed = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
  const auto lock = enter();
  state.requested = requested;
  state.completed = completed;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const auto lock = enter();
  if (std::getenv("CUGATE_SIM_CUPTI_REFUSE") != nullptr) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || state.requested == nullptr) return CUPTI_ERROR_NOT_COMPATIBLE;
  state.enabled = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind) {
  const auto lock = enter();
  state.enabled = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  while (stalled) pause();
  // For a program that a test cannot reach into: each flush finds this many more.
  if (const char* kernels = std::getenv("CUGATE_SIM_CUPTI_KERNELS")) {
    const int32_t shape[10]{};
    cuptiSimKernel("fed", shape, 1, std::strtoul(kernels, nullptr, 10));
  }
  const auto lock = enter();
  if (!state.unfinished || (flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0) state.give_back();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t filled, CUpti_Activity** record) {
  uint8_t* next = *record != nullptr ? reinterpret_cast<uint8_t*>(*record) + sizeof(Record) : buffer;
  if (next >= buffer + filled) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  const auto lock = enter();
  *dropped = state.dropped;
  state.dropped = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  *time = now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  if (result != CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) return CUPTI_ERROR_INVALID_PARAMETER;
  *text = "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES";
  return CUPTI_SUCCESS;
}

}  // extern "C"
