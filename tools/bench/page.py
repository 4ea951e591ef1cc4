"""Turns a results file into Markdown and charts. It needs no GPU."""

from collections import Counter
from pathlib import Path

from tools.bench.parts import discover
from tools.bench.report import Table, Target, literal
from tools.rig.child import Json

FORMAT = 1


def _targets(targets: list[Target]) -> Table:
    counts = Counter(target.verdict for target in targets)
    note = f"{counts['met']} met, {counts['MISSED']} missed, {counts['not measured']} not measured."
    rows = [target.row() for target in targets if target.value is not None]
    return Table("Targets", note, ["target", "measured", "wanted", "verdict"], rows)


def _heading(results: Json) -> str:
    machine = results["machine"]
    versions = [f"{name} {machine[key]}" for key, name in [("cuda", "CUDA"), ("torch", "PyTorch")] if key in machine]
    hardware = ", ".join([machine.get("gpu", "an unnamed GPU"), *versions])
    return literal(f"Measured on {hardware}, on {results['date']}, in {results['seconds']} s by: {results['command']}")


def render(results: Json, out: Path) -> str:
    """Writes results.md and the charts, and gives the Markdown."""
    reports = [part.report(results["parts"][name]) for name, part in discover().items() if name in results["parts"]]
    tables = [table for report in reports for table in report.tables if table.rows]
    if targets := [target for report in reports for target in report.targets]:
        tables.append(_targets(targets))
    if failures := [[failure.splitlines()[0]] for failure in results["failures"]]:
        tables.append(Table("Failures", "results.json has each in full.", ["failure"], failures))
    text = "\n\n".join([_heading(results), *(table.markdown() for table in tables)]) + "\n"
    (out / "results.md").write_text(text)
    for report in reports:
        for name, chart in report.charts.items():
            (out / name).write_text(chart)
    return text
