"""The driver API inside a puppet. Importing it loads nothing. Handles and pointers are plain integers.

`cu.cuName(...)` calls the symbol of exactly that name and returns its CUresult; so does `cu.nvmlName(...)`.
Everything else raises `Error` on failure.
"""

import ctypes
import mmap
import os
from ctypes import byref, c_int, c_uint, c_uint64

NOT_READY = 600
LEGACY, PER_THREAD = 1, 2  # Stream handles.
NON_BLOCKING = 1
GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2  # Capture modes.
PROGRAMMATIC, PRIORITY = 6, 8  # Launch attributes.
DEVICE, HOST, HOST_NUMA = 1, 2, 3  # Memory locations.

_libraries, _modules, _functions, _words = {}, {}, {}, {}
_mapping = None


class Error(Exception):
    def __init__(self, name, code):
        super().__init__(f"{name} returned {code}")
        self.code = code


def library(name="libcuda.so.1"):
    if name not in _libraries:
        _libraries[name] = ctypes.CDLL(name, use_errno=True)
    return _libraries[name]


def wrap(function):
    """Makes a C function, or its address, take 64-bit integers and strings."""
    if isinstance(function, int):
        function = ctypes.CFUNCTYPE(c_int, use_errno=True)(function)
    return lambda *args: function(
        *(c_uint64(a) if isinstance(a, int) else a.encode() if isinstance(a, str) else a for a in args)
    )


def __getattr__(name):
    if not name.startswith(("cu", "nvml")):
        raise AttributeError(name)
    return wrap(getattr(library() if name.startswith("cu") else library("libnvidia-ml.so.1"), name))


def call(name, *args):
    if code := __getattr__(name)(*args):
        raise Error(name, code)


def get(name, *args, kind=c_uint64, at=0):
    """Calls with one more argument at position `at`, and returns what was written there."""
    out = kind()
    call(name, *args[:at], byref(out), *args[at:])
    return getattr(out, "value", out)


def result(function, *args, **options):
    """The CUresult of one of the functions here."""
    try:
        function(*args, **options)
    except Error as error:
        return error.code
    return 0


def pack(layout, *values):
    """A C struct, from a layout of the `struct` module."""
    import struct

    return ctypes.create_string_buffer(struct.pack(layout, *values))


def handles(*values):
    return (c_uint64 * len(values))(*values)


def proc_address(name, version=12000, flags=0):
    return get("cuGetProcAddress_v2", name, version, flags, None, at=1)


# Contexts, streams and events


def context(device=0, primary=True):
    """Makes a context current on this thread, with the kernels and the shared words ready in it."""
    call("cuInit", 0)
    handle = get("cuDevicePrimaryCtxRetain", device) if primary else get("cuCtxCreate_v2", 0, device)
    call("cuCtxSetCurrent", handle)
    for name in ("spin", "await", "signal", "add", "nothing"):
        function(name)
    word(0)
    return handle


def stream(priority=None, flags=NON_BLOCKING):
    return get("cuStreamCreate", flags) if priority is None else get("cuStreamCreateWithPriority", flags, priority)


def priority(stream):
    return get("cuStreamGetPriority", stream, kind=c_int, at=1)


def event(timing=False):
    return get("cuEventCreate", 0 if timing else 2)


def record(stream=0, timing=False):
    call("cuEventRecord", made := event(timing), stream)
    return made


def export_event(event):
    """The 64 bytes by which another process opens an event that was created with the flags 6."""
    return bytes(get("cuIpcGetEventHandle", event, kind=ctypes.c_ubyte * 64))


def open_event(handle):
    class Handle(ctypes.Structure):
        _fields_ = [("words", c_uint64 * 8)]

    return get("cuIpcOpenEventHandle", Handle.from_buffer_copy(handle))


def sync(stream=None):
    """Waits for a stream, or for the whole context."""
    call("cuCtxSynchronize") if stream is None else call("cuStreamSynchronize", stream)


# Kernels


def _context_id():
    return get("cuCtxGetId", 0, at=1)  # Unlike its handle, this changes when a context is reset.


def function(name):
    """A loaded kernel of the current context. A real GPU has only those of kernels.ptx."""
    key = _context_id()
    if key not in _modules:
        with open(os.path.join(os.path.dirname(__file__), "kernels.ptx")) as file:
            _modules[key] = get("cuModuleLoadData", file.read())
    if (key, name) not in _functions:
        _functions[key, name] = get("cuModuleGetFunction", _modules[key], name)
        call("cuFuncLoad", _functions[key, name])
    return _functions[key, name]


def parameters(*args):
    """The kernelParams of a launch. A 32-bit parameter reads the low half of its integer."""
    values = handles(*args)
    pointers = handles(*(ctypes.addressof(values) + 8 * i for i in range(len(args))))
    pointers.kept = values
    return pointers


def launch(kernel, *args, stream=0, via="cuLaunchKernel", attributes=None, times=1):
    """Launches a kernel, by name or handle, through any cuLaunchKernel or cuLaunchCooperativeKernel symbol."""
    kernel = function(kernel) if isinstance(kernel, str) else kernel
    if attributes and "Ex" not in via:
        via = via.replace("cuLaunchKernel", "cuLaunchKernelEx")
    if "Ex" in via:
        pairs = list((attributes or {}).items())
        listed = pack("I4xi60x" * len(pairs), *(number for pair in pairs for number in pair))
        config = pack("7IPPI4x", 1, 1, 1, 1, 1, 1, 0, stream, ctypes.addressof(listed), len(pairs))
        arguments = (config, kernel, parameters(*args), None)
    else:
        arguments = (kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters(*args), None)
    for _ in range(times):
        call(via, *arguments)


def spin(microseconds, stream=0, name="spin", **options):
    launch(name, int(microseconds * 1000), stream=stream, **options)


def word(index):
    """The device pointer of a word that `world.word()` made."""
    global _mapping
    if _mapping is None:
        with open(os.environ["PUPPET_WORDS"], "r+b") as file:
            _mapping = ctypes.c_char.from_buffer(mmap.mmap(file.fileno(), 0))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_mapping))  # Kernels may still use it while Python exits.
    key, address = _context_id(), ctypes.addressof(_mapping)
    if key not in _words:
        code = __getattr__("cuMemHostRegister_v2")(address, mmap.PAGESIZE, 3)
        if code not in (0, 712):  # Another context may have registered it for all.
            raise Error("cuMemHostRegister_v2", code)
        _words[key] = get("cuMemHostGetDevicePointer_v2", address, 0)
    return _words[key] + 4 * index


def await_(index, stream=0, name="await", **options):
    """A kernel that holds the GPU until the word is not 0."""
    launch(name, word(index), stream=stream, **options)


def signal(index, stream=0, name="signal", **options):
    """A kernel that sets the word to 1."""
    launch(name, word(index), stream=stream, **options)


def add(pointer, count, value, stream=0, **options):
    launch("add", pointer, count, value, stream=stream, **options)


def probe(microseconds, stream=0):
    """Runs the simulated driver's probe to its end: its gaps, their sum, the longest, and the longest run between."""
    words = get("cuMemAllocHost_v2", 32)
    launch("probe", words, int(microseconds * 1000), stream=stream)
    sync(stream)
    return tuple((c_uint64 * 4).from_address(words))


def wait_value(index, stream=0, value=1):
    """Stops the stream, off the GPU, until the word has reached the value."""
    call("cuStreamWaitValue32_v2", stream, word(index), value, 0)


# Memory


def alloc(size):
    return get("cuMemAlloc_v2", size)


def free(pointer):
    call("cuMemFree_v2", pointer)


def mem_info():
    """Free and total bytes."""
    total = c_uint64()
    return get("cuMemGetInfo_v2", byref(total)), total.value


def write(pointer, data):
    call("cuMemcpyHtoD_v2", pointer, data, len(data))


def read(pointer, size):
    call("cuMemcpyDtoH_v2", data := ctypes.create_string_buffer(size), pointer, size)
    return data.raw


def read_words(pointer, count):
    return list((c_uint * count).from_buffer_copy(read(pointer, 4 * count)))


def mem_create(size, location=DEVICE, index=0, shareable=False):
    return get("cuMemCreate", size, pack("4iP8x", 1, shareable, location, index, 0), 0)


def mem_map(handle, size, pointer=None, device=0):
    """Maps a handle for reading and writing, at new addresses unless some are given."""
    pointer = pointer or get("cuMemAddressReserve", size, 0, 0, 0)
    call("cuMemMap", pointer, size, 0, handle, 0)
    call("cuMemSetAccess", pointer, size, pack("3i", DEVICE, device, 3), 1)
    return pointer


def nvml_device(index=0):
    call("nvmlInit_v2")
    return get("nvmlDeviceGetHandleByIndex_v2", index, at=1)


def nvml_memory(index=0):
    """Total, free and used bytes."""
    return tuple(get("nvmlDeviceGetMemoryInfo", nvml_device(index), kind=c_uint64 * 3, at=1))


# Graphs


class capture:
    """`with cu.capture(stream) as captured: ...` leaves the graph in `captured.graph`."""

    def __init__(self, stream, mode=GLOBAL):
        self.stream, self.mode, self.graph = stream, mode, None

    def __enter__(self):
        call("cuStreamBeginCapture_v2", self.stream, self.mode)
        return self

    def __exit__(self, *_):
        self.graph = get("cuStreamEndCapture", self.stream, at=1)


def instantiate(graph, flags=0):
    return get("cuGraphInstantiateWithFlags", graph, flags)


def launch_graph(executable, stream=0):
    call("cuGraphLaunch", executable, stream)


def nodes(graph):
    count = c_uint64(get("cuGraphGetNodes", graph, None, at=2))
    call("cuGraphGetNodes", graph, found := (c_uint64 * count.value)() if count.value else None, byref(count))
    return list(found or ())


def node_type(node):
    return get("cuGraphNodeGetType", node, kind=c_int, at=1)


def edges(graph):
    """Each edge as (from, to, whether it is programmatic)."""
    count = c_uint64(get("cuGraphGetEdges_v2", graph, None, None, None, at=4))
    columns = [(c_uint64 * count.value)() for _ in range(3)]
    if count.value:
        call("cuGraphGetEdges_v2", graph, *columns, byref(count))
    return [(start, end, data >> 16 == 1) for start, end, data in zip(*columns, strict=True)]


# Controls of the simulated driver


def fail(rules=""):
    call("cuSimFail", rules)


def stall(rules=""):
    call("cuSimStall", rules)


def calls(name=None):
    return __getattr__("cuSimCalls")(name)
