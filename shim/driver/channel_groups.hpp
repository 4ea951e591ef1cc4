// The channel groups of this process's contexts, and their time slices.
//
// The GPU's scheduler runs one channel group at a time on each engine, and interrupts it when its slice ends and
// another has work. libcuda makes the groups, and sets their slices, by ioctl. This watches those calls to learn the
// handles, and sets slices by the same call: NVA06C_CTRL_CMD_SET_TIMESLICE of NVIDIA's open kernel modules. It needs no
// privilege, and reaches no other process and no setting of the card.
//
// Thread-safe. libcuda's threads report to it. Its one lock is a leaf, and is never held during an ioctl. The
// program's threads hold it with signals blocked, since a handler that called exit() would free a context under it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <vector>

#include "shim/driver/declarations.hpp"

namespace cugate::driver {

// Zero stands for libcuda's own value.
struct Slices {
  std::chrono::microseconds compute{}, copy{};
  bool operator==(const Slices&) const = default;
};

class ChannelGroups {
 public:
  // Starts to watch, after cuInit and before any context exists. The object must then outlive every CUDA call. It takes
  // the loader's lock.
  void watch();

  // Lives around a call that creates a context. The groups that this thread makes meanwhile are on that device, and so
  // are the later ones of the same parent.
  class Creating {
   public:
    explicit Creating(CUdevice device);
    Creating(const Creating&) = delete;
    ~Creating();

   private:
    CUdevice outer_;
  };

  // Whether the device has a compute group. There is none without a context, under MPS or in WSL2.
  bool has_compute_group(CUdevice device) const;

  // Gives the device's groups these slices, where they have others. A change takes about 0.6 ms for each group, and the
  // driver's global lock. False if there is no compute group or the driver refuses. One thread for each device.
  bool apply(CUdevice device, Slices slices);

 private:
  struct Group {
    int descriptor;  // libcuda's own
    std::uint32_t client, parent, handle;
    CUdevice device;
    bool compute;
    bool settled;  // its context is complete, so libcuda has set its own slice and will not write over ours
    std::uint64_t original_us = 0;  // 0 until the first change
    std::uint64_t applied_us = 0;   // 0: the original

    bool is(const Group& other) const { return client == other.client && handle == other.handle; }
  };

  static int watched_ioctl(int descriptor, unsigned long request, void* argument) noexcept;
  static bool control(const Group& group, std::uint32_t command, std::uint64_t& microseconds);
  void allocated(Group group);
  void freed(std::uint32_t client, std::uint32_t handle);

  pid_t owner_ = 0;
  mutable std::mutex mutex_;
  std::vector<Group> groups_;
};

}  // namespace cugate::driver
