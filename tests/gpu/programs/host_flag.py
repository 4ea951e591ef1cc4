"""A kernel that runs until the host sets a flag, as a posted receive does."""

import ctypes
from ctypes import c_size_t, c_uint32, c_void_p

_DEVICE_MAP = 2
_AWAIT = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry await_flag(.param .u64 address) {
  .reg .u64 flag;
  .reg .u32 value;
  .reg .pred p;
  ld.param.u64 flag, [address];
again:
  ld.volatile.u32 value, [flag];
  setp.eq.u32 p, value, 0;
  @p bra again;
  ret;
}
"""


class HostFlag:
    def __init__(self, driver):
        self._driver = driver
        self._kernel = driver.handle("cuModuleGetFunction", driver.handle("cuModuleLoadData", _AWAIT), b"await_flag")
        self._address = driver.handle("cuMemHostAlloc", c_size_t(4), _DEVICE_MAP)
        self.word = c_uint32.from_address(self._address.value)

    def launch_waiting_kernel(self, stream):
        self.word.value = 0
        parameters = (c_void_p * 1)(ctypes.addressof(self._address))
        self._driver.call("cuLaunchKernel", self._kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)

    def set(self):
        self.word.value = 1
