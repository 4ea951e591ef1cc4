"""A plug-in that is loaded with RTLD_DEEPBIND is limited, gated and spilled like any other code."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tools.rig.rig import Gate
from tools.rig.spill_checks import SETTINGS, await_records, complaints, evict

PROGRAMS = Path(__file__).parent / "programs"
RUNTIMES = ("static", "shared")
OUT_OF_MEMORY = 2


@pytest.fixture(scope="module")
def plugins(whole_rig):
    flags = ("-arch=native", "-shared", "-Xcompiler", "-fPIC", "-cudart")
    builds = {kind: whole_rig.compile(PROGRAMS / "plugin.cu", f"plugin-{kind}.so", *flags, kind) for kind in RUNTIMES}
    for compiler, _ in builds.values():
        compiler.finish(90)
    return {kind: library for kind, (_, library) in builds.items()}


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_deepbind(rig, plugins, runtime, order):
    name = f"plugin-{runtime}-{order}"
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    path = filter(None, [os.environ.get("LD_LIBRARY_PATH"), f"{toolkit}/lib64", f"{toolkit}/lib"])
    child = rig.start(
        name,
        [sys.executable, str(PROGRAMS / "plugin_host.py"), str(plugins[runtime]), order],
        Gate(name, settings=SETTINGS | {"defaults.memory_limit": '"2GiB"'}),
        {"LD_LIBRARY_PATH": ":".join(path)},
    )
    assert child.ask("try_to_take", size=3 << 30)["error"] == OUT_OF_MEMORY
    assert child.ask("make_block")["error"] == 0
    assert child.ask("count") == {"error": 0, "value": 1}
    evict(rig, name, child)
    assert sum(record["bytes"] for record in await_records(rig, child, "spill", 1)) >= 64 << 20, complaints(rig, child)
    assert child.ask("count") == {"error": 0, "value": 2}
    child.finish(20)
    assert [record["launches"] for record in rig.records(child, "detach")] == [2]
