// Spilling in one process, as the handlers see it: it finds the GPU that an address belongs to, and brings memory back
// before the program uses it. It exists only where `evict` lists `spill`. Any thread may call it. It is never
// destroyed.
#pragma once

#include <array>
#include "shim/spill/arenas.hpp"
#include "shim/spill/handles.hpp"
#include "shim/spill/ipc_exports.hpp"
#include "shim/spill/plain_blocks.hpp"

namespace cugate::spill {

// The parts that the program's calls reach on one GPU. shim/process owns them.
struct GpuSpill {
  Mover& mover;
  Restorer& restorer;
  SpillableAllocator& spillable;
  PlainBlocks& plain;
  Arenas& arenas;
};

// Puts what the driver would say of an allocation over what it has said of one of its chunks.
void correct_by_extent(const Extent& extent, CUpointer_attribute attribute, void* value);

class Spill {
 public:
  // Lives around a call that touches device memory. Spilled memory has come back by then, or is usable where it is.
  class Use {
   public:
    explicit Use(Spill& spill) : barrier_(spill.access_.barrier()) {
      if (!barrier_.enter_quickly()) refusal_ = spill.enter_with_care();
    }
    Use(const Use&) = delete;
    ~Use() { barrier_.leave(); }
    // Unless this is success, the call must fail with it: some of the program's addresses lead nowhere.
    CUresult refusal() const { return refusal_; }

   private:
    base::CallBarrier& barrier_;
    CUresult refusal_ = CUDA_SUCCESS;
  };

  // What the driver would say of an address, had it made the allocation and had that stayed on the GPU.
  struct Description {
    CUdevice device;
    std::optional<Extent> extent;  // nothing for the program's own mappings
    Extent block;                  // all of its chunks

    // Over the driver's answer.
    void correct(CUpointer_attribute attribute, void* value) const;
  };

  Spill(contexts::Contexts& contexts, ledger::AllocationTable& table, DeviceAccess& access, IpcExports& exports)
      : handles(table, access), contexts_(contexts), table_(table), access_(access), exports_(exports) {}

  // Whether the GPU has virtual memory in pages of 2 MiB.
  static bool supports(CUdevice device);
  // Such a GPU, which outlives this. One thread at a time.
  void add(GpuSpill& gpu);
  // Null unless the device has joined and can spill.
  GpuSpill* on(CUdevice device) const {
    return static_cast<std::size_t>(device) < most_gpus ? gpus_[device].load() : nullptr;
  }
  // Before the program can use it.
  void context_created(const contexts::Context& context);
  void forget_context(CUcontext context);

  Handles handles;
  // With a stream, in its order.
  Answer free(CUdeviceptr address, std::optional<CUstream> stream);
  // Makes a call that asks about an address. `correct` follows it if it succeeds on spillable memory.
  CUresult inspect(CUdeviceptr address, const Attempt& attempt, const std::function<void(const Description&)>& correct);

  // Makes a call that maps memory, or changes who may reach it. With `grants` the program is about to use the memory,
  // so it comes back first if it can. To map it on the host takes seconds, and pages even for its zeros.
  template <class Call>
  auto change_mapping(bool grants, Call call) const {
    if (grants) {
      std::ignore = access_.barrier().enter();  // counts as a use, and waits for a spill that is under way
      each_gpu([](GpuSpill& gpu) { gpu.restorer.run(); });
    }
    return with_room(call);
  }
  bool is_movable(CUdeviceptr address) const { return look_up(address).has_value(); }

  // Makes a call that shows memory to somebody whom cugate cannot hold. The memory is on the GPU from then on.
  CUresult expose(CUdeviceptr address, Size size, const Attempt& attempt);
  CUresult expose(Name name, const Handles::WithHandle& attempt);
  // The same for the whole allocation that holds the address.
  CUresult expose_allocation(CUdeviceptr address, const Attempt& attempt);
  // The same by legacy IPC. Nothing unless the address is in a plain block.
  Answer export_allocation(CUipcMemHandle* handle, CUdeviceptr address);
  // The same for all memory, present and future. What finds no room on the GPU stays usable on the host.
  void stop_moving();
  // After a call has failed: if that was for being given spillable memory, says which setting to change.
  void explain_refusal(const char* call, CUdeviceptr address);

 private:
  static constexpr std::size_t most_gpus = 64;
  using Chunks = std::function<std::vector<MappedChunk>()>;

  template <class Visit>
  void each_gpu(Visit visit) const {
    for (std::size_t device = 0, end = extent_.load(); device < end; ++device) {
      if (GpuSpill* gpu = gpus_[device].load()) visit(*gpu);
    }
  }
  // Makes a call that needs spilled memory mapped. If the host has no room for that, the memory comes back first.
  template <class Call>
  std::invoke_result_t<Call> with_room(Call call) const {
    if (const auto result = call(); result != CUDA_ERROR_OUT_OF_MEMORY) return result;
    each_gpu([](GpuSpill& gpu) { gpu.restorer.run(true); });
    return call();
  }
  CUresult enter_with_care();
  // Null if every GPU's chunks are settled.
  GpuSpill* unsettled() const;
  // With `host_is_full`, that is no failure.
  CUresult settle_one(GpuSpill& gpu, bool* host_is_full = nullptr);
  CUresult on_gpu(const Chunks& chunks, const Attempt& attempt);
  CUresult expose(const Chunks& chunks, const Attempt& attempt);
  CUresult make_whole(const std::function<Block*()>& find);
  std::optional<Description> look_up(CUdeviceptr address) const;
  std::optional<Description> describe(CUdeviceptr address) const;  // the same under DeviceAccess::mutex()

  contexts::Contexts& contexts_;
  ledger::AllocationTable& table_;
  DeviceAccess& access_;
  IpcExports& exports_;
  bool stopped_ = false;  // guarded by DeviceAccess::mutex()
  std::array<std::atomic<GpuSpill*>, most_gpus> gpus_{};
  std::atomic<std::size_t> extent_{0};  // one past the last that is set
  std::atomic<bool> explained_{false};
};

}  // namespace cugate::spill
