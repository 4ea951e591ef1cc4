"""How fast a failed allocation is rescued, and what memory management costs a program that needs none."""

from collections.abc import Sequence

from tools.bench.report import Report, Table, Target
from tools.bench.session import Session, in_turn
from tools.rig.child import LOAD_SECONDS, Child, Json, ask_all
from tools.rig.rig import Gate, worker

ORDER = 70
ON_REQUEST = True
_SYSTEMS = ("plain", "cugate")
_RESCUE = "60% of the GPU, beside an idle cache of 70%"
_LONE = {"crowded": "a lone job at 95%", "search": "a batch-size search"}
_LIVE_BLOCKS = (100, 100_000)


def _rescue(children: Sequence[Child], result: Json) -> None:
    ask_all(children, "begin", LOAD_SECONDS)
    for system, (idle, asker) in zip(_SYSTEMS, (children[:2], children[2:]), strict=True):
        cached = idle.ask("cache", share=0.7)["share"]
        result[system] = asker.ask("take", share=0.6) | {"cached": cached}
        ask_all([idle, asker], "release")


def _lone(children: Sequence[Child], result: Json) -> None:
    """Seconds for each turn."""
    ask_all(children, "begin", LOAD_SECONDS)
    for case in _LONE:
        times = {system: list[float]() for system in _SYSTEMS}
        for _, index in in_turn(range(2), 5):
            times[_SYSTEMS[index]].append(children[index].ask(case)["seconds"])
        result[case] = times


def _ledger(children: Sequence[Child], result: Json) -> None:
    """Microseconds for an allocation in each turn, by the number of live blocks."""
    for live in _LIVE_BLOCKS:
        ask_all(children, "time_allocations", live=live)
        times = {system: list[float]() for system in _SYSTEMS}
        for _, index in in_turn(range(2), 6):
            times[_SYSTEMS[index]].append(children[index].ask("time_allocations", live=live)["us"])
        result[str(live)] = times


def measure(session: Session, result: Json) -> None:
    def start(program: str, *gates: Gate | None) -> list[Child]:
        return [session.rig.start(program, worker(program), gate) for gate in gates]

    # All load at once, and leave the GPU alone until their case begins. The ledger has a limit to check.
    cases = {
        "rescue": (_rescue, start("hoarder", None, None, Gate("rescue"), Gate("rescue"))),
        "lone": (_lone, start("hoarder", None, Gate("lone"))),
        "ledger": (_ledger, start("allocator", None, Gate("ledger", settings={"defaults.memory_limit": '"50%"'}))),
    }
    (describer,) = start("allocator", None)
    with session.attempt("memory, the GPU's name"):
        session.identify(describer)
        describer.finish()
    for name in list(cases):
        case, children = cases.pop(name)
        with session.attempt(f"memory, {name}"):
            case(children, result.setdefault(name, {}))
        session.stop([child for _, waiting in cases.values() for child in waiting])
        session.progress(f"memory, {name}")


def _best(times: Json) -> tuple[float, float]:
    """Without cugate and with it. Whatever else happens on the machine only ever adds time."""
    return min(times["plain"]), min(times["cugate"])


def _cell(times: Sequence[float], form: str) -> str:
    return f"{form.format(min(times))} (worst {form.format(max(times))})"


def report(result: Json) -> Report:
    table = Table("Memory", "Times are the best of several turns.", ["case", "without cugate", "with cugate"])
    made = Report([table])

    rescued = None
    if "cugate" in (runs := result.get("rescue", {})):
        outcomes = [
            f"{runs[system]['seconds']:.2f} s" if runs[system]["got"] else "out of memory" for system in _SYSTEMS
        ]
        table.rows.append([_RESCUE, *outcomes])
        # The time means something only if the memory had to come from the cache.
        if not runs["plain"]["got"] and runs["cugate"]["cached"] > 0.67:
            rescued = runs["cugate"]["seconds"] if runs["cugate"]["got"] else float("inf")
    made.targets.append(Target(_RESCUE, rescued, "{:.2f} s", high=1))

    for key, name in _LONE.items():
        loss = None
        if times := result.get("lone", {}).get(key):
            plain, gated = _best(times)
            table.rows.append([name, *(_cell(times[system], "{:.3f} s") for system in _SYSTEMS)])
            loss = 1 - plain / gated
        made.targets.append(Target(f"{name}: speed lost", loss, "{:+.2%}", high=0.01))

    for live in _LIVE_BLOCKS:
        name, added = f"an allocation beside {live:,} blocks", None
        if times := result.get("ledger", {}).get(str(live)):
            plain, gated = _best(times)
            table.rows.append([name, *(_cell(times[system], "{:.2f} us") for system in _SYSTEMS)])
            added = gated - plain
        made.targets.append(Target(f"{name}: added", added, "{:.2f} us", high=5))
    return made
