"""Inside a puppet: libcuda's ioctls for channel groups, watched and made through its own import of `ioctl`."""

import ctypes
import mmap
import struct
import subprocess
from ctypes import c_int, c_uint64, c_ulong, c_void_p

import cu

ALLOCATE, CONTROL, FREE = 0xC030462B, 0xC020462A, 0xC0104629
SET_SLICE, GET_SLICE = 0xA06C0103, 0xA06C0104
DEVICE, GROUP = 0x80, 0xA06C
COMPUTE, COPY = 1, 11

Ioctl = ctypes.CFUNCTYPE(c_int, c_int, c_ulong, c_void_p)


def _slot():
    cu.library()
    with open("/proc/self/maps") as maps:
        first = next(line for line in maps if line.rstrip().endswith("/libcuda.so.1"))
    imports = subprocess.check_output(["readelf", "--relocs", "--wide", first.split(maxsplit=5)[5].strip()], text=True)
    (row,) = [row for row in imports.splitlines() if " ioctl@" in row and "JUMP_SLOT" in row]
    return c_void_p.from_address(int(first.partition("-")[0], 16) + int(row.split()[0], 16))


class Watch:
    """Make one before any context. `calls` gets a tuple for each call that libcuda makes."""

    def __init__(self):
        slot = _slot()
        self.calls, self.groups = [], {}
        self._previous, self._hook = Ioctl(slot.value), Ioctl(self._see)
        page = ctypes.addressof(slot) & -mmap.PAGESIZE
        cu.wrap(ctypes.CDLL(None).mprotect)(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
        slot.value = ctypes.cast(self._hook, c_void_p).value
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _see(self, descriptor, request, argument):
        result = self._previous(descriptor, request, argument)
        self.descriptor, raw = descriptor, ctypes.string_at(argument, request >> 16 & 0x3FFF)
        if request == ALLOCATE:
            client, parent, handle, kind, parameters, status = struct.unpack_from("4IP16xI", raw)
            words = struct.unpack("4I", ctypes.string_at(parameters, 16)) if parameters else (0,) * 4
            if kind == GROUP:
                self.client, self.groups[words[3]] = client, handle
            self.calls.append(("allocate", kind, parent, handle, words[3 if kind == GROUP else 0], status))
        elif request == CONTROL:
            _, handle, command, _, parameters, _, status = struct.unpack("4IP2I", raw)
            self.calls.append(("control", handle, command, c_uint64.from_address(parameters).value, status))
        elif request == FREE:
            self.calls.append(("free", *struct.unpack("4I", raw)[2:]))
        return result

    def control(self, handle, command, value=0, client=None):
        """The status, and the parameter afterwards."""
        parameter = c_uint64(value)
        argument = cu.pack("4IP2I", client or self.client, handle, command, 0, ctypes.addressof(parameter), 8, 0)
        assert self._previous(self.descriptor, CONTROL, argument) == 0
        return struct.unpack_from("28xI", argument)[0], parameter.value

    def set(self, microseconds, engine=COMPUTE):
        """Sets the slice of the newest group of that engine, and returns the status."""
        return self.control(self.groups[engine], SET_SLICE, microseconds)[0]

    def get(self, engine=COMPUTE):
        return self.control(self.groups[engine], GET_SLICE)[1]
