"""Unmodified programs give the same results under cugate, and cugate sees every launch that CUPTI sees.

Every program runs three times, and all runs start together, since starting is most of their time:
`plain` without cugate, `alone` on a board of its own with CUPTI counting, and `crowded` on one board with the other
programs and a high-priority neighbour that keeps taking the GPU.
"""

import json
import shutil
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from tools.rig.child import Failure
from tools.rig.rig import Gate, worker

PROGRAMS = Path(__file__).parent / "programs"
TOOLKIT = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
COMPILED = {
    "nvcc_static": ("launches.cu", "-cudart=static"),
    "nvcc_shared": ("launches.cu", "-cudart=shared", f"-Xlinker=-rpath={TOOLKIT}/lib64"),
    "nvcc_per_thread": ("launches.cu", "-default-stream=per-thread"),
    "nvcc_graphs": ("graphs.cu",),
}
SCRIPTED = ["torch_eager", "torch_graphs", "torch_loader", "triton_kernel", "cupy_arrays", "jax_jit", "torch_compile"]
CASES = [*COMPILED, *SCRIPTED]
TIME_LIMIT = 150


def cupti_flags():
    """The frameworks' own CUPTI where they bring one, since a process can hold only one."""
    wheels = Path(sysconfig.get_path("purelib")) / "nvidia"
    for home in [*sorted(wheels.glob("cu*")), TOOLKIT, TOOLKIT / "extras/CUPTI"]:
        for library in sorted(home.glob("lib*/libcupti.so.*")):
            if (home / "include/cupti.h").exists():
                paths = [f"-I{home}/include", f"-L{library.parent}", f"-Xlinker=-rpath={library.parent}"]
                return [*paths, f"-Xlinker=-l:{library.name}"]
    return ["-lcupti"]


class Runs:
    def __init__(self, rig, cases):
        self.rig = rig
        self.children = {}
        self.outcomes = {}
        self.deadline = time.monotonic() + TIME_LIMIT
        counter = ["-shared", "-Xcompiler=-fPIC", "-cudart=none", *cupti_flags()]
        self.counter_build, self.counter = rig.compile(PROGRAMS / "count_kernels.cpp", "count_kernels.so", *counter)
        builds = {
            case: rig.compile(PROGRAMS / source, case, "-arch=native", *flags)
            for case, (source, *flags) in COMPILED.items()
            if case in cases
        }
        self.neighbour = rig.start("neighbour", worker("spinner"), Gate("crowded", "high"))
        self.neighbour.ask("pester", us=300)
        self.counter_build.wait(60)
        for case in sorted(cases - set(builds)):
            self.start(case, [sys.executable, str(PROGRAMS / "frameworks.py"), case])
        for case, (compiler, program) in builds.items():
            try:
                compiler.finish(90)
                self.start(case, [str(program)])
            except Failure as failure:
                self.outcomes |= {(case, mode): failure for mode in ("plain", "alone", "crowded")}

    def start(self, case, command):
        counting = {"CUDA_INJECTION64_PATH": str(self.counter), "KERNEL_COUNT_FILE": str(self.count_file(case))}
        for mode, gate, env in [
            ("plain", None, {}),
            ("alone", Gate(case, preload=True), counting),
            ("crowded", Gate("crowded"), {}),
        ]:
            self.children[case, mode] = self.rig.start(f"{case}-{mode}", command, gate, env)

    def count_file(self, case):
        return self.rig.scratch / f"{case}.count"

    def cupti(self, case):
        self.counter_build.finish()
        child, file = self.children[case, "alone"], self.count_file(case)
        for count in map(json.loads, file.read_text().splitlines() if file.exists() else []):
            if count["pid"] == child.pid:
                return count
        raise child.failure("left no count from CUPTI")

    def output(self, case, mode):
        if (case, mode) not in self.outcomes:
            try:
                self.outcomes[case, mode] = self.children[case, mode].finish(self.deadline - time.monotonic())
            except Failure as failure:
                self.outcomes[case, mode] = failure
        if isinstance(outcome := self.outcomes[case, mode], Failure):
            raise outcome
        assert outcome, "the program printed no result"
        return outcome

    def detach(self, case, mode):
        records = self.rig.records(self.children[case, mode], "detach")
        if not records:
            raise self.children[case, mode].failure("logged no `detach` record")
        return records[-1]


@pytest.fixture(scope="module")
def runs(whole_rig, request):
    chosen = {item.callspec.params["case"] for item in request.session.items if item.module is request.module}
    try:
        yield Runs(whole_rig, chosen)
    finally:
        whole_rig.stop()


@pytest.mark.parametrize("case", CASES)
def test_alone(runs, case, figure):
    assert runs.output(case, "alone") == runs.output(case, "plain")
    cupti, detach = runs.cupti(case), runs.detach(case, "alone")
    kernels = detach["launches"] - detach["graph_launches"]
    figure(f"{kernels} launches, CUPTI {cupti['outside_graphs']}; {detach['graph_launches']} graph launches")
    assert cupti["dropped"] == 0
    assert kernels == cupti["outside_graphs"]
    assert (detach["graph_launches"] > 0) == (cupti["in_graphs"] > 0)
    assert detach["launches"] > 0
    assert detach["pause_points"] == 0


@pytest.mark.parametrize("case", CASES)
def test_crowded(runs, case, figure):
    assert runs.output(case, "crowded") == runs.output(case, "plain")
    if runs.neighbour.wait(0):
        raise runs.neighbour.failure("was not there to take the GPU")
    detach = runs.detach(case, "crowded")
    paused = sum(sample["paused_us"] for sample in runs.rig.records(runs.children[case, "crowded"], "sample"))
    in_streams, in_graphs = detach["pause_points"], detach["graph_pause_points"]
    figure(f"pause points: {in_streams} in streams, {in_graphs} in graphs; paused {paused / 1000:.0f} ms")
    assert (in_graphs if case.endswith("graphs") else in_streams + in_graphs) > 0
    assert paused > 0
    assert runs.rig.refusals(runs.children[case, "crowded"]) == []
