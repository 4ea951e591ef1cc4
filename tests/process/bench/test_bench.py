"""The benchmark's arithmetic, verdicts, pages and care for its children. The figures here are made up."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness.world import BUILD

from tools.bench.parts import discover
from tools.bench.report import Target
from tools.bench.session import in_turn
from tools.rig.child import Child, Failure
from tools.rig.rig import ROOT, Gate, Rig
from tools.rig.stats import percentile, service, steps_between

PHASES = [f"{phase}_us" for phase in ("duration", "drain", "create", "map", "copy")]


def stretch(us, samples=500, steps=0):
    """Ten seconds of requests that all take the same time."""
    busy = us * samples / 1e6
    return {"latencies_us": [us] * samples, "requests": samples, "seconds": 10, "busy_seconds": busy, "steps": steps}


def latency_result(samples=500):
    beside = {"time-slicing": (8000, 80), "mps": (6000, 87), "cugate": (4200, 77), "cugate-mps": (6200, 70)}
    return {
        "servers_alone": {f"{system} encoder": [stretch(4000, samples)] for system in ("time-slicing", "mps")},
        "trainers_alone": {"time-slicing eager": [10], "mps eager": [10]},
        "beside": {f"{name} encoder eager": [stretch(us, samples, steps)] for name, (us, steps) in beside.items()},
    }


def verdicts(part, result):
    return {target.case: target.verdict for target in discover()[part].report(result).targets}


def bench(*arguments):
    command = [ROOT / "tools/bench/run", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def test_a_percentile_is_a_measured_value():
    values = list(range(500, 0, -1))
    assert [percentile(values, percent) for percent in (0, 50, 99, 100)] == [1, 250, 495, 500]


def test_steps_count_in_parts():
    assert steps_between([0, 1, 3, 4], 0.5, 3.25) == pytest.approx(1.75)
    assert steps_between([0, 1, 3, 4], 0, 4) == 3
    with pytest.raises(Failure, match="whole of the window"):
        steps_between([0, 1], 0.5, 1.5)


def test_a_slowed_server_does_not_excuse_the_trainer():
    got = service([stretch(8000, steps=60)], [stretch(4000)], trainer_rate=10)
    assert (got.p50, got.speed, got.kept) == pytest.approx((2, 0.6, 0.75))


def test_turns_reverse():
    assert "".join(name for _, name in in_turn("ab", 3)) == "abbaab"


def test_bounds_are_inclusive():
    got = [Target("case", value, "{}", low=1, high=2).verdict for value in (0.9, 1, 2, 2.1, None)]
    assert got == ["MISSED", "met", "met", "MISSED", "not measured"]


def test_latency_verdicts():
    case = "4 ms server, eager trainer, "
    judged = {name.removeprefix(case): verdict for name, verdict in verdicts("latency", latency_result()).items()}
    for figure in ("p50", "p99", "p50 against time-slicing and mps", "trainer's share of the rest"):
        assert (judged[f"cugate: {figure}"], judged[f"cugate-mps: {figure}"]) == ("met", "MISSED")
    assert judged["decoder, graph trainer, cugate: p50"] == "not measured"


@pytest.mark.parametrize(
    ("key", "us", "steps", "expected"),
    [
        ("encoder long", 4300, 77, {"p50": "MISSED", "p99": "met", "trainer's share of the rest": "met"}),
        ("encoder eager idle", 4500, 77, {"p99": "MISSED"}),
        ("encoder eager three", 4700, 71, {"p99": "met", "trainer's share of the rest": "MISSED"}),
        ("uploading uploading", 4550, 0, {"p99": "met"}),
        ("generate eager", 4350, 24, {"p50": "met", "p99": "met", "trainer's speed": "MISSED"}),
        ("copier eager", 4000, 91, {"p50": "met", "trainer's speed": "met"}),
    ],
)
def test_each_case_has_targets_of_its_own(key, us, steps, expected):
    server, trainer, *_ = key.split()
    result = {
        "servers_alone": {f"time-slicing {server}": [stretch(4000)]},
        "trainers_alone": {f"time-slicing {trainer}": [10]},
        "beside": {f"cugate {key}": [stretch(us, steps=steps)]},
    }
    judged = verdicts("latency", result).items()
    assert {name.split(": ")[1]: verdict for name, verdict in judged if verdict != "not measured"} == expected


@pytest.mark.parametrize(
    ("us", "expected"), [(4200, ["met", "met"]), (4050, ["MISSED", "met"]), (3900, ["MISSED"] * 2)]
)
def test_latency_against_another_build(us, expected):
    result = latency_result()
    result["beside"]["against encoder eager"] = [stretch(us)]
    assert [verdict for name, verdict in verdicts("latency", result).items() if "other build" in name] == expected


def test_a_p99_of_few_samples_is_not_judged():
    judged = verdicts("latency", latency_result(samples=499))
    assert {verdict for name, verdict in judged.items() if "p99" in name} == {"not measured"}
    assert judged["4 ms server, eager trainer, cugate: p50"] == "met"


@pytest.mark.parametrize(
    ("part", "result", "expected"),
    [
        ("kernels", {"unmodified": [100], "rule": [80], "written": [75]}, ["met", "MISSED"]),
        ("training", {"eager alone": {"plain": [10, 10], "cugate": [9.9]}}, ["MISSED"]),
        ("training", {"eager beside an idle server": {"plain": [10], "cugate": [9.9]}}, ["met"]),
        (
            "overhead",
            {"plain": [{"launch_us": 2, "start_ms": 300}], "cugate": [{"launch_us": 2.4, "start_ms": 310}]},
            ["MISSED", "met"],
        ),
        (
            "shares",
            {
                "gpu-bound": {"alone": [50], "plain": [[23, 23]], "cugate": [[24, 25]]},
                "weighted": [38, 11],
                "capped": [16],
            },
            ["met", "MISSED", "met"],
        ),
        (
            "shares",
            {"gpu-bound": {"alone": [50], "plain": [[23, 23]], "cugate": [[24, 24]], "against": [[24, 25]]}},
            ["met", "MISSED"],
        ),
        ("training", {"eager alone": {"plain": [10], "cugate": [9.96], "against": [10]}}, ["met", "MISSED"]),
        (
            "overhead",
            {"plain": [{"launch_us": 2}], "cugate": [{"launch_us": 2.25}], "against": [{"launch_us": 2.1}]},
            ["met", "MISSED"],
        ),
        (
            "fairness",
            {
                "alone": {"time-slicing": 100},
                "together": {
                    "cugate min-share": [72, 24],
                    "cugate group-cap": [9] * 8,
                    "cugate no-preempt": [75, 20],
                    "cugate outsider-equals": [22, 22, 38],
                    "against outsider-equals": [23, 23, 45],
                },
            },
            ["met", "MISSED", "met", "met", "MISSED"],
        ),
        (
            "graphs",
            {f"cugate {n}": [{"instantiate_ms": n, "first_ms": n * n, "later_ms": 1}] for n in (1_000, 10_000)},
            ["MISSED"],
        ),
        (
            "lending",
            {
                "notebook": {"alone": 1, "load": 4.5, "cell_after": 1.9},
                "growing": {"sized": [5] * 3 + [10] * 3, "queued": [4] * 5 + [13.5]},
                "jax-first": {
                    name: {"load": 1, "bytes": 1, "steps": 9, "longest": s} for name, s in (("jax", 1), ("pytorch", 4))
                },
            },
            ["MISSED", "met", "met", "MISSED", "MISSED"],
        ),
        ("spill", {"moves": {"cold": [dict.fromkeys(PHASES, 1000) | {"bytes": 11_000_000}]}}, ["MISSED"]),
        (
            "gpu_time",
            {
                "eager": {"steps": 10, "step_us": 100, "gpu_us": 1100},
                "long": {"steps": 10, "step_us": 100, "gpu_us": 800},
            },
            ["met", "MISSED"],
        ),
    ],
)
def test_other_verdicts(part, result, expected):
    assert [verdict for verdict in verdicts(part, result).values() if verdict != "not measured"] == expected


def reply(ms, tokens=range(128)):
    return {"tokens": list(tokens), "at": [ms * (index + 1) / 1000 for index in range(len(tokens))]}


def test_llama_verdicts():
    whole = {"layers": [29, 29], "blocks": [9, 9], "step": {"value": "1", "seconds": 1}, "replies": [reply(3)]}
    result = {
        "link": 50,
        "bare server_first": whole | {"blocks": [2, 9]},
        "spill server_first": whole | {"switches": [{"seconds": 2.5, "bytes": 100}]},
        "spill painter_first": whole
        | {"layers": [28, 29], "replies": [reply(3, [0, 1, 7])], "switches": [{"seconds": 2.7, "bytes": 100}]},
        "alone": {"bare": [reply(3)] * 4, "cugate": [reply(3.06)] * 4},
        "trainer_alone": 10,
        "beside": {"high": {"replies": [reply(3.45)] * 4, "trainer": 1}, "linger": {"replies": [reply(3.2)]}},
    }
    judged = verdicts("llama", result)
    assert [case.split(", ", 1)[-1] for case, verdict in judged.items() if verdict == "MISSED"] == [
        "generator first: layers on the GPU",
        "generator first: tokens as without cugate",
        "generator first: a switch, of its bytes (out and in) over the link's speed",
        "llama.cpp alone: a reply longer by",
        "--priority high: p50",
    ]
    assert list(judged.values()).count("not measured") == 1


@pytest.mark.parametrize("part", discover())
def test_nothing_measured_meets_nothing(part):
    assert set(verdicts(part, {}).values()) <= {"not measured"}


def test_pages_come_from_the_json_alone(tmp_path):
    results = {"format": 1, "date": "2026-01-01", "seconds": 1, "command": "run", "machine": {"gpu": "<b>|\x1b"}}
    results |= {"parts": {"latency": latency_result()}, "failures": ["mps: a|b\nmore"]}
    (tmp_path / "results.json").write_text(json.dumps(results))
    done = bench("--render", tmp_path / "results.json", "--out", tmp_path)
    page = (tmp_path / "results.md").read_text()
    assert done.returncode == 1 and page in done.stdout
    assert "\\<b>\\| " in page and "mps: a\\|b" in page
    row = "| 4 ms server, eager trainer | cugate | 500 | 4.20 | 4.20 | 1.05x | 1.05x | 77.0% | 96.2% |"
    assert row in " ".join(page.split())
    assert "1.05x, 1.05x; trainer at 77%" in ElementTree.parse(tmp_path / "latency.svg").getroot().itertext()


def test_bad_input_is_named(tmp_path):
    (tmp_path / "other.json").write_text("[]")
    for arguments, cause in [
        ([tmp_path], "bin/cugate is missing"),
        ([BUILD, "--against", tmp_path], "bin/cugate is missing"),
        ([BUILD, "--cases", "encoder"], "encoder-eager"),
        ([BUILD, "--llama", tmp_path], "tools/bench/build-llama makes one"),
        ([tmp_path, "--set", "quantum"], "NAME=VALUE"),
        (["--render", tmp_path / "other.json"], "not a results file"),
    ]:
        done = bench(*arguments, "--out", tmp_path)
        assert done.returncode == 2 and cause in done.stderr


def test_another_build_has_its_own_board_and_none_of_the_settings(tmp_path):
    for name in ("bin/cugate", "lib/libcugate.so"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).symlink_to(BUILD / name)
    show = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    with Rig(BUILD, settings={"gate.preempt": "false"}, against=tmp_path) as rig:
        ours, theirs = (rig.start("job", show, Gate(preload=True, against=other)).read() for other in (False, True))
        assert [Path(env["CUGATE_CONFIG"]).read_text() for env in (ours, theirs)] == ["gate.preempt = false\n", ""]
    assert ours["CUGATE_DIR"] != theirs["CUGATE_DIR"]
    assert [Path(env["LD_PRELOAD"]).parents[1] for env in (ours, theirs)] == [BUILD, tmp_path]


def test_chosen_cases_run_and_one_that_cannot_costs_the_others_nothing(world):
    """On the simulated driver, with a stand-in for PyTorch and none for transformers."""
    cases = ["--cases", "generate-eager", "encoder-eager-three", "no-preempt"]
    command = [ROOT / "tools/bench/run", BUILD, "--quick", "--samples", "5", *cases, "--out", world.path]
    done = world.run(*command, timeout=90, PYTHON=sys.executable, PYTHONPATH=Path(__file__).parent / "standins")
    results = json.loads((world.path / "results.json").read_text())
    failures = [failure.split(":")[:2] for failure in results["failures"]]
    assert done.returncode == 1
    assert failures == [[system, " generate could not be built"] for system in ("time-slicing", "cugate")]
    ((name, (served,)),) = results["parts"]["latency"]["beside"].items()
    assert (name, len(served["latencies_us"])) == ("cugate encoder eager three", 5)
    assert served["steps"] > 0 and served["warm_up_us"]
    assert [len(speeds) for speeds in results["parts"]["fairness"]["together"].values()] == [2]


def test_the_lending_cases_run_with_their_flags(world):
    """On the simulated driver, with a stand-in for the frameworks' workers."""
    script = f"""
import sys
from tools.bench.__main__ import main
from tools.bench.parts import lending
real, holder = lending.worker, {str(Path(__file__).parent / "standins/holder.py")!r}
lending.worker = lambda name: real(name) if name == "mover" else [sys.executable, holder, name]
lending._BOTH_BUSY_SECONDS = 0.2
sys.exit(main())
"""
    command = [sys.executable, "-c", script, BUILD, "--parts", "lending", "--out", world.path]
    done = world.run(*command, timeout=150, PYTHONPATH=ROOT, CUGATE_SIM_MEMORY=160 << 20)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads((world.path / "results.json").read_text())["parts"]["lending"]
    assert "not measured" not in verdicts("lending", result).values()
    assert all(result[case]["spills"]["bytes"] for case in ("notebook", "cells-first", "jax-first", "jax-second"))


def test_a_failed_child_is_quoted(tmp_path):
    child = Child("job", ["/bin/sh", "-c", "echo '{\"a\": 1}'; echo no memory >&2; exit 3"], {}, tmp_path / "stderr")
    with pytest.raises(Failure, match=r"(?s)job .*exit status 3.*'a': 1.*no memory"):
        child.finish()
    child.close()


def test_a_hung_child_is_ended(tmp_path):
    child = Child("job", [sys.executable, "-c", "import signal; signal.pause()"], {}, tmp_path / "stderr")
    with pytest.raises(Failure, match="did not end in time"):
        child.finish(0.05)
    assert child.wait(30)
    child.close()
