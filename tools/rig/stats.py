"""The arithmetic behind every reported figure."""

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tools.rig.child import Failure, Json

SAMPLES_FOR_P99 = 500


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so the answer is always a value that was measured."""
    return sorted(values)[max(math.ceil(len(values) * percent / 100), 1) - 1]


def steps_between(boundaries: Sequence[float], start: float, end: float) -> float:
    """The steps done in a window, with the parts of the two that straddle its ends."""
    if not boundaries[0] <= start < end <= boundaries[-1]:
        raise Failure("a job did not run for the whole of the window that it was measured in")

    def progress(moment: float) -> float:
        step = min(bisect.bisect_right(boundaries, moment), len(boundaries) - 1) - 1
        return step + (moment - boundaries[step]) / (boundaries[step + 1] - boundaries[step])

    return progress(end) - progress(start)


def spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "low": min(values), "high": max(values)}


@dataclass(frozen=True)
class Service:
    """How a server and a trainer did together, against each of them alone."""

    samples: int
    p50_ms: float
    p99_ms: float
    p50: float  # as a multiple of alone
    p99: float
    speed: float  # the trainer's, as a share of alone
    kept: float  # the same, as a share of the time that the server leaves
    sound_p99: bool  # both sides of the ratio have enough samples

    def cells(self) -> list[str]:
        return [str(self.samples), f"{self.p50_ms:.2f}", f"{self.p99_ms:.2f}", f"{self.p50:.2f}x", f"{self.p99:.2f}x"]


def service(stretches: Sequence[Json], alone: Sequence[Json], trainer_rate: float) -> Service:
    def total(key: str, of: Sequence[Json]) -> float:
        return float(sum(stretch.get(key, 0) for stretch in of))

    here, there = ([us / 1000 for stretch in of for us in stretch["latencies_us"]] for of in (stretches, alone))
    p50, p99, seconds = percentile(here, 50), percentile(here, 99), total("seconds", stretches)
    speed = total("steps", stretches) / seconds / trainer_rate
    # The time that these requests need, not the time they took: a slowed server must not excuse a slowed trainer.
    busy = total("requests", stretches) * total("busy_seconds", alone) / total("requests", alone) / seconds
    return Service(
        samples=len(here),
        p50_ms=p50,
        p99_ms=p99,
        p50=p50 / percentile(there, 50),
        p99=p99 / percentile(there, 99),
        speed=speed,
        kept=speed / (1 - busy),
        sound_p99=min(len(here), len(there)) >= SAMPLES_FOR_P99,
    )
