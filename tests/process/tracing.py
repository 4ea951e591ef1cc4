"""The simulated CUPTI, and the code with which a puppet feeds it kernels."""

from harness import SIM

CUPTI = next((SIM / "cupti").glob("libcupti.so.*"), None)
FEED = f"""
cupti = ctypes.CDLL({str(CUPTI)!r})
def ran(name, ns=1000, times=1, grid=(1, 1, 1), block=(32, 1, 1), registers=16, static=0, dynamic=0, device=0):
    shape = (ctypes.c_int32 * 10)(*grid, *block, registers, static, dynamic, device)
    cupti.cuptiSimKernel(name.encode(), shape, ctypes.c_uint64(ns), times)
def subscribe():
    return cupti.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), None, None)
"""
