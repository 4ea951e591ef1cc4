// CUPTI's kernel records. A toolkit need not have cupti.h, so the little that cugate uses is declared here, and a test
// checks it against the header where there is one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace cugate::driver {

// The start of CUpti_ActivityKernel9 (CUPTI 12), which the later versions keep. Only CUPTI knows a record's length.
struct KernelActivity {
  static constexpr std::uint32_t concurrent_kernel = 10;

  std::uint32_t kind;
  std::uint8_t cache_config, shared_config;
  std::uint16_t registers;
  std::uint32_t partitioned_cache[2];
  std::uint64_t start, end, completed;  // nanoseconds of Cupti::now; 0 for a kernel that has not ended
  std::uint32_t device, context, stream;
  std::int32_t grid[3], block[3];
  std::int32_t static_shared, dynamic_shared;
  std::uint32_t local_memory[2], correlation;
  std::int64_t grid_id;
  const char* name;  // mangled; may be null
  void* reserved;
  std::uint64_t queued, submitted;
  std::uint8_t launch_type, has_carveout, carveout;
};

// Thread-safe. The library is never unloaded.
class Cupti {
 public:
  using Lend = void (*)(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records);
  using Return = void (*)(void* context, std::uint32_t stream, std::uint8_t* buffer, std::size_t size,
                          std::size_t filled);

  // Takes the copy that the program has loaded, else loads one. Throws std::runtime_error.
  Cupti();

  // Becomes CUPTI's one client, and has it fill buffers with kernel records. Throws std::runtime_error.
  void record_kernels(Lend lend, Return give_back);
  // These two undo it. Between them, a forced flush brings back the last buffers.
  void stop_recording() const;
  void unsubscribe() const;
  // Asks for the buffers back: those whose kernels have all ended, or with `forced` every one. May block.
  void flush(bool forced) const;
  // The record after `previous`, or the first after null. Null at the end.
  const KernelActivity* next(std::uint8_t* buffer, std::size_t filled, const KernelActivity* previous) const;
  // Records lost since the last call.
  std::size_t take_dropped() const;
  std::uint64_t now() const;

  std::uint32_t version() const;
  std::string path() const;

 private:
  // Looked up at once, since a lookup takes the loader's lock. Each returns a CUptiResult.
  template <class... Args>
  class Function {
   public:
    Function(void* library, const char* name) : address_(reinterpret_cast<int (*)(Args...)>(find(library, name))) {}
    int operator()(Args... args) const { return address_(args...); }

   private:
    int (*address_)(Args...);
  };
  using Callback = void (*)(void* user, int domain, std::uint32_t id, const void* data);

  static void* find(void* library, const char* name);
  void check(int result, const char* what) const;

  void* const library_;
  void* subscriber_ = nullptr;  // written by record_kernels alone, before any other call
  const Function<int, const char**> result_string_{library_, "cuptiGetResultString"};
  const Function<std::uint32_t*> version_{library_, "cuptiGetVersion"};
  const Function<std::uint64_t*> timestamp_{library_, "cuptiGetTimestamp"};
  const Function<void**, Callback, void*> subscribe_{library_, "cuptiSubscribe"};
  const Function<void*> unsubscribe_{library_, "cuptiUnsubscribe"};
  const Function<Lend, Return> register_callbacks_{library_, "cuptiActivityRegisterCallbacks"};
  const Function<std::uint32_t> enable_{library_, "cuptiActivityEnable"};
  const Function<std::uint32_t> disable_{library_, "cuptiActivityDisable"};
  const Function<std::uint32_t> flush_all_{library_, "cuptiActivityFlushAll"};
  const Function<std::uint8_t*, std::size_t, const KernelActivity**> next_{library_, "cuptiActivityGetNextRecord"};
  const Function<void*, std::uint32_t, std::size_t*> dropped_{library_, "cuptiActivityGetNumDroppedRecords"};
};

}  // namespace cugate::driver
