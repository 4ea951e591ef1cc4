#include "tools/sim/core/channels.hpp"

#include <utility>

#include "tools/sim/core/ioctls.hpp"

namespace cugate::sim {
namespace {

// A device lasts as long as any context on its GPU.
struct DeviceHandle {
  uint32_t handle = 0;
  int contexts = 0;
};

struct Client {
  uint32_t handle = 0;
  uint32_t last_object = 0x5C000000;  // No handle is used twice, so a stale one is always refused.
  DeviceHandle devices[max_gpus];
};

Client& client() { return immortal<Client>(); }

template <class Argument>
Argument call_module(Argument argument) {
  ioctl(rm::descriptor, rm::request<Argument>, &argument);
  return argument;
}

template <class Parameters>
uint32_t allocate_object(uint32_t parent, uint32_t object_class, Parameters parameters) {
  const uint32_t object = ++client().last_object;
  call_module(rm::Allocation{client().handle, parent, object, object_class, &parameters, nullptr, sizeof parameters});
  return object;
}

}  // namespace

void open_channels(Context& context) {
  if (driver().machine.environment().slices == Slices::absent) return;
  Client& self = client();
  if (!self.handle) self.handle = call_module(rm::Allocation{.object_class = rm::client_class}).object;
  DeviceHandle& device = self.devices[context.gpu];
  if (device.contexts++ == 0) {
    const rm::DeviceParameters parameters{static_cast<uint32_t>(context.gpu)};
    device.handle = allocate_object(self.handle, rm::device_class, parameters);
  }
  const auto add_group = [&](uint32_t engine) {
    context.groups.push_back(allocate_object(device.handle, rm::group_class, rm::GroupParameters{.engine = engine}));
  };
  add_group(rm::compute_engine);
  for (const uint32_t engine : rm::copy_engines) add_group(engine);
  uint64_t slice = rm::default_slice;
  call_module(rm::Control{self.handle, context.groups.front(), rm::set_slice, 0, &slice, sizeof slice});
}

void close_channels(Context& context) {
  if (context.groups.empty()) return;
  Client& self = client();
  DeviceHandle& device = self.devices[context.gpu];
  for (const uint32_t group : std::exchange(context.groups, {})) {
    call_module(rm::Release{self.handle, device.handle, group});
  }
  if (--device.contexts == 0) call_module(rm::Release{self.handle, self.handle, device.handle});
}

}  // namespace cugate::sim
