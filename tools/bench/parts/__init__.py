"""The parts of the benchmark. Each module in this folder is one, and is found by being here."""

import importlib
import pkgutil
from typing import Protocol, cast

from tools.bench.report import Report
from tools.bench.session import Session
from tools.rig.child import Json


class Part(Protocol):
    ORDER: int

    def measure(self, session: Session, result: Json) -> None:
        """Adds to `result` as figures come, so that a failure loses nothing already measured."""

    def report(self, result: Json) -> Report:
        """Needs no GPU, and accepts a result that `measure` left unfinished at any point."""


def discover() -> dict[str, Part]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    parts = {name: cast(Part, importlib.import_module(f"{__name__}.{name}")) for name in names}
    return dict(sorted(parts.items(), key=lambda item: item[1].ORDER))


def cases() -> dict[str, str]:
    """The part that has each case. A module whose cases can be chosen one by one names them in `CASES`."""
    return {case: name for name, part in discover().items() for case in getattr(part, "CASES", ())}


def suite() -> list[str]:
    """The parts that run unless others are named. A module with `ON_REQUEST = True` is not among them."""
    return [name for name, part in discover().items() if not getattr(part, "ON_REQUEST", False)]
