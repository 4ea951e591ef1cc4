"""Stands in for PyTorch, so that the benchmark's own workers run on the simulated driver.

Every call does nothing, but for a stream's synchronisation, which runs one kernel of 1 ms.
"""

import functools
import sys

from tools.rig.workers.driver import Driver


class Anything:
    def __getattr__(self, name):
        return self

    def __call__(self, *arguments, **keywords):
        return self

    __getitem__ = __add__ = __mul__ = __enter__ = __call__

    def __iter__(self):
        return iter(())

    def __exit__(self, *error):
        return False


@functools.cache
def driver():
    opened = Driver()
    opened.call("cuCtxSetCurrent", opened.handle("cuDevicePrimaryCtxRetain", 0))
    return opened


def run_kernel():
    driver().spin(None, 1000)
    driver().call("cuStreamSynchronize", None)


torch, stream = Anything(), Anything()
torch.__version__ = "stand-in"
torch.current_stream = lambda: stream
stream.synchronize = run_kernel
sys.modules["torch"] = sys.modules["torchvision"] = torch
