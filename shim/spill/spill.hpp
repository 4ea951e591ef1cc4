// Spilling in one process, as the hooks see it. It exists only where `evict` lists it. Thread-safe. Never destroyed.
#pragma once

#include "shim/spill/gpu_spill.hpp"
#include "shim/spill/handles.hpp"

namespace cugate::spill {

class Spill {
 public:
  // Lives around a call that touches device memory. Spilled memory has come back by then, or is usable where it is.
  class Use {
   public:
    explicit Use(Spill& spill) : barrier_(spill.common_.device_access.barrier()) {
      if (!barrier_.enter_quickly()) refusal_ = spill.enter_with_care();
    }
    Use(const Use&) = delete;
    ~Use() { barrier_.leave(); }
    // Unless this is success, the call must fail with it: some of the program's addresses lead nowhere.
    CUresult refusal() const { return refusal_; }

   private:
    CallBarrier& barrier_;
    CUresult refusal_ = CUDA_SUCCESS;
  };

  // What the driver would say of an address, had it made the allocation and had that stayed on the GPU.
  struct Description {
    CUdevice device;
    std::optional<Extent> extent;  // nothing for the program's own mappings

    // Over the driver's answer.
    void correct(CUpointer_attribute attribute, void* value) const;
  };

  Spill(contexts::Contexts& contexts, contexts::Captures& captures, log::Log& log)
      : contexts_(contexts), log_(log), common_{{contexts, captures}} {}

  // Before the manager starts. One thread at a time. A GPU that cannot spill costs a warning. Throws std::system_error.
  void join(allocate::Allocator& allocator);
  // Null unless the device has joined and can spill.
  GpuSpill* on(CUdevice device) const;
  void forget_context(CUcontext context);

  Handles& handles() { return handles_; }
  // With a stream, in its order.
  Answer free(CUdeviceptr address, std::optional<CUstream> stream);
  // Makes a call that asks about an address. `correct` follows it if it succeeds on spillable memory.
  CUresult inspect(CUdeviceptr address, const Attempt& attempt, const std::function<void(const Description&)>& correct);

  // Makes a call that shows memory to somebody whom cugate cannot hold. The memory is on the GPU from then on.
  CUresult expose(CUdeviceptr address, Size size, const Attempt& attempt);
  CUresult expose(Name name, const Handles::WithHandle& attempt);
  // The same for the whole allocation that holds the address.
  CUresult expose_allocation(CUdeviceptr address, const Attempt& attempt);
  // The same for all memory, present and future. What finds no room on the GPU stays usable on the host.
  void stop_moving();
  // After a call has failed: if that was for being given spillable memory, says which setting to change.
  void explain_refusal(const char* call, CUdeviceptr address);

  template <class Visit>
  void each_gpu(Visit visit) const {
    for (std::size_t device = 0, end = extent_.load(); device < end; ++device) {
      if (GpuSpill* gpu = gpus_[device].load()) visit(*gpu);
    }
  }

 private:
  using Chunks = std::function<std::vector<Chunk*>()>;

  CUresult enter_with_care();
  CUresult settle();
  CUresult expose(const Chunks& chunks, const Attempt& attempt);
  std::optional<Description> describe(CUdeviceptr address) const;

  contexts::Contexts& contexts_;
  log::Log& log_;
  Common common_;
  Handles handles_{common_};
  std::vector<std::unique_ptr<GpuSpill>> owned_;
  std::array<std::atomic<GpuSpill*>, 64> gpus_{};
  std::atomic<std::size_t> extent_{0};
  std::atomic<bool> explained_{false};
};

}  // namespace cugate::spill
