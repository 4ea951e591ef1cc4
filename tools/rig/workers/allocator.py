"""A driver-API worker that allocates, and watches the GPU's memory. It has no context until it is asked for something."""

import ctypes
import functools
import statistics
import struct
import time
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

from tools.rig.child import Json
from tools.rig.workers.driver import Driver, OutOfMemory
from tools.rig.workers.protocol import interrupted, obey, say

_SMALL = c_size_t(512)
_BATCH = 200
_FLOAT = 0x20
_ON_FIRST_GPU = struct.pack("4i16x", 1, 0, 1, 0)  # CUmemAllocationProp


class Allocator:
    def __init__(self) -> None:
        self._live = 0

    @functools.cached_property
    def _driver(self) -> Driver:
        driver = Driver()
        driver.call("cuCtxSetCurrent", driver.handle("cuDevicePrimaryCtxRetain", 0))
        return driver

    def describe(self) -> Json:
        return self._driver.describe()

    def memory(self) -> Json:
        free, total = c_size_t(), c_size_t()
        self._driver.call("cuMemGetInfo_v2", byref(free), byref(total))
        return {"used": total.value - free.value, "total": total.value}

    def nvml(self) -> Json:
        """The first GPU's size, and the PID and memory of each process on it."""
        nvml, gpu = ctypes.CDLL("libnvidia-ml.so.1"), c_void_p()
        memory, users, count = (c_uint64 * 3)(), ctypes.create_string_buffer(24 * 64), c_uint(64)
        assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByIndex_v2(0, byref(gpu)) == 0
        assert nvml.nvmlDeviceGetMemoryInfo(gpu, memory) == 0
        listed = 0 if nvml.nvmlDeviceGetComputeRunningProcesses_v3(gpu, byref(count), users) else count.value
        return {"total": memory[0], "users": [struct.unpack_from("IQ", users, 24 * index) for index in range(listed)]}

    def take(self, kind: str, size: int) -> Json:
        start, got = time.monotonic(), True
        try:
            self._allocate(kind, size)
            self._driver.call("cuCtxSynchronize")
        except OutOfMemory:
            got = False
        return {"got": got, "seconds": time.monotonic() - start}

    def _allocate(self, kind: str, size: int) -> None:
        driver, row = self._driver, 1 << 16
        if kind == "plain":
            driver.handle("cuMemAlloc_v2", c_size_t(size))
        elif kind == "pitched":
            driver.handle("cuMemAllocPitch_v2", byref(c_size_t()), c_size_t(row), c_size_t(size // row), 4)
        elif kind == "array":
            driver.handle("cuArrayCreate_v2", struct.pack("NNii", row // 4, size // row, _FLOAT, 1))
        elif kind == "virtual":
            driver.handle("cuMemCreate", c_size_t(size), _ON_FIRST_GPU, c_uint64(0))
        elif kind == "pool":
            driver.handle("cuMemAllocAsync", c_size_t(size), None)
        else:
            self._allocate_in_graph(size)

    def _allocate_in_graph(self, size: int) -> None:
        driver, graph = self._driver, c_void_p()
        stream = driver.handle("cuStreamCreate", 1)
        driver.call("cuStreamBeginCapture_v2", stream, 0)
        try:
            block = driver.handle("cuMemAllocAsync", c_size_t(size), stream)
            driver.call("cuMemsetD8Async", block, 1, c_size_t(1 << 20), stream)
            driver.call("cuMemFreeAsync", block, stream)
        finally:
            driver.call("cuStreamEndCapture", stream, byref(graph))
        driver.call("cuGraphLaunch", driver.handle("cuGraphInstantiateWithFlags", graph, c_uint64(0)), stream)

    def watch(self) -> Json:
        """The most that was in use until `stop`."""
        peak = self.memory()["used"]
        say(running=True)
        while not interrupted(0.0005):
            peak = max(peak, self.memory()["used"])
        return {"peak": peak}

    def job(self, share: float, seconds: float) -> Json:
        block = self._driver.handle("cuMemAlloc_v2", c_size_t(int(self.memory()["total"] * share)))
        start = time.monotonic()
        self._driver.call("cuMemsetD8_v2", block, 1, c_size_t(1 << 20))
        time.sleep(seconds)
        self._driver.call("cuCtxSynchronize")
        return {"start": start, "end": time.monotonic()}

    def time_allocations(self, live: int) -> Json:
        """Microseconds for each small allocation in the median batch, beside that many live blocks."""
        allocate, free = self._driver.function("cuMemAlloc_v2"), self._driver.function("cuMemFree_v2")
        blocks = [c_uint64() for _ in range(_BATCH)]
        places = [byref(block) for block in blocks]
        while self._live < live:
            assert allocate(places[0], _SMALL) == 0
            self._live += 1
        times: list[float] = []
        until = time.monotonic() + 0.05
        while len(times) < 3 or time.monotonic() < until:
            start = time.perf_counter()
            results = [allocate(place, _SMALL) for place in places]
            times.append((time.perf_counter() - start) * 1e6 / _BATCH)
            assert not any(results + [free(block) for block in blocks])
        return {"us": statistics.median(times)}


if __name__ == "__main__":
    obey(Allocator())
