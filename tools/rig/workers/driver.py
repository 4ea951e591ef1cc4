"""Just enough of the CUDA driver API, through ctypes. It starts in milliseconds where a framework takes seconds."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_int, c_uint64, c_void_p

from tools.rig.child import Json

_MULTIPROCESSORS, _THREADS_EACH, _MPS_ENABLED = 16, 39, 133
_FILL_BLOCK = 512
_OUT_OF_MEMORY = 2

# Counts only the time that it is resident, so that a kernel which loses the GPU midway still does all its work.
# Given an address, it leaves the GPU's clock at its start and at its end there.
SPIN = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry NAME(.param .u64 nanoseconds, .param .u64 address) {
  .reg .u64 wanted, stamps, first, last, now, gap, spent;
  .reg .pred p;
  ld.param.u64 wanted, [nanoseconds];
  ld.param.u64 stamps, [address];
  mov.u64 first, %globaltimer;
  mov.u64 last, first;
  mov.u64 spent, 0;
again:
  mov.u64 now, %globaltimer;
  sub.u64 gap, now, last;
  mov.u64 last, now;
  setp.lt.u64 p, gap, 50000;
  @p add.u64 spent, spent, gap;
  setp.lt.u64 p, spent, wanted;
  @p bra again;
  setp.ne.u64 p, stamps, 0;
  @p st.global.u64 [stamps], first;
  @p st.global.u64 [stamps+8], last;
  ret;
}
"""
# The same in the first warp of each block, while the block's other threads wait and keep their places.
FILL = SPIN.replace(
    "  ld.param.u64 wanted,",
    "  .reg .u32 thread;\n  mov.u32 thread, %tid.x;\n  setp.ge.u32 p, thread, 32;\n  @p bra done;\n  ld.param.u64 wanted,",
).replace("  ret;", "done:\n  barrier.sync 0;\n  ret;")


class OutOfMemory(RuntimeError):
    pass


class Driver:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self._kernels: dict[tuple[int, bool], c_void_p] = {}
        self.call("cuInit", 0)

    def call(self, name: str, *arguments: object) -> None:
        if result := self._library[name](*arguments):
            raise (OutOfMemory if result == _OUT_OF_MEMORY else RuntimeError)(f"{name} failed with CUDA error {result}")

    def function(self, name: str) -> Callable[..., int]:
        """For a timed loop, which should not look the name up each time."""
        return self._library[name]

    def handle(self, name: str, *arguments: object) -> c_void_p:
        """For the calls that give their result through their first parameter."""
        result = c_void_p()
        self.call(name, byref(result), *arguments)
        return result

    def describe(self) -> Json:
        name, version, mps = ctypes.create_string_buffer(256), c_int(), c_int()
        self.call("cuDeviceGetName", name, len(name), 0)
        self.call("cuDriverGetVersion", byref(version))
        # A driver that does not know the attribute leaves the 0.
        self._library.cuDeviceGetAttribute(byref(mps), _MPS_ENABLED, 0)
        cuda = f"{version.value // 1000}.{version.value % 1000 // 10}"
        return {"gpu": name.value.decode(), "cuda": cuda, "mps": bool(mps.value)}

    def kernel(self, us: int, fill: bool = False) -> c_void_p:
        """One kernel for each length, as in a real program: cugate learns how long each kernel takes."""
        if (us, fill) not in self._kernels:
            name = f"spin_{us}"
            module = self.handle("cuModuleLoadData", (FILL if fill else SPIN).replace("NAME", name).encode())
            self._kernels[us, fill] = self.handle("cuModuleGetFunction", module, name.encode())
        return self._kernels[us, fill]

    def spin(self, stream: c_void_p, us: int, stamps: int = 0, fill: bool = False) -> None:
        """With `fill` it takes every thread of the GPU, so that under MPS too nothing runs beside it."""
        values = (c_uint64 * 2)(us * 1000, stamps)
        parameters = (c_void_p * 2)(ctypes.addressof(values), ctypes.addressof(values) + 8)
        grid, block = (self._blocks_that_fit, _FILL_BLOCK) if fill else (1, 1)
        self.call("cuLaunchKernel", self.kernel(us, fill), grid, 1, 1, block, 1, 1, 0, stream, parameters, None)

    @functools.cached_property
    def _blocks_that_fit(self) -> int:
        multiprocessors, threads = c_int(), c_int()
        self.call("cuDeviceGetAttribute", byref(multiprocessors), _MULTIPROCESSORS, 0)
        self.call("cuDeviceGetAttribute", byref(threads), _THREADS_EACH, 0)
        return multiprocessors.value * (threads.value // _FILL_BLOCK)
