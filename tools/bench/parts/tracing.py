"""What the default log, and `trace = true`, cost a ResNet-50 step."""

from tools.bench.report import Report, Table, Target, middle, ranged
from tools.bench.session import Session, in_turn, rates
from tools.rig.child import Json
from tools.rig.rig import Gate, worker

ORDER = 35
ON_REQUEST = True
_BASELINE = "no log"
_LIMITS = {"default log": 0.005, "trace": 0.05}


def measure(session: Session, result: Json) -> None:
    trainers = {
        # The session would take the silence of its log for a failure.
        _BASELINE: session.rig.start("unlogged", worker("trainers"), Gate("unlogged", settings={"log.level": '"off"'})),
        "default log": session.start("logged", worker("trainers"), Gate("logged")),
        "trace": session.start("traced", worker("trainers"), Gate("traced", settings={"defaults.trace": "true"})),
    }
    session.load({child: ["eager"] for child in trainers.values()})
    speeds: Json = {case: [] for case in trainers}
    for _, case in in_turn(list(trainers), 2 if session.options.quick else 6):
        speeds[case] += rates([trainers[case]], 0.45, name="eager")
    traced = trainers["trace"]
    traced.finish()
    kernels = sum(record["count"] for record in session.rig.records(traced, "kernel"))
    launches = session.rig.records(traced, "detach")[0]["launches"]
    if kernels < launches:
        raise traced.failure(f"traced {kernels} kernels of {launches}, so its speed is not that of tracing")
    result |= {"speeds": speeds, "kernels": kernels}


def report(result: Json) -> Report:
    note = "Three processes under cugate take turns at eager ResNet-50 steps. Median and range over the turns."
    made = Report([Table("Logging and tracing", note, ["case", "steps/s", "longer by"])])
    speeds = result.get("speeds", {})
    if speeds:
        made.tables[0].rows.append([_BASELINE, ranged(speeds[_BASELINE], "{:.3f}"), "-"])
    for case, limit in _LIMITS.items():
        pairs = zip(speeds.get(_BASELINE, []), speeds.get(case, []), strict=True)
        if slowdowns := [baseline / speed - 1 for baseline, speed in pairs]:
            made.tables[0].rows.append([case, ranged(speeds[case], "{:.3f}"), ranged(slowdowns, "{:+.2%}")])
        made.targets.append(Target(f"{case}: step longer by", middle(slowdowns), "{:+.2%}", high=limit))
    return made
