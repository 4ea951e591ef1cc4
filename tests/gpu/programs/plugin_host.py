"""Loads plugin.cu with RTLD_DEEPBIND, before or after the driver, and calls it as each line of input asks."""

import ctypes
import json
import os
import sys

if sys.argv[2] == "after":
    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
plugin = ctypes.CDLL(sys.argv[1], os.RTLD_DEEPBIND)
for line in sys.stdin:
    request, value = json.loads(line), ctypes.c_uint()
    arguments = [ctypes.c_size_t(request["size"])] if "size" in request else [ctypes.byref(value)]
    print(json.dumps({"error": getattr(plugin, request["do"])(*arguments), "value": value.value}), flush=True)
