"""The cases of the `latency` part: which server runs beside what, and what is wanted of cugate there."""

from dataclasses import dataclass, field

from tools.bench.systems import SERVERS, TRAINERS


@dataclass(frozen=True)
class Limits:
    p50: float | None = None  # the most, as a multiple of the server's own alone
    p99: float | None = None
    kept: float | None = None  # the least that the trainers keep of the time that the server leaves
    speed: float | None = None  # the least that they keep of one trainer's speed alone


@dataclass(frozen=True)
class Case:
    server: str
    trainer: str
    company: str = ""  # "three" trainers in place of one, or an "idle" program without cugate on the card as well
    limits: Limits = field(default=Limits(), compare=False)
    under_mps: Limits = field(default=Limits(), compare=False)

    @property
    def key(self) -> str:
        return " ".join(filter(None, [self.server, self.trainer, self.company]))

    @property
    def name(self) -> str:
        return self.key.replace(" ", "-")

    @property
    def label(self) -> str:
        company = {"": "", "three": ", three of them", "idle": ", an idle outsider"}[self.company]
        return f"{SERVERS[self.server]}, {TRAINERS[self.trainer]}{company}"

    def without_cugate(self) -> "Case":
        """An idle program matters only to cugate, which leaves room for it. The others need not be measured twice."""
        return Case(self.server, self.trainer) if self.company == "idle" else self


_ENCODER, _RESNET, _DECODER = Limits(1.07, 1.08, 0.95), Limits(1.2, 1.25, 0.95), Limits(1.1, 1.1, 0.95)
# In the order of measuring. Those with company come last, so that no other case meets what the company left behind.
_CASES = [
    *(Case("encoder", trainer, "", _ENCODER, Limits(1.07, 1.45, 0.95)) for trainer in ("eager", "graph")),
    Case("encoder", "long", "", _ENCODER),
    *(Case("resnet", trainer, "", _RESNET, Limits(1.07, kept=0.95)) for trainer in ("eager", "graph")),
    # One server is enough to show a full queue, and the shortest shows it best.
    Case("resnet", "unsynced"),
    *(Case("decoder", trainer, "", _DECODER, Limits(1.1, kept=0.95)) for trainer in ("eager", "graph")),
    Case("uploading", "uploading", "", Limits(p99=1.15)),
    Case("generate", "eager", "", Limits(1.1, 1.2, speed=0.25)),
    Case("copier", "eager", "", Limits(p50=1.1, speed=0.9)),
    Case("encoder", "eager", "three", Limits(p99=1.2, kept=0.9)),
    *(Case("encoder", trainer, "idle", Limits(p99=1.12)) for trainer in ("eager", "graph", "long")),
]
CASES = {case.name: case for case in _CASES}
