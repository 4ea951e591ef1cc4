"""What the preload costs a program that has the GPU to itself: each launch, its start, host memory and idle CPU.

A launch is also timed beside an idle equal, where cugate counts each kernel's time.
"""

import time

from tools.bench.report import Report, Table, Target, middle, ranged
from tools.bench.session import PROGRAMS, Session, in_turn
from tools.rig.child import Json
from tools.rig.rig import Gate

ORDER = 20
_FIGURES = {
    "launch_us": ("CPU time of a launch", "{:.2f} us", 0.3),
    "recorded_us": ("the same, with an event recorded after it", "{:.2f} us", None),
    "shared_us": ("CPU time of a launch, beside an idle equal", "{:.2f} us", None),
    "round_trip_us": ("a launch and a synchronisation", "{:.2f} us", None),
    "start_ms": ("start, to the end of the first kernel", "{:.1f} ms", 20),
    "resident_mib": ("host memory", "{:.1f} MiB", 10),
    "idle_cores": ("share of a core when idle", "{:.2%}", 0.005),
}
# How far a figure may lie over that of the build named by `--against`. Two runs of one build differ by about this.
_NOISE = {"launch_us": 0.05, "round_trip_us": 0.15, "start_ms": 3}


def _gate(system: str, board: str) -> Gate | None:
    return None if system == "plain" else Gate(board, preload=True, against=system == "against")


def measure(session: Session, result: Json) -> None:
    result |= {"plain": [], "cugate": []}
    compiler, program = session.rig.compile(PROGRAMS / "overhead.cpp", "overhead", "-cudart=none", "-ldl")
    # Without a context somewhere the driver may set the card up anew for each run, which would drown the figure.
    session.spinner("keeper")
    compiler.finish(90)
    systems = ["plain", "cugate", *(["against"] if "against" in session.options.systems else [])]
    rounds = 4 if session.options.quick else 8
    for index, system in in_turn(systems, rounds):
        # The first pair also reads the files into the cache, so it times the idling and not the start.
        idle_seconds = "2" if index == 0 else "0"
        started = time.monotonic()
        (run,) = session.start(f"overhead-{system}", [str(program), idle_seconds], _gate(system, "overhead")).finish()
        ready = run.pop("ready")
        result.setdefault(system, []).append(run | ({"start_ms": (ready - started) * 1000} if index else {}))
    # Only now, since their threads call the driver too.
    for system in systems[1:]:
        session.spinner(f"idle-{system}", _gate(system, "shared"))
    for index, system in in_turn(systems, rounds):
        (run,) = session.start(f"shared-{system}", [str(program)], _gate(system, "shared")).finish()
        result[system][index]["shared_us"] = run["launch_us"]


def report(result: Json) -> Report:
    note = "A driver-API program, run in turn without and with the preload. Median and range over the runs."
    made = Report([Table("One program alone", note, ["figure", "without cugate", "with cugate", "added"])])
    for key, (name, form, limit) in _FIGURES.items():
        plain, gated, other = (
            [run[key] for run in result.get(system, []) if key in run] for system in ("plain", "cugate", "against")
        )
        added = [after - before for before, after in zip(plain, gated, strict=False)]
        if added:
            made.tables[0].rows.append([name, *(ranged(values, form) for values in (plain, gated, added))])
        if limit:
            made.targets.append(Target(f"alone, added: {name}", middle(added), form, high=limit))
        if other and key in _NOISE:
            over = middle([ours - theirs for ours, theirs in zip(gated, other, strict=False)])
            made.targets.append(Target(f"alone, over the other build: {name}", over, form, high=_NOISE[key]))
    return made
