// The ioctls between libcuda and its kernel module that concern time slices, as NVIDIA's nvos.h lays them out.
#pragma once

#include <sys/ioctl.h>

#include <cstdint>

namespace cugate::sim::rm {

// Stands for libcuda's descriptor of /dev/nvidiactl. No real one is this high.
constexpr int descriptor = 0x7fff'fff0;

constexpr uint32_t client_class = 0x41;
constexpr uint32_t device_class = 0x80;
constexpr uint32_t group_class = 0xA06C;

constexpr uint32_t compute_engine = 1;
constexpr uint32_t copy_engines[] = {11, 12};

// The parameter of both is 64 bits of microseconds.
constexpr uint32_t set_slice = 0xA06C0103;
constexpr uint32_t get_slice = 0xA06C0104;
constexpr uint64_t default_slice = 2048;

enum Status : uint32_t {
  ok = 0,
  invalid_argument = 0x1F,
  invalid_client = 0x23,
  not_supported = 0x56,
  object_not_found = 0x57,
};

// NVOS64_PARAMETERS
struct Allocation {
  static constexpr int number = 0x2B;
  uint32_t client, parent, object, object_class;
  void* parameters;
  void* rights;
  uint32_t size, flags, status;
};

// NVOS54_PARAMETERS
struct Control {
  static constexpr int number = 0x2A;
  uint32_t client, object, command, flags;
  void* parameters;
  uint32_t size, status;
};

// NVOS00_PARAMETERS
struct Release {
  static constexpr int number = 0x29;
  uint32_t client, parent, object, status;
};

// NV0080_ALLOC_PARAMETERS
struct DeviceParameters {
  uint32_t gpu;
  uint32_t unused[13];
};

// NV_CHANNEL_GROUP_ALLOCATION_PARAMETERS
struct GroupParameters {
  uint32_t unused[3];
  uint32_t engine;
  uint32_t is_plugin;
};

template <class Argument>
constexpr uint32_t request = _IOWR('F', Argument::number, Argument);
static_assert(request<Allocation> == 0xC030462B && request<Control> == 0xC020462A && request<Release> == 0xC0104629);

}  // namespace cugate::sim::rm
