"""`cugate set`."""

import json

import pytest
from gating import ready
from harness import until


def on_each_gpu(world, puppet, key):
    gpus = json.loads(world.cugate("status", "--json").stdout)["gpus"]
    return [process[key] for gpu in gpus for process in gpu["processes"] if process["pid"] == puppet.pid]


def test_changes_are_in_force_on_return_and_default_undoes_them(world):
    puppet, bystander = ready(world, CUGATE_PRIORITY="low"), ready(world)
    result = world.cugate("set", puppet.pid, "Priority=HIGH", "weight=2.5", "max-share = 30 %")
    assert result.returncode == 0 and f"[{puppet.pid}] now has priority" in result.stdout
    assert [on_each_gpu(world, puppet, key) for key in ("priority", "weight", "max_share")] == [[50], [2.5], [0.3]]
    assert on_each_gpu(world, bystander, "priority") == [0]
    assert world.cugate("set", puppet.pid, "priority=default").returncode == 0
    assert [on_each_gpu(world, puppet, key) for key in ("priority", "weight")] == [[-50], [2.5]]
    until(lambda: "weight = 2.5" in world.cugate("log", "--event", "config").stdout)


def test_it_says_the_value_that_applies(world):
    puppet = ready(world)
    assert (
        "max_share = 33.3%, weight = 1.235"
        in world.cugate("set", puppet.pid, "max_share=33.33%", "weight=1.2346").stdout
    )
    assert [on_each_gpu(world, puppet, key) for key in ("max_share", "weight")] == [[0.333], [1.235]]


def test_min_share_is_given_lifted_and_taken_back(world):
    world.env["CUGATE_SIM_GPUS"] = "2"
    puppet = ready(world, CUGATE_MIN_SHARE="10%")
    for value, share in [("25%", 0.25), ("none", 0), ("default", 0.1), ("0%", 0), ("30%", 0.3)]:
        assert world.cugate("set", puppet.pid, f"min_share={value}").returncode == 0
        assert on_each_gpu(world, puppet, "min_share") == [share]
    puppet("cu.context(1); cu.spin(1)")
    assert world.cugate("set", puppet.pid, "weight=2").returncode == 0
    assert on_each_gpu(world, puppet, "min_share") == [0.3, 0.3]


def test_min_share_never_passes_max_share(world):
    puppet = ready(world, CUGATE_MIN_SHARE="20%", CUGATE_MAX_SHARE="30%")

    def shares():
        return [on_each_gpu(world, puppet, key)[0] for key in ("min_share", "max_share")]

    for assignment, least, most in [("min_share=40%", 40, 30), ("max_share=10%", 20, 10)]:
        result = world.cugate("set", puppet.pid, assignment)
        assert result.returncode == 2 and f"min_share ({least}%) would be above max_share ({most}%)" in result.stderr
    assert shares() == [0.2, 0.3]
    assert world.cugate("set", puppet.pid, "min_share=40%", "max_share=50%").returncode == 0
    assert shares() == [0.4, 0.5]
    assert world.cugate("set", puppet.pid, "max_share=default").returncode == 0
    assert shares() == [0.3, 0.3]
    until(lambda: "lowered to max_share" in world.cugate("log", "--event", "config").stdout)


def test_a_raised_priority_takes_the_gpu(world):
    world.config('[gate]\npermits = 1\nmax_wait = "1h"')
    holder, waiter, go = ready(world, CUGATE_PRIORITY="10"), ready(world), world.word()
    holder(f"cu.await_({go})")
    finished = waiter.begin("cu.spin(1); cu.sync()")
    until(lambda: on_each_gpu(world, waiter, "state") == ["waiting"])
    assert world.cugate("set", waiter.pid, "priority=20").returncode == 0
    finished.result()


def test_a_slot_names_the_process_on_all_its_gpus(world):
    world.env["CUGATE_SIM_GPUS"] = "2"
    first, both = ready(world), ready(world)
    both("cu.context(1); cu.spin(1)")
    assert "slot:0:0" in world.cugate("set", "slot:0", "priority=7").stderr
    assert "on 2 GPUs" in world.cugate("set", "slot:1:0", "priority=7").stdout
    assert (on_each_gpu(world, both, "priority"), on_each_gpu(world, first, "priority")) == ([7, 7], [0])


@pytest.mark.parametrize(
    ("assignment", "said"),
    [
        ("priority=hihg", 'did you mean "high"'),
        ("wieght=2", 'did you mean "weight"'),
        ("max_share=0%", "above 0%"),
        ("max_share=0.01%", "under 0.1%"),
        ("min_share=0.05%", "under 0.1%"),
        ("min_share=25", "not a percentage"),
        ("memory_limit=-1", "not an amount of memory"),
        ("priority", "KEY=VALUE"),
    ],
)
def test_one_wrong_assignment_changes_nothing(world, assignment, said):
    puppet = ready(world)
    result = world.cugate("set", puppet.pid, "weight=3", assignment)
    assert result.returncode == 2 and said in result.stderr
    assert world.cugate("set", puppet.pid, "priority=1").returncode == 0
    assert on_each_gpu(world, puppet, "weight") == [1]


def test_a_wrong_who_says_what_to_do(world):
    ready(world)
    bare = ready(world, preload=False)
    for who, status, said in [("train", 2, "neither a PID"), (0, 1, "write slot:0"), (bare.pid, 1, "without cugate")]:
        result = world.cugate("set", who, "priority=high")
        assert result.returncode == status and said in result.stderr


def test_a_stopped_process_takes_the_change_up_later(world):
    world.config('[gate]\nmax_wait = "100ms"')
    puppet = ready(world)
    puppet.stop()
    until(lambda: on_each_gpu(world, puppet, "state") == ["stopped"])
    result = world.cugate("set", puppet.pid, "priority=high")
    assert result.returncode == 1 and "when it runs again" in result.stderr
    puppet.resume()
    until(lambda: on_each_gpu(world, puppet, "priority") == [50])
