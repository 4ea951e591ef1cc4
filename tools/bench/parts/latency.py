"""Each server beside its trainers, under each system. tools/bench/cases.py has the cases and their targets."""

import contextlib
import math
import statistics
from collections.abc import Iterator

from tools.bench import cases, mps
from tools.bench.cases import Case, Limits
from tools.bench.chart import Bar, latency_chart
from tools.bench.report import Report, Table, Target, ranged
from tools.bench.session import Session
from tools.bench.systems import SERVERS, SYSTEMS, TRAINERS
from tools.bench.team import Team
from tools.rig.child import Json
from tools.rig.stats import Service, percentile, service
from tools.rig.workers import NEVER_RESTING

ORDER = 10
CASES = cases.CASES
# How far a latency may lie over that of the build named by `--against`. Two runs of one build differ by about this.
_NOISE = {"p50": 1.02, "p99": 1.05}


def measure(session: Session, result: Json) -> None:
    # Stretches by "SYSTEM CASE" and "SYSTEM SERVER"; rates by "SYSTEM TRAINER".
    result |= {"beside": {}, "servers_alone": {}, "trainers_alone": {}}
    # MPS comes last and has baselines of its own. Its server stays on the card once a client has started it.
    for baseline in ("time-slicing", "mps"):
        if systems := [name for name in session.options.systems if SYSTEMS[name].baseline == baseline]:
            with session.attempt(f"the {baseline} phase"), contextlib.ExitStack() as stack:
                stack.callback(session.stop)
                env = stack.enter_context(mps.daemon(session)) if baseline == "mps" else {}
                _Phase(session, result, baseline, env).run([name for name in systems if name != baseline])


class _Phase:
    """The baseline has the card first, then each other system in turn. In a full run the baseline has it again at the
    end, and takes half of its samples alone each time, since the GPU slows as it warms."""

    def __init__(self, session: Session, result: Json, baseline: str, env: dict[str, str]) -> None:
        self._session, self._result, self._baseline, self._env = session, result, baseline, env
        self._options = session.options

    def run(self, others: list[str]) -> None:
        chosen = [case for name, case in CASES.items() if name in self._options.cases]
        if not chosen:
            return
        first = self._team(self._baseline, list(dict.fromkeys(case.without_cugate() for case in chosen)))
        teams = [self._team(system, chosen) for system in others]
        again = bool(others) and not self._options.quick
        last = Team(self._session, self._baseline, first.cases, self._env, three=False) if again else None
        self._session.await_standbys()
        samples = math.ceil(self._options.samples / (2 if again else 1))
        with self._turn(first):
            self._load(first)
            self._alone(first, samples, seed=0)
            if self._baseline in self._options.systems:
                self._beside(first)
        for team in teams:
            with self._turn(team):
                self._load(team)
                self._beside(team)
        if last:
            with self._turn(last):
                self._load(last)
                self._alone(last, samples, seed=1)

    def _team(self, system: str, wanted: list[Case]) -> Team:
        three = system in self._options.systems and any(case.company == "three" for case in wanted)
        return Team(self._session, system, wanted, self._env, three)

    @contextlib.contextmanager
    def _turn(self, team: Team) -> Iterator[None]:
        """A system that fails leaves the card, and the others go on."""
        with self._session.attempt(team.system):
            yield
            team.end()
            return
        team.end(kill=True)

    def _load(self, team: Team) -> None:
        for name, error in team.load().items():
            self._session.fail(f"{team.system}: {name} could not be built: {error}")
        self._session.progress(f"loaded: {team.system}")

    def _alone(self, team: Team, samples: int, seed: int) -> None:
        for server in dict.fromkeys(case.server for case in team.cases):
            stretch = team.serve_alone(server, samples, seed)
            self._result["servers_alone"].setdefault(f"{team.system} {server}", []).append(stretch)
            self._session.progress(f"{team.system} {server} alone: {_percentiles(stretch)}")
        for trainer in dict.fromkeys(case.trainer for case in team.cases):
            rate = team.train_alone(trainer)
            self._result["trainers_alone"].setdefault(f"{team.system} {trainer}", []).append(rate)
            self._session.progress(f"{team.system} {trainer} trainer alone: {1000 / rate:.1f} ms a step")

    def _beside(self, team: Team, may_restart: bool = True) -> None:
        """After a case fails, its processes are in an unknown state. Fresh ones take the other cases, once."""
        for index, case in enumerate(team.cases):
            with self._session.attempt(f"{team.system} {case.name}"):
                self._serve(team, case)
                continue
            team.end(kill=True)
            if may_restart and (rest := team.cases[index + 1 :]):
                fresh = self._team(team.system, rest)
                with self._turn(fresh):
                    self._session.await_standbys()
                    self._load(fresh)
                    self._beside(fresh, may_restart=False)
            return

    def _serve(self, team: Team, case: Case) -> None:
        samples = self._options.samples if SYSTEMS[team.system].cugate else self._options.rival_samples
        stretch = team.serve(case, samples)
        self._result["beside"][f"{team.system} {case.key}"] = [stretch]
        text = _percentiles(stretch)
        if got := _services(self._result, case).get(team.system):
            text += f" = {got.p50:.3f}x, {got.p99:.3f}x; trainer {got.speed:.1%}, of the rest {_kept(case, got)}"
        if stretch["warm_up_us"]:
            text += f"; worst in the warm-up {max(stretch['warm_up_us'])} us"
        self._session.progress(f"{team.system} {case.name}: {text}")


def _percentiles(stretch: Json) -> str:
    return ", ".join(f"p{percent} {percentile(stretch['latencies_us'], percent)} us" for percent in (50, 90, 99))


def _kept(case: Case, got: Service) -> str:
    return "-" if case.server in NEVER_RESTING else f"{got.kept:.1%}"


def _services(result: Json, case: Case) -> dict[str, Service]:
    services = {}
    for name, system in SYSTEMS.items():
        stretches = result.get("beside", {}).get(f"{name} {(case if system.cugate else case.without_cugate()).key}")
        alone = result.get("servers_alone", {}).get(f"{system.baseline} {case.server}")
        rate = result.get("trainers_alone", {}).get(f"{system.baseline} {case.trainer}")
        if stretches and alone and rate:
            services[name] = service(stretches, alone, statistics.mean(rate))
    return services


def _latency(got: Service | None, figure: str) -> float | None:
    if not got:
        return None
    return got.p50 if figure == "p50" else got.p99 if got.sound_p99 else None


def _targets(label: str, limits: Limits, ours: Service | None, rivals: dict[str, Service]) -> Iterator[Target]:
    for figure, limit in [("p50", limits.p50), ("p99", limits.p99)]:
        if limit:
            value = _latency(ours, figure)
            yield Target(f"{label}: {figure}", value, "{:.3f}x", high=limit)
            # No system slows the copier, so only noise would say which is best.
            if not limits.speed or limits.p99:
                best = min(filter(None, (_latency(rival, figure) for rival in rivals.values())), default=None)
                against = " and ".join(rivals) or "the others"
                yield Target(f"{label}: {figure} against {against}", best and value, "{:.3f}x", high=best)
    if limits.kept:
        yield Target(f"{label}: trainer's share of the rest", ours.kept if ours else None, "{:.1%}", low=limits.kept)
    if limits.speed:
        yield Target(f"{label}: trainer's speed", ours.speed if ours else None, "{:.1%}", low=limits.speed)


def _against_other_build(case: Case, services: dict[str, Service]) -> Iterator[Target]:
    for figure, noise in _NOISE.items():
        if theirs := _latency(services.get("against"), figure):
            label = f"{case.label}, cugate: {figure} against the other build"
            yield Target(label, _latency(services.get("cugate"), figure), "{:.3f}x", high=theirs * noise)


def _alone(result: Json) -> list[Table]:
    note = "The baselines, without cugate. Those under MPS serve both MPS systems."
    servers = Table("Servers alone", note, ["server", "MPS", "samples", "p50 ms", "p99 ms", "busy"])
    for key, stretches in result.get("servers_alone", {}).items():
        system, name = key.split()
        alone = service(stretches, stretches, 1)
        busy = sum(each["busy_seconds"] for each in stretches) / sum(each["seconds"] for each in stretches)
        figures = [*alone.cells()[:3], f"{busy:.0%}"]
        servers.rows.append([SERVERS[name], "yes" if SYSTEMS[system].mps else "no", *figures])
    trainers = Table("Trainers alone", "Median and range over the run.", ["trainer", "MPS", "steps/s"])
    for key, measured in result.get("trainers_alone", {}).items():
        system, name = key.split()
        trainers.rows.append([TRAINERS[name], "yes" if SYSTEMS[system].mps else "no", ranged(measured, "{:.2f}")])
    return [servers, trainers]


def _first_tokens(result: Json) -> list[Table]:
    note = "The time to a reply's first token, which the figures above leave out, and to its last."
    table = Table(
        "The decoder's replies", note, ["system and case", "replies", "first p50 ms", "worst", "mean reply ms"]
    )
    for key, stretches in (result.get("servers_alone", {}) | result.get("beside", {})).items():
        firsts = [us for stretch in stretches for us in stretch.get("firsts_us", [])]
        if key.split()[1] == "decoder" and firsts:
            whole = sum(stretch["busy_seconds"] for stretch in stretches) * 1e6 / len(firsts)
            figures = [f"{us / 1000:.2f}" for us in (percentile(firsts, 50), max(firsts), whole)]
            table.rows.append([key, str(len(firsts)), *figures])
    return [table] if table.rows else []


def report(result: Json) -> Report:
    table = Table(
        "A server beside a trainer",
        "The latency of the decoder and of generate is the time between two tokens. The last two columns are the"
        " trainers' speed as a share of one's speed alone, and as a share of the time that the server leaves. An outsider"
        " is a program without cugate; the rows of time-slicing and MPS beside one repeat those without.",
        ["case", "system", "samples", "p50 ms", "p99 ms", "p50", "p99", "trainer", "of the rest"],
    )
    made = Report([table, *_first_tokens(result), *_alone(result)])
    groups: dict[str, list[Bar]] = {}
    for case in CASES.values():
        services = _services(result, case)
        if case.company == "idle" and not any(SYSTEMS[name].cugate for name in services):
            services = {}
        for name, got in services.items():
            table.rows.append([case.label, name, *got.cells(), f"{got.speed:.1%}", _kept(case, got)])
            caption = f"{got.p50:.2f}x, {got.p99:.2f}x; trainer at {got.speed:.0%}"
            groups.setdefault(case.label, []).append(Bar(name, got.p50, got.p99, caption))
        rivals = {name: rival for name, rival in services.items() if not SYSTEMS[name].cugate}
        for name, limits in [("cugate", case.limits), ("cugate-mps", case.under_mps)]:
            made.targets += _targets(f"{case.label}, {name}", limits, services.get(name), rivals)
        made.targets += _against_other_build(case, services)
    if groups:
        made.charts["latency.svg"] = latency_chart(groups)
    return made
