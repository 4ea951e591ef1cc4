"""`trace = true` on the real CUPTI: its figures, the advice drawn from them, and life beside other profilers."""

import json
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from tools.rig.child import Failure
from tools.rig.rig import Gate, worker

PROGRAMS = Path(__file__).parent / "programs"
TRACE = {"on": {"defaults.trace": "true"}, "off": {}}
PROFILED = [("off", "after"), ("on", "after"), ("on", "before")]


class Runs:
    def __init__(self, rig):
        self.rig = rig
        self.compiler, self.program = rig.compile(PROGRAMS / "traced.cu", "traced", "-arch=native")
        self.profiled = {
            (trace, order): rig.start(
                f"profiled-{trace}-{order}",
                [sys.executable, str(PROGRAMS / "profiled.py"), order],
                Gate(f"profiled-{trace}-{order}", settings=TRACE[trace]),
            )
            for trace, order in PROFILED
        }

    def records(self, pid, event):
        files = self.rig.scratch.glob(f"logs/*-{pid}.*.jsonl")
        records = (json.loads(line) for file in files for line in file.read_text().splitlines())
        return [record for record in records if record["event"] == event]

    def stderr(self, child):
        return next(self.rig.scratch.glob(f"*-{child.name}.stderr")).read_text(errors="replace")

    def under_ncu(self, name, trace=None):
        """What ncu measured, and the child. Only the program runs under cugate, and not ncu itself."""
        ncu = shutil.which("ncu") or pytest.skip("Nsight Compute is not installed")
        self.compiler.finish(60)
        output = self.rig.scratch / f"{name}.txt"
        command = ["env", "-u", "LD_PRELOAD", ncu, "--clock-control", "none", "--target-processes", "all"]
        command += ["--log-file", str(output), "-k", "hungry", "-c", "1", "--metrics", "gpu__time_duration.sum"]
        command += [str(self.rig.command), "run", "--"] if trace else []
        gate = Gate(name, settings=TRACE[trace]) if trace else None
        child = self.rig.start(name, [*command, str(self.program)], gate)
        try:
            pid = child.finish(25)[0]["pid"]
        except Failure as failure:
            raise Failure(f"{failure}\nncu said: {output.read_text() if output.exists() else 'nothing'}") from None
        return output.read_text(), pid, child


@pytest.fixture(scope="module")
def runs(whole_rig):
    try:
        yield Runs(whole_rig)
    finally:
        whole_rig.stop()


@pytest.fixture(scope="module")
def traced(runs):
    """The known kernels, run beside a neighbour of higher priority: the child, and what it says a trace must hold."""
    neighbour = runs.rig.start("server", worker("spinner"), Gate("traced", "high"))
    neighbour.ask("pester", us=300)
    runs.compiler.finish(60)
    settings = TRACE["on"] | {"defaults.memory_reserve": '"4GiB"'}
    child = runs.rig.start("traced", [str(runs.program)], Gate("traced", settings=settings))
    expected = child.finish(20)
    neighbour.finish()
    return child, expected


def allotted(registers):
    """CUPTI may give the registers that a thread is allotted, and the runtime gives those that it uses."""
    return max(-(-registers // 8) * 8, 16)


def test_kernels_are_as_the_runtime_describes_them(runs, traced, figure):
    child, expected = traced
    assert runs.stderr(child) == ""
    figure("CUPTI {cupti} from {library}".format_map(runs.records(child.pid, "trace")[0]))
    records = runs.records(child.pid, "kernel")
    assert {record["kernel"] for record in records} == {kernel["kernel"] for kernel in expected}
    keys = ["grid", "block", "registers", "shared", "resident"]
    for kernel in expected:
        kernel["registers"] = allotted(kernel["registers"])
        shapes = [shape for record in records if record["kernel"] == kernel["kernel"] for shape in record["shapes"]]
        assert sum(shape["count"] for shape in shapes) == kernel["count"], kernel
        shapes = [shape | {"registers": allotted(shape["registers"])} for shape in shapes]
        assert {tuple(shape[key] for key in keys) for shape in shapes} == {tuple(kernel[key] for key in keys)}, kernel


def test_times_are_on_the_clock_of_the_log(runs, traced):
    pid = traced[0].pid
    [attach], [detach] = runs.records(pid, "attach"), runs.records(pid, "detach")
    records = [record for record in runs.records(pid, "kernel") if record["kernel"] == "two_blocks(float*)"]
    assert sum(record["total_us"] for record in records) >= 40 * 4900
    assert all(attach["ts"] < record["longest_ts"] < detach["ts"] for record in records)


def test_a_failed_launch_is_logged(runs, traced):
    failures = runs.records(traced[0].pid, "failed_launch")
    assert {(f["kernel"], f["grid"], f["shared"]) for f in failures} == {("impossible(float*)", "3x1x1", 1 << 20)}
    assert sum(failure["count"] for failure in failures) == 2


@pytest.mark.parametrize(
    ("subject", "advice"),
    [
        ("two_blocks", "cannot fill the GPU"),
        ("ragged", "part of a warp"),
        ("impossible", "failed"),
        ("two_blocks", "tail latency"),
        ("4.0 GiB", "reserves"),
    ],
)
def test_advice(runs, traced, subject, advice):
    report = runs.rig.cugate("traced", "report", "--pid", str(traced[0].pid))
    # A kernel's name is on the line after its advice.
    assert any(advice in line and subject in line + after for line, after in pairwise(report.splitlines())), report


@pytest.mark.parametrize(("trace", "order"), PROFILED)
def test_torch_profiler(runs, trace, order, figure):
    child = runs.profiled[trace, order]
    [outcome] = child.finish(60)
    ours = sum(record["count"] for record in runs.records(child.pid, "kernel"))
    figure(f"torch.profiler saw {outcome['seen']} kernels, cugate {ours}")
    assert outcome["result"] == 21 * 1024
    assert max(outcome["seen"], ours) >= 20
    stderr = runs.stderr(child)
    if trace == "off":
        assert ours == 0
        assert "cugate:" not in stderr
    elif outcome["seen"] == 0:
        assert "CUPTI" in stderr, "torch.profiler was refused without a word"
    elif ours < 20:
        assert "kernels are not traced" in stderr, "cugate was refused without a word"


@pytest.mark.parametrize("trace", TRACE)
def test_nsight_compute(runs, trace, figure):
    try:
        output, pid, child = runs.under_ncu(f"ncu-{trace}", trace)
    except Failure:
        try:
            runs.under_ncu(f"ncu-plain-{trace}")
        except Failure:
            pytest.skip("Nsight Compute fails on this machine without cugate too")
        raise
    figure(f"stderr: {runs.stderr(child).strip()[:160]!r}")
    assert "gpu__time_duration.sum" in output
    assert runs.records(pid, "attach") == []
    assert "Nsight Compute has the driver to itself, so kernels are not traced" in runs.stderr(child)
