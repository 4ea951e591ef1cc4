"""Tables and verdicts, and their form as Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tools.rig.stats import spread


@dataclass(frozen=True)
class Target:
    """Met if the value lies within the bounds, which are inclusive. A value of None was not measured."""

    case: str
    value: float | None
    form: str  # a format string for the value and its bounds
    low: float | None = None
    high: float | None = None

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        within = (self.low is None or self.value >= self.low) and (self.high is None or self.value <= self.high)
        return "met" if within else "MISSED"

    def row(self) -> list[str]:
        bounds = [(">=", self.low), ("<=", self.high)]
        wanted = ", ".join(f"{sign} {shown(bound, self.form)}" for sign, bound in bounds if bound is not None)
        return [self.case, shown(self.value, self.form), wanted or "-", self.verdict]


@dataclass
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def markdown(self) -> str:
        rows = [[literal(cell) for cell in row] for row in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
        return "\n\n".join([f"### {self.title}", self.note, "\n".join(lines)])


@dataclass
class Report:
    tables: list[Table]
    targets: list[Target] = field(default_factory=list)
    charts: dict[str, str] = field(default_factory=dict)  # SVG text by file name


def literal(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\|`*\[\]&]|<(?!=))", r"\\\1", re.sub(r"[\x00-\x1f\x7f]+", " ", text))


def shown(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)


def middle(values: Sequence[float]) -> float | None:
    return spread(values)["median"] if values else None


def ranged(values: Sequence[float], form: str) -> str:
    """The median, and the range if there are several values."""
    if len(values) < 2:
        return shown(middle(values), form)
    return "{median} ({low} to {high})".format_map({key: form.format(value) for key, value in spread(values).items()})
