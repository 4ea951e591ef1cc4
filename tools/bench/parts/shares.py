"""Equals on one GPU: do `weight` and `max_share` mean what they say, and does taking turns lose work?"""

from tools.bench.report import Report, Table, Target, middle, ranged
from tools.bench.session import Session, in_turn, rates
from tools.rig.child import Child, Json
from tools.rig.rig import Gate, worker

ORDER = 40
# For each kind of job: how many run together, and the least share of time-slicing's total work that is wanted.
_CROWDS = {"gpu-bound": (2, 1.0), "launch-bound": (4, 0.95)}
# Rounds, and a turn's seconds. Launch-bound jobs follow the host's speed, which wanders, so they take many short turns.
_TURNS = {"gpu-bound": (2, 0.9), "launch-bound": (6, 0.3)}
# How much less work they may do than under the build named by `--against`. Two turns differ by about this.
_NOISE = {"gpu-bound": 0.005, "launch-bound": 0.02}


def measure(session: Session, result: Json) -> None:
    models: dict[Child, list[str]] = {}

    def start(label: str, gates: list[Gate | None], crowds: list[str]) -> list[Child]:
        jobs = [session.start(f"{label}-{index}", worker("trainers"), gate) for index, gate in enumerate(gates)]
        models.update({job: [name for name in crowds if i < _CROWDS[name][0]] for i, job in enumerate(jobs)})
        return jobs

    crowds = {"plain": start("plain", [None] * 4, [*_CROWDS]), "cugate": start("cugate", [Gate()] * 4, [*_CROWDS])}
    if "against" in session.options.systems:
        crowds["against"] = start("against", [Gate(against=True)] * 4, [*_CROWDS])
    weighted = start("weighted", [Gate("weights", settings={"defaults.weight": w}) for w in "31"], ["gpu-bound"])
    capped = start("capped", [Gate("cap", settings={"defaults.max_share": '"30%"'})], ["gpu-bound"])
    session.load(models)
    for name, (count, _) in _CROWDS.items():
        case = result[name] = {"alone": rates(crowds["plain"][:1], 0.6, 0.2, name=name)}
        rounds, seconds = _TURNS[name]
        for _, system in in_turn(list(crowds), 1 if session.options.quick else rounds):
            # `permits = "auto"` first has to see how busy the jobs are.
            case.setdefault(system, []).append(rates(crowds[system][:count], seconds, 0.4, name=name))
        session.progress(f"{count} {name} jobs, work against time-slicing: {ranged(_totals(case), '{:.1%}')}")
    result["weighted"] = rates(weighted, 2.5, 0.5, name="gpu-bound")
    # The cap holds over a second, so the window is whole seconds after the first.
    result["capped"] = rates(capped, 2, 1, name="gpu-bound")


def _totals(case: Json, against: str = "plain") -> list[float]:
    turns = zip(case.get("cugate", []), case.get(against, []), strict=False)
    return [sum(ours) / sum(theirs) for ours, theirs in turns]


def report(result: Json) -> Report:
    note = "Each job's speed as a share of its speed alone. Median and range over the turns."
    table = Table("Equals on one GPU", note, ["case", "system", "each job", "together"])

    def add(label: str, system: str, turns: list[list[float]], job: str) -> None:
        if turns:
            shares = [[rate / result[job]["alone"][0] for rate in turn] for turn in turns]
            each = ", ".join(f"{middle(column):.1%}" for column in zip(*shares, strict=True))
            table.rows.append([label, system, each, ranged([sum(turn) for turn in shares], "{:.1%}")])

    targets = []
    for name, (count, least) in _CROWDS.items():
        label, case = f"{count} {name} jobs", result.get(name, {})
        for system, key in [("time-slicing", "plain"), ("cugate", "cugate"), ("against", "against")]:
            add(label, system, case.get(key, []), name)
        targets.append(Target(f"{label}: work against time-slicing", middle(_totals(case)), "{:.1%}", low=least))
        if over := middle(_totals(case, "against")):
            targets.append(Target(f"{label}: work against the other build", over, "{:.1%}", low=1 - _NOISE[name]))
    ratio = share = None
    if weighted := result.get("weighted"):
        add("weights 3:1", "cugate", [weighted], "gpu-bound")
        ratio = weighted[0] / weighted[1]
    if capped := result.get("capped"):
        add('max_share = "30%"', "cugate", [capped], "gpu-bound")
        share = capped[0] / result["gpu-bound"]["alone"][0]
    targets.append(Target("weights 3:1: ratio of work", ratio, "{:.2f}", low=2.85, high=3.15))
    targets.append(Target('max_share = "30%": share of its speed', share, "{:.1%}", low=0.27, high=0.33))
    return Report([table], targets)
