"""A `kernels` rule on an unmodified two-stream program, against the same program with priorities written in."""

from tools.bench.report import Report, Table, Target, middle, ranged
from tools.bench.session import PROGRAMS, Session, in_turn
from tools.rig.child import Json
from tools.rig.rig import Gate

ORDER = 50
_RULE = {"defaults.kernels": '[{ match = "*transfer_stage*", priority = "high" }]'}
_VARIANTS = {
    "unmodified": ("The program as it is", None, []),
    "no-rule": ("Under cugate, no rule", Gate("kernels"), []),
    "rule": ("Under cugate, with the rule", Gate("kernels", settings=_RULE), []),
    "written": ("Priorities written in", None, ["--priorities"]),
}


def measure(session: Session, result: Json) -> None:
    compiler, program = session.rig.compile(PROGRAMS / "pipeline.cu", "pipeline", "-arch=native")
    compiler.finish(90)
    # One process differs from the next by a few percent, so the two that are close need many turns.
    turns = [*in_turn(list(_VARIANTS), 1), *in_turn(["written", "rule"], 0 if session.options.quick else 6)]
    for _, name in turns:
        _, gate, arguments = _VARIANTS[name]
        passes = session.start(f"pipeline-{name}", [str(program), *arguments], gate).finish()
        result.setdefault(name, []).extend(each["ms"] for each in passes)


def report(result: Json) -> Report:
    def against(name: str) -> float | None:
        ours, theirs = middle(result.get("rule", [])), middle(result.get(name, []))
        return ours / theirs - 1 if ours and theirs else None

    note = "A chain of (copy in, small kernel, copy out) stages beside long compute grids. Median and range."
    rows = [[label, ranged(result[name], "{:.1f}")] for name, (label, _, _) in _VARIANTS.items() if name in result]
    targets = [
        Target("kernels rule: time against the program as it is", against("unmodified"), "{:+.1%}", high=-0.1),
        Target("kernels rule: time against priorities written in", against("written"), "{:+.1%}", high=0.02),
    ]
    return Report([Table("A rule for kernels", note, ["variant", "total ms"], rows)], targets)
