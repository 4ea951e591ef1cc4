"""A driver-API worker whose kernels take exactly as long as it is told."""

import ctypes
import time
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from tools.rig.child import Json
from tools.rig.workers.driver import Driver
from tools.rig.workers.protocol import interrupted, obey, repeat, say

_NON_BLOCKING = 1
_MOST_STAMPED = 1 << 14
_Evictor = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)


class Spinner:
    def __init__(self) -> None:
        self._driver = Driver()
        self._driver.call("cuCtxSetCurrent", self._driver.handle("cuDevicePrimaryCtxRetain", 0))
        self._stream = self._driver.handle("cuStreamCreate", _NON_BLOCKING)
        self._stamps = self._driver.handle("cuMemAlloc_v2", c_size_t(16 * _MOST_STAMPED))
        self._evictor = _Evictor(lambda _pressure, _user: self._evictions.append(time.monotonic()))
        self._evictions: list[float] = []

    def describe(self) -> Json:
        return self._driver.describe()

    def burst(self, count: int, us: int, graph: bool = False, announce: bool = False) -> Json:
        """Runs kernels back to back. Gives each one's start and end on the GPU's clock, in nanoseconds."""
        assert count <= _MOST_STAMPED and self._stamps.value
        self._driver.kernel(us)
        if graph:
            self._driver.call("cuStreamBeginCapture_v2", self._stream, 0)
        for index in range(count):
            self._driver.spin(self._stream, us, self._stamps.value + 16 * index)
        if graph:
            self._launch_captured()
        if announce:
            say(running=True)
        self._synchronize()
        done = time.monotonic()
        stamps = (c_uint64 * (2 * count))()
        self._driver.call("cuMemcpyDtoH_v2", stamps, self._stamps, c_size_t(16 * count))
        return {"done": done, "kernels": list(zip(stamps[::2], stamps[1::2], strict=True))}

    def prepare(self, kernels_us: list[int], fill: bool = False) -> Json:
        """Compiles the kernels of a later `train`."""
        for us in kernels_us:
            self._driver.kernel(us, fill)
        return {}

    def train(self, kernels_us: list[int], fill: bool = False, announce_first: bool = False) -> Json:
        def step() -> None:
            for us in kernels_us:
                self._driver.spin(self._stream, us, fill=fill)
            self._synchronize()

        return repeat(step, announce_first)

    def serve(self, us: int, rest: float) -> Json:
        """One kernel that fills the GPU, then a rest of that many seconds, until `stop`."""

        def step() -> None:
            self._driver.spin(self._stream, us, fill=True)
            self._synchronize()
            interrupted(rest)

        return repeat(step)

    def fresh_graph(self, nodes: int) -> Json:
        """Captures a chain of short kernels, and times the calls that instantiate it and launch it five times."""
        self._driver.kernel(5)
        self._driver.call("cuStreamBeginCapture_v2", self._stream, 0)
        for _ in range(nodes):
            self._driver.spin(self._stream, 5)
        graph = c_void_p()
        self._driver.call("cuStreamEndCapture", self._stream, byref(graph))
        start = time.monotonic()
        executable = self._driver.handle("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        times = [time.monotonic() - start]
        for _ in range(5):
            start = time.monotonic()
            self._driver.call("cuGraphLaunch", executable, self._stream)
            times.append(time.monotonic() - start)
            self._synchronize()
        self._driver.call("cuGraphExecDestroy", executable)
        self._driver.call("cuGraphDestroy", graph)
        return {"instantiate_ms": times[0] * 1000, "first_ms": times[1] * 1000, "later_ms": max(times[2:]) * 1000}

    def pester(self, us: int) -> Json:
        """Takes the GPU again and again, and leaves it for twice as long as it had it, however crowded it is."""

        def step() -> None:
            start = time.monotonic()
            self._driver.spin(self._stream, us)
            self._synchronize()
            interrupted(max(0.002, 2 * (time.monotonic() - start)))

        return {"bursts": len(repeat(step)["boundaries"])}

    def new_stream(self, priority: int) -> Json:
        stream = self._driver.handle("cuStreamCreateWithPriority", _NON_BLOCKING, priority)
        reported, flags, least, greatest = c_int(), c_int(), c_int(), c_int()
        self._driver.call("cuStreamGetPriority", stream, byref(reported))
        self._driver.call("cuStreamGetFlags", stream, byref(flags))
        self._driver.call("cuCtxGetStreamPriorityRange", byref(least), byref(greatest))
        return {"priority": reported.value, "flags": flags.value, "greatest": greatest.value}

    def fill(self, share: float) -> Json:
        """Allocates until that share of the GPU's memory is in use."""
        free, total = c_size_t(), c_size_t()
        self._driver.call("cuMemGetInfo_v2", byref(free), byref(total))
        missing = free.value - int(total.value * (1 - share))
        if missing <= 0:
            raise RuntimeError(f"more than {share:.0%} of the GPU's memory is in use already")
        start = time.monotonic()
        self._driver.handle("cuMemAlloc_v2", c_size_t(missing))
        return {"start": start, "done": time.monotonic()}

    def add_evictor(self) -> Json:
        return {"id": ctypes.CDLL(None).cugate_add_evictor(self._evictor, None)}

    def evictions(self, wait: float) -> Json:
        deadline = time.monotonic() + wait
        while not self._evictions and time.monotonic() < deadline:
            time.sleep(0.01)
        return {"times": self._evictions}

    def _launch_captured(self) -> None:
        graph = c_void_p()
        self._driver.call("cuStreamEndCapture", self._stream, byref(graph))
        executable = self._driver.handle("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        self._driver.call("cuGraphLaunch", executable, self._stream)

    def _synchronize(self) -> None:
        self._driver.call("cuStreamSynchronize", self._stream)


if __name__ == "__main__":
    obey(Spinner())
