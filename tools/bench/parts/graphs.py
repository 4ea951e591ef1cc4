"""How the first launches of a graph grow with its nodes, beside a higher priority. They build its twin."""

from tools.bench.report import Report, Table, Target, middle, ranged
from tools.bench.session import Session
from tools.bench.systems import SYSTEMS
from tools.rig.child import Json

ORDER = 46
CASES = ["graph-growth"]
SMALL, LARGE = 1_000, 10_000
_FIGURES = {"instantiate_ms": "instantiation", "first_ms": "the first launch", "later_ms": "the slowest of four more"}
# Linear growth is 10, and quadratic 100.
_MOST_GROWTH = 15


def measure(session: Session, result: Json) -> None:
    if "graph-growth" not in session.options.cases:
        return
    for system in dict.fromkeys(["time-slicing", *(name for name in session.options.systems if not SYSTEMS[name].mps)]):
        with session.attempt(f"{system} graph-growth"):
            server, job = (session.spinner(f"{system}-{p}", SYSTEMS[system].gate("graphs", p)) for p in ("high", "low"))
            server.ask("pester", us=100)
            job.ask("fresh_graph", nodes=10)  # pays for what a process does only once
            for nodes in [SMALL, LARGE] * (1 if session.options.quick else 3):
                times = job.ask("fresh_graph", nodes=nodes)
                result.setdefault(f"{system} {nodes}", []).append(times)
                session.progress(f"{system}, {nodes} nodes: " + ", ".join(f"{k} {v:.1f}" for k, v in times.items()))
        session.stop()


def report(result: Json) -> Report:
    def values(system: str, nodes: int, figure: str) -> list[float]:
        return [times[figure] for times in result.get(f"{system} {nodes}", [])]

    def growth(system: str, figure: str) -> float | None:
        small, large = (middle(values(system, nodes, figure)) for nodes in (SMALL, LARGE))
        return large / small if small and large else None

    note = "The time in the call, for a chain of kernels beside a higher priority that is active. Median and range."
    table = Table("A fresh graph", note, ["system", "call", f"{SMALL:,} nodes, ms", f"{LARGE:,} nodes, ms", "growth"])
    for system, (figure, label) in ((system, item) for system in SYSTEMS for item in _FIGURES.items()):
        if times := growth(system, figure):
            cells = [ranged(values(system, nodes, figure), "{:.2f}") for nodes in (SMALL, LARGE)]
            table.rows.append([system, label, *cells, f"{times:.1f}x"])
    label = f"the first launch of a graph: {LARGE:,} nodes against {SMALL:,}"
    return Report([table], [Target(label, growth("cugate", "first_ms"), "{:.1f}x", high=_MOST_GROWTH)])
