"""Who gets how much of a GPU that is full: floors, caps, a priority that does not preempt, and programs without cugate.

Each job is a driver-API program whose kernels fill every multiprocessor for a known time. It starts in a fraction of a
second, so each case has fresh processes, with settings of their own and nobody else on the card.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tools.bench import mps
from tools.bench.report import Report, Table, Target
from tools.bench.session import Session, rates
from tools.bench.systems import SYSTEMS
from tools.rig.child import Child, Json, ask_all
from tools.rig.rig import Settings, worker
from tools.rig.stats import steps_between

ORDER = 42
_STEP: Json = {"kernels_us": [100, 100, 300, 500, 1000] * 10, "fill": True}
_OUTSIDER_GRACE_SECONDS = 2
_POINTS_FROM_OTHER_BUILD = 0.05


@dataclass(frozen=True)
class Job:
    priority: str = "normal"
    settings: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Crowd:
    label: str
    jobs: list[Job]
    settle: float  # seconds before the window, or before the outsider starts
    window: float  # seconds in a quick run; a full one takes twice that
    server: bool = False  # a high priority serves a 4 ms request now and then
    outsider: bool = False  # a busy program without cugate comes last


_CAPPED = {"defaults.group": '"eight"', "defaults.max_share": '"30%"'}
_NO_PREEMPT = {"gate.preempt": "false"}
# Floors and caps hold over a second, so their windows are whole seconds after the first.
CASES = {
    "min-share": Crowd(
        'high, and low with min_share = "25%"', [Job("high"), Job("low", {"defaults.min_share": '"25%"'})], 1.2, 2
    ),
    "group-cap": Crowd('a group of eight under max_share = "30%"', [Job(settings=_CAPPED)] * 8, 1, 2),
    "no-preempt": Crowd("high and low, preempt = false", [Job("high", _NO_PREEMPT), Job("low", _NO_PREEMPT)], 0.6, 1),
    "outsider-low": Crowd("low under a server, and an outsider", [Job("low")], 1.5, 1, server=True, outsider=True),
    "outsider-equals": Crowd("two equals, and an outsider", [Job(), Job()], 1.2, 1, outsider=True),
}


def measure(session: Session, result: Json) -> None:
    # Steps a second, by "SYSTEM" alone and by "SYSTEM CASE" for each job, the outsider last.
    result |= {"alone": {}, "together": {}}
    chosen = [name for name in CASES if name in session.options.cases]
    for baseline in ("time-slicing", "mps") if chosen else ():
        if systems := [name for name in session.options.systems if SYSTEMS[name].baseline == baseline]:
            with session.attempt(f"the {baseline} phase"), contextlib.ExitStack() as stack:
                env = stack.enter_context(mps.daemon(session)) if baseline == "mps" else {}
                with _jobs(session, baseline, "alone", [Job()], env) as alone:
                    (result["alone"][baseline],) = rates(alone, 0.3, 0.05, **_STEP)
                for name, system in ((name, system) for name in chosen for system in systems):
                    # The other build may not know the key.
                    if (name, system) != ("min-share", "against"):
                        with session.attempt(f"{system} {name}"):
                            result["together"][f"{system} {name}"] = _together(session, system, name, env)
                            session.progress(f"{system} {name}: {_each(_shares(result, system, name))}")


@contextlib.contextmanager
def _jobs(session: Session, system: str, case: str, jobs: Sequence[Job], env: dict[str, str]) -> Iterator[list[Child]]:
    kind, children = SYSTEMS[system], []
    try:
        for job in jobs:
            gate = kind.gate(f"{system}-{case}", job.priority, job.settings)
            children.append(
                session.start(f"{system}-{case}", worker("spinner"), gate, env | kind.environment(job.priority))
            )
        for child in children:
            session.identify(child, kind.mps)
        ask_all(children, "prepare", **_STEP)
        yield children
    finally:
        session.end(children)


def _together(session: Session, system: str, name: str, env: dict[str, str]) -> list[float]:
    crowd = CASES[name]
    with contextlib.ExitStack() as stack:
        children = stack.enter_context(_jobs(session, system, name, crowd.jobs + [Job("high")] * crowd.server, env))
        busy, servers = children[: len(crowd.jobs)], children[len(crowd.jobs) :]
        ask_all(servers, "serve", us=4000, rest=0.05)
        # The lowest first: it might not finish a step, and announce itself, once a higher one fills the GPU.
        for priority in ("low", "normal", "high"):
            ask_all([c for c, job in zip(busy, crowd.jobs, strict=True) if job.priority == priority], "train", **_STEP)
        time.sleep(crowd.settle)
        if crowd.outsider:
            busy += stack.enter_context(_jobs(session, SYSTEMS[system].baseline, "outsider", [Job()], env))
            # The clock runs from the request, so an outsider that is starved of its first step gains nothing by it.
            asked = time.monotonic()
            busy[-1].send("train", **_STEP, announce_first=True)
            busy[-1].read()
            time.sleep(max(0, asked + _OUTSIDER_GRACE_SECONDS - time.monotonic()))
        start = time.monotonic()
        time.sleep(crowd.window * (1 if session.options.quick else 2))
        end = time.monotonic()
        answers = ask_all([*busy, *servers], "stop")[: len(busy)]
    return [steps_between(answer["boundaries"], start, end) / (end - start) for answer in answers]


def _shares(result: Json, system: str, name: str) -> list[float]:
    speeds = result.get("together", {}).get(f"{system} {name}", [])
    return [speed / result["alone"][SYSTEMS[system].baseline] for speed in speeds]


def _each(shares: list[float]) -> str:
    return ", ".join(f"{share:.1%}" for share in shares)


def _targets(result: Json) -> Iterator[Target]:
    ours = {name: _shares(result, "cugate", name) for name in CASES}
    floor, cap, first = ours["min-share"], ours["group-cap"], ours["no-preempt"]
    yield Target('min_share = "25%": the low job\'s share', floor[1] if floor else None, "{:.1%}", low=0.21, high=0.29)
    # Eight contexts lose about a tenth of their time to switching, and the cap is on time.
    yield Target("a group under 30%: its share", sum(cap) if cap else None, "{:.1%}", low=0.24, high=0.33)
    yield Target("preempt = false: the high job's share", first[0] if first else None, "{:.1%}", low=0.7)
    for name in (name for name, crowd in CASES.items() if crowd.outsider):
        theirs = _shares(result, "against", name)
        for who, part in [("the jobs'", slice(-1)), ("the outsider's", slice(-1, None))]:
            gap = sum(ours[name][part]) - sum(theirs[part]) if ours[name] and theirs else None
            label = f"{CASES[name].label}: {who} share against the other build"
            yield Target(label, gap, "{:+.1%}", low=-_POINTS_FROM_OTHER_BUILD, high=_POINTS_FROM_OTHER_BUILD)


def report(result: Json) -> Report:
    note = (
        "Each job's speed as a share of its speed alone, in the order that the case names them. An outsider is a busy"
        f" program without cugate, measured from {_OUTSIDER_GRACE_SECONDS} s after it starts. Time-slicing knows none of"
        " the settings, and MPS only the low priority."
    )
    table = Table("Shares of a full GPU", note, ["case", "system", "each job", "together"])
    for name, system in ((name, system) for name in CASES for system in SYSTEMS):
        if shares := _shares(result, system, name):
            table.rows.append([CASES[name].label, system, _each(shares), f"{sum(shares):.1%}"])
    return Report([table], list(_targets(result)))
