"""What cugate costs a trainer that is alone, and one beside a server that has nothing to do."""

from tools.bench.report import Report, Table, Target, middle, ranged
from tools.bench.session import Session, in_turn, rates
from tools.bench.systems import SYSTEMS, TRAINERS
from tools.rig.child import Json
from tools.rig.rig import worker

ORDER = 30
_LIMITS = {"alone": 0.005, "beside an idle server": 0.015}
_NAMES = ["eager", "graph"]
# How much longer a step may be than under the build named by `--against`. Two turns differ by about this.
_NOISE = 0.003


def measure(session: Session, result: Json) -> None:
    names = [name for name in _NAMES if name in session.options.trainers]
    builds = ["cugate", *(["against"] if "against" in session.options.systems else [])]
    trainers = {"plain": session.start("plain-trainer", worker("trainers"))}
    for build in builds:
        trainers[build] = session.start(f"{build}-trainer", worker("trainers"), SYSTEMS[build].gate("training"))
    session.load(dict.fromkeys(trainers.values(), names))
    for company in _LIMITS:
        for build in builds if company != "alone" else ():
            session.spinner("idle-server", SYSTEMS[build].gate("training", "high"))
            # A server counts as idle after a second, and the first steps beside it time the trainer's kernels.
            for name in names:
                rates([trainers[build]], 0.8, name=name)
        for name in names:
            case = result.setdefault(f"{name} {company}", {system: [] for system in trainers})
            for _, system in in_turn(list(trainers), 2 if session.options.quick else 4):
                case[system] += rates([trainers[system]], 0.45, name=name)
            session.progress(f"{name} {company}: {ranged(_slowdowns(case), '{:+.2%}')}")


def _slowdowns(case: Json, against: str = "plain") -> list[float]:
    return [theirs / ours - 1 for theirs, ours in zip(case.get(against, []), case["cugate"], strict=False)]


def report(result: Json) -> Report:
    note = "Two processes take turns, one without cugate and one with it. Median and range over the turns."
    made = Report([Table("A training step", note, ["case", "steps/s without", "steps/s with", "longer by"])])
    for company, limit in _LIMITS.items():
        for name in _NAMES:
            label, case = f"{TRAINERS[name]} {company}", result.get(f"{name} {company}", {"plain": [], "cugate": []})
            if slowdowns := _slowdowns(case):
                speeds = [ranged(case[system], "{:.3f}") for system in ("plain", "cugate")]
                made.tables[0].rows.append([label, *speeds, ranged(slowdowns, "{:+.2%}")])
            made.targets.append(Target(f"{label}: step longer by", middle(slowdowns), "{:+.2%}", high=limit))
            if over := _slowdowns(case, "against"):
                label += ": step longer than under the other build by"
                made.targets.append(Target(label, middle(over), "{:+.2%}", high=_NOISE))
    return made
