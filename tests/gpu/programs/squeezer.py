"""A neighbour that makes the others evict: first by passing the threshold, then by allocations that do not fit."""

import contextlib
import time
from ctypes import byref, c_size_t

from tools.rig.workers.driver import Driver, OutOfMemory
from tools.rig.workers.protocol import obey

_MIB = 1 << 20


class Squeezer:
    def __init__(self):
        self._driver = Driver()
        self._driver.call("cuCtxSetCurrent", self._driver.handle("cuDevicePrimaryCtxRetain", 0))

    def squeeze(self):
        free, total = self._memory()
        blocks = [self._allocate(max(free - int(0.15 * total), _MIB))]
        time.sleep(1.5)  # the threshold empties the caches only of those that have been idle for a second
        deadline = time.monotonic() + 2
        with contextlib.suppress(OutOfMemory):
            while time.monotonic() < deadline:
                blocks.append(self._allocate(max(self._memory()[0] // 2, 256 * _MIB)))
        for block in blocks:
            self._driver.call("cuMemFree_v2", block)
        return {}

    def _allocate(self, size):
        return self._driver.handle("cuMemAlloc_v2", c_size_t(size))

    def _memory(self):
        free, total = c_size_t(), c_size_t()
        self._driver.call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value, total.value


if __name__ == "__main__":
    obey(Squeezer())
