// Owners for the driver's virtual memory objects. Constructors throw Failure.
#pragma once

#include <stdexcept>

#include "shim/ledger/own_gpu.hpp"

namespace cugate::spill {

// A step that could not be taken, with what to tell the program if it was waiting for it.
struct Failure : std::runtime_error {
  Failure(const std::string& what, CUresult result) : std::runtime_error(what), result(result) {}
  // It will not last, and is worth no warning.
  bool is_transient() const { return result == CUDA_ERROR_NOT_READY; }

  CUresult result;
};

// One warning for each kind of failure that lasts.
inline void report(ledger::OwnGpu& gpu, const std::string& about, const Failure& failure) {
  if (!failure.is_transient()) gpu.warn_once(about + ": " + failure.what());
}

// Takes the step. Returns success, or reports its Failure and returns the result of that.
template <class Step>
CUresult reported(ledger::OwnGpu& gpu, const char* about, Step step) {
  try {
    step();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    report(gpu, about, failure);
    return failure.result;
  }
}

inline Failure refused(const std::string& call, CUresult result) {
  return {call + " gave " + driver::error_name(result), result};
}

inline void must(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw refused(call, result);
}

inline CUmemAccessDesc full_access(CUdevice device) {
  return {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

// Physical memory, on a GPU or on the host.
class Handle {
 public:
  Handle(Size size, const CUmemAllocationProp& properties) {
    const bool on_gpu = properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    must(driver::cuda().cuMemCreate(&handle_, size, &properties, 0),
         on_gpu ? "cuMemCreate" : "cuMemCreate on the host");
  }
  Handle(const Handle&) = delete;
  ~Handle() { driver::cuda().cuMemRelease(handle_); }
  CUmemGenericAllocationHandle get() const { return handle_; }

 private:
  CUmemGenericAllocationHandle handle_ = 0;
};

class Reservation {
 public:
  explicit Reservation(Size size) : size_(size) {
    must(driver::cuda().cuMemAddressReserve(&address_, size, page, 0, 0), "cuMemAddressReserve");
  }
  Reservation(const Reservation&) = delete;
  ~Reservation() { driver::cuda().cuMemAddressFree(address_, size_); }
  CUdeviceptr address() const { return address_; }
  Size size() const { return size_; }

 private:
  CUdeviceptr address_ = 0;
  Size size_;
};

// A handle at addresses of cugate's own, for one device to copy through.
class Window {
 public:
  Window(const Handle& handle, Size size, CUdevice device) : range_(size) {
    must(driver::cuda().cuMemMap(address(), size, 0, handle.get(), 0), "cuMemMap of a window");
    const CUmemAccessDesc access = full_access(device);
    const CUresult result = driver::cuda().cuMemSetAccess(address(), size, &access, 1);
    if (result != CUDA_SUCCESS) driver::cuda().cuMemUnmap(address(), size);
    must(result, "cuMemSetAccess of a window");
  }
  ~Window() { driver::cuda().cuMemUnmap(address(), range_.size()); }
  CUdeviceptr address() const { return range_.address(); }
  Size size() const { return range_.size(); }

 private:
  Reservation range_;
};

}  // namespace cugate::spill
