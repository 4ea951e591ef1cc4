"""The GPU time that cugate says each of three unlike jobs received, against the time that their kernels really took.

The truth is the steps that a job made, times the kernel time of one step as PyTorch's profiler sees it alone.
"""

import json
import time
from collections.abc import Sequence

from tools.bench.report import Report, Table, Target
from tools.bench.session import Session
from tools.rig.child import Child, Json, ask_all
from tools.rig.rig import Gate

ORDER = 44
CASES = ["gpu-time"]
_BOARD = "gpu-time"
_JOBS = {"eager": "eager trainer", "long": "74 ms kernels", "launch-bound": "launch-bound job"}


def _received(session: Session, jobs: Sequence[Child]) -> list[int]:
    time.sleep(0.2)  # until the last kernels are accounted for
    gpus = json.loads(session.rig.cugate(_BOARD, "status", "--json"))["gpus"]
    figures = {process["pid"]: process.get("gpu_us") for gpu in gpus for process in gpu["processes"]}
    for job in jobs:
        if figures.get(job.pid) is None:
            raise job.failure("has no `gpu_us` in `cugate status --json`")
    return [figures[job.pid] for job in jobs]


def measure(session: Session, result: Json) -> None:
    if "gpu-time" not in session.options.cases or "cugate" not in session.options.systems:
        return
    jobs = [session.standby(name, "trainers", ["torchvision"], Gate(_BOARD)) for name in _JOBS]
    session.await_standbys()
    named = list(zip(jobs, _JOBS, strict=True))
    session.load({job: [name] for job, name in named})
    before = _received(session, jobs)
    for job, name in named:
        job.send("train", name=name)
    for job in jobs:
        job.read()
    time.sleep(2 if session.options.quick else 4)
    steps = [len(answer["boundaries"]) for answer in ask_all(jobs, "stop")]
    after = _received(session, jobs)
    # The profiler is slow to start, so all start it together. Only the second profile, taken alone, counts.
    for job, name in named:
        job.send("kernel_lengths", name=name)
    for job in jobs:
        job.read()
    for (job, name), count, first, last in zip(named, steps, before, after, strict=True):
        step_us = sum(us for _, us in job.ask("kernel_lengths", name=name)["kernels"])
        if not step_us:
            raise job.failure("showed the profiler no kernel")
        result[name] = {"steps": count, "step_us": step_us, "gpu_us": last - first}
        session.progress(f"gpu-time {name}: {last - first} us reported, {count * step_us:.0f} us true")


def report(result: Json) -> Report:
    note = "Three equals run together. The true time is the steps made, times the kernel time of a step alone."
    made = Report([Table("GPU time received", note, ["job", "steps", "true ms", "reported ms", "off by"])])
    for name, label in _JOBS.items():
        error = None
        if job := result.get(name):
            true = job["steps"] * job["step_us"]
            error = job["gpu_us"] / true - 1
            times = [f"{us / 1000:.1f}" for us in (true, job["gpu_us"])]
            made.tables[0].rows.append([label, str(job["steps"]), *times, f"{error:+.1%}"])
        made.targets.append(Target(f"GPU time received, {label}: off by", error, "{:+.1%}", low=-0.15, high=0.15))
    return made
