"""The server and the trainers of one system, for one turn on the card.

A team has the card to itself. To cugate the processes of any other system, even idle ones, are programs without cugate,
and it sets its time slices by those. So the workers start early and import their libraries, but open the GPU only
when the team's turn comes.
"""

from collections.abc import Sequence

from tools.bench.cases import Case
from tools.bench.session import Session, rates, serve
from tools.bench.systems import SYSTEMS
from tools.rig.child import LOAD_SECONDS, Child, Json

_IMPORTS = {"resnet": "torchvision", "generate": "transformers.models.llama.modeling_llama"}
# cugate follows who is active about once a second. What is served before that is recorded apart.
_WARM_UP_SECONDS = {"": 1.2, "three": 1.5, "idle": 2.0}


class Team:
    def __init__(self, session: Session, system: str, cases: Sequence[Case], env: dict[str, str], three: bool) -> None:
        """With `three`, it has two more trainers ready for the case that needs them."""
        self.system, self.cases = system, list(cases)
        self._session, self._env = session, env
        self._servers = list(dict.fromkeys(case.server for case in cases))
        self._server = self._start("servers", "high", [_IMPORTS[name] for name in self._servers if name in _IMPORTS])
        self._trainer, *self._spare = (self._start("trainers", "low", ["torchvision"]) for _ in range(1 + 2 * three))
        self._outsider: list[Child] = []
        self._last: tuple[str, str] | None = None

    def load(self) -> dict[str, str]:
        """Gives the error of each model that could not be built, and leaves the cases that need it out of `cases`."""
        trainers = list(dict.fromkeys(case.trainer for case in self.cases))
        for child, names in [(self._server, self._servers), (self._trainer, trainers)]:
            child.send("describe")
            child.send("load", names=names, go_on=True)
        failed = []
        for child in (self._server, self._trainer):
            self._session.note_machine(child, child.read(LOAD_SECONDS), SYSTEMS[self.system].mps)
            failed.append(child.read(LOAD_SECONDS)["failed"])
        self.cases = [case for case in self.cases if case.server not in failed[0] and case.trainer not in failed[1]]
        return {**failed[0], **failed[1]}

    def train_alone(self, trainer: str) -> float:
        return rates([self._trainer], 0.4, settle=0.1, name=trainer)[0]

    def serve_alone(self, server: str, samples: int, seed: int) -> Json:
        return serve(self._server, _request(server, samples, seed))

    def serve(self, case: Case, samples: int) -> Json:
        request = _request(case.server, samples, 0)
        if SYSTEMS[self.system].cugate and self._last != (case.server, case.company):
            request["warm_up"] = _WARM_UP_SECONDS[case.company]
        self._last = case.server, case.company
        if case.company == "idle" and not self._outsider:
            self._outsider = [self._session.spinner("idle-outsider")]
        if case.company != "three":
            return serve(self._server, request, self._trainer, name=case.trainer)
        self._session.load({child: [case.trainer] for child in self._spare}, SYSTEMS[self.system].mps)
        stretch = serve(self._server, request, self._trainer, *self._spare, name=case.trainer)
        self._session.end(self._spare)
        self._spare = []
        return stretch

    def end(self, kill: bool = False) -> None:
        self._session.end([self._server, self._trainer, *self._spare, *self._outsider], kill)

    def _start(self, program: str, priority: str, imports: list[str]) -> Child:
        system = SYSTEMS[self.system]
        gate, env = system.gate(self.system, priority), self._env | system.environment(priority)
        return self._session.standby(f"{self.system}-{program[:-1]}", program, imports, gate, env)


def _request(server: str, samples: int, seed: int) -> Json:
    # Tokens come fast, and the trainer's speed needs a window of several steps. No p99 of the copier is judged.
    counts = {"decoder": 3 * samples, "generate": max(samples, 160), "copier": 60}
    return {"name": server, "samples": counts.get(server, samples), "seed": seed}
