"""A full board, on the simulated driver: no GPU has room for 256 contexts. The figures are the host's costs alone."""

import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from tools.bench.report import Report, Table, Target, middle, ranged
from tools.bench.session import PROGRAMS, Session, in_turn
from tools.rig.child import Child, Failure, Json, ask_all
from tools.rig.rig import Gate

ORDER = 90
ON_REQUEST = True
FEW, FULL = 25, 256
_GATE = Gate("scale", settings={"gate.permits": "1", "gate.max_wait": '"1m"'}, preload=True)
_FIGURES = {
    "attach_s": ("from the first start until all have run a kernel", "{:.2f} s"),
    "idle_cores": ("share of a core for each idle process", "{:.3%}"),
    "pair_us": ("hand-over while two want the GPU", "{:.0f} us"),
    "all_us": ("hand-over while all want it", "{:.0f} us"),
}


def _cpu_seconds(crowd: Sequence[Child]) -> float:
    """Of cugate's threads alone."""
    tasks = (task for child in crowd for task in Path(f"/proc/{child.pid}/task").iterdir())
    ours = (task for task in tasks if (task / "comm").read_text().startswith("cugate-"))
    return sum(int((task / "schedstat").read_text().split()[0]) for task in ours) / 1e9


def _idle_cores(crowd: Sequence[Child], seconds: float) -> float:
    time.sleep(1.5)  # until the first records are written
    began, before = time.monotonic(), _cpu_seconds(crowd)
    time.sleep(seconds)
    elapsed = time.monotonic() - began
    return (_cpu_seconds(crowd) - before) / elapsed / len(crowd)


def _hand_over_us(rivals: Sequence[Child], journal: Path, seconds: float) -> float:
    """The median time from the end of one process's kernel to the start of another's. It includes `linger`."""
    began = time.monotonic()
    ask_all(rivals, "contend", until=began + seconds)
    rows = (line.split() for line in journal.read_text().splitlines())
    kernels = sorted((int(row[4]), int(row[5]), row[0]) for row in rows if int(row[4]) > began * 1e9)
    gaps = [start - end for (_, end, pid), (start, _, next_pid) in itertools.pairwise(kernels) if pid != next_pid]
    if not gaps or min(gaps) < 0:
        raise Failure(f"{len(rivals)} processes did not take turns at one permit")
    return statistics.median(gaps) / 1000


def _crowd(session: Session, program: Path, count: int, machine: Path) -> Json:
    rig, seconds = session.rig, 1 if session.options.quick else 2
    env = {"CUGATE_SIM_DIR": str(machine), "CUGATE_SIM_JOURNAL": "1", "CUGATE_SIM_CONTEXT": "0"}
    env["LD_LIBRARY_PATH"] = str(rig.library.parent / "cugate/sim")
    began = time.monotonic()
    crowd = [rig.start("crowd", [str(program)], _GATE, env) for _ in range(count)]
    run: Json = {"attach_s": max(child.read()["ready"] for child in crowd) - began}
    (gpu,) = json.loads(rig.cugate(_GATE.board, "status", "--json"))["gpus"][:1]
    if len(gpu["processes"]) != count:
        raise Failure(f"the board lists {len(gpu['processes'])} of {count} processes")
    run["idle_cores"] = _idle_cores(crowd, seconds)
    run["pair_us"] = _hand_over_us([crowd[0], crowd[-1]], machine / "journal", seconds)
    run["all_us"] = _hand_over_us(crowd, machine / "journal", seconds)
    if count == FULL:
        extra = rig.start("one-more", ["env", "CUGATE_STRICT=0", str(program)], _GATE, env)
        extra.finish()
        run["warned"] = any("unmanaged" in record["message"] for record in rig.records(extra, "warning"))
    return run


def measure(session: Session, result: Json) -> None:
    driver = session.rig.library.parent / "cugate/sim"
    flags = ("-cudart=none", f"-L{driver}", "-l:libcuda.so.1")
    compiler, program = session.rig.compile(PROGRAMS / "crowd.cpp", "crowd", *flags)
    compiler.finish(90)
    for _, count in in_turn([FEW, FULL], 1 if session.options.quick else 3):
        with tempfile.TemporaryDirectory(prefix="cugate-scale-", dir="/dev/shm") as machine:
            result.setdefault(str(count), []).append(_crowd(session, program, count, Path(machine)))
            session.rig.stop()


def report(result: Json) -> Report:
    def values(count: int, key: str) -> list[float]:
        return [run[key] for run in result.get(str(count), [])]

    def ratio(key: str) -> float | None:
        few, full = middle(values(FEW, key)), middle(values(FULL, key))
        return full / few if few and full else None

    note = "On the simulated driver, with one permit. A hand-over is the gap between two processes' kernels."
    table = Table("A full board (simulated)", f"{note} Median and range.", ["figure", f"{FEW} processes", str(FULL)])
    if result:
        table.rows = [
            [name, *(ranged(values(n, key), form) for n in (FEW, FULL))] for key, (name, form) in _FIGURES.items()
        ]
    warned = values(FULL, "warned")
    targets = [
        Target(f"simulated: {FULL} processes attach", middle(values(FULL, "attach_s")), "{:.2f} s", high=5),
        Target(
            "simulated: one more runs unmanaged, and warns",
            sum(warned) / len(warned) if warned else None,
            "{:.0%}",
            low=1,
        ),
        *(
            Target(f"simulated, {FULL} against {FEW}: {_FIGURES[key][0]}", ratio(key), "{:.2f}x", high=2)
            for key in ("idle_cores", "pair_us", "all_us")
        ),
    ]
    return Report([table], targets)
