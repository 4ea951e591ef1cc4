"""`cugate status`."""

import json
import re

import pytest
from gating import ONE_PERMIT, hold, knock, member, ready
from harness import PYTHON, GiB, MiB, until
from harness.puppet import INSIDE

CONTAINER = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]


def gpus(world, **env):
    result = world.cugate("status", "--json", **env)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["gpus"]


def reaches(world, puppet, **fields):
    until(lambda: fields.items() <= (member(world, puppet) or {}).items(), what=str(fields))


def row(world, pid, *flags):
    return next(line.split() for line in world.cugate("status", *flags).stdout.splitlines() if str(pid) in line.split())


def test_no_board_and_no_driver_is_no_error(world):
    world.board_dir.rmdir()
    assert gpus(world, CUGATE_SIM_GPUS=0) == []
    result = world.cugate("status", CUGATE_SIM_GPUS=0)
    assert result.returncode == 0 and "No GPU" in result.stdout
    assert not world.board_dir.exists()


def test_gpus_without_a_board_show_the_configs_rules(world):
    assert gpus(world)[0]["permits"] == "auto" and gpus(world)[0]["time_slices"] is True
    world.config('[gate]\npermits = 2\ntime_slices = false\n[memory]\nthreshold = "75%"')
    found = gpus(world, CUGATE_SIM_GPUS=2)
    assert [(gpu["index"], gpu["permits"], gpu["memory_threshold"], gpu["processes"]) for gpu in found] == [
        (index, 2, 6 * GiB, []) for index in (0, 1)
    ]
    assert (found[0]["time_slices"], found[0]["time_slices_seen"]) == (False, False)


def test_a_process_is_listed_until_it_is_killed(world):
    world.config('[gate]\npermits = 1\n[[profile]]\nname = "serve"\npriority = "high"')
    puppet = world.start(CUGATE_PROFILE="serve")
    puppet("cu.context(); cu.spin(100, times=1200); cu.sync()")
    reaches(
        world, puppet, name="serve.py", profile="serve", priority=50, state="idle", launches=1200, time_slice_us=None
    )
    assert gpus(world)[0]["permits"] == 1 and gpus(world)[0]["unmanaged"] == []
    assert {"serve.py", "serve", "high", "idle", "1,200"} <= set(row(world, puppet.pid))
    puppet.kill()
    assert gpus(world)[0]["processes"] == []


def test_boards_are_enough_without_nvml(world):
    puppet = world.start(CUGATE_SIM_MEMORY=3 * GiB)
    puppet("cu.context(); cu.spin(1)")
    (gpu,) = gpus(world, CUGATE_SIM_MEMORY=3 * GiB, CUGATE_SIM_FAIL="nvmlInit_v2:9")
    assert (gpu["index"], gpu["memory_capacity"], gpu["processes"][0]["pid"]) == (None, 3 * GiB, puppet.pid)


def test_states_follow_the_gate(world):
    world.config('[gate]\npermits = 1\nmax_wait = "1h"')
    holder, waiter, go = world.start(CUGATE_PRIORITY="high"), world.start(), world.word()
    holder(f"cu.context(); cu.await_({go})")
    launched = waiter.begin("cu.context(); cu.spin(1); cu.sync()")
    reaches(world, holder, state="running")
    reaches(world, waiter, state="waiting", behind_slot=member(world, holder)["slot"])
    go.set()
    launched.result()
    reaches(world, waiter, state="idle", behind_slot=None)


def test_throttled_and_stopped(world):
    world.config('[gate]\nmax_wait = "100ms"\n[defaults]\nmax_share = "5%"')
    puppet = world.start()
    puppet.begin("cu.context()\nwhile True: cu.spin(2000); cu.sync()")
    reaches(world, puppet, state="throttled", max_share=0.05)
    puppet.stop()
    reaches(world, puppet, state="stopped")


def test_programs_without_cugate_or_on_another_board_are_named(world):
    bare, apart, managed = world.start(preload=False), world.start(CUGATE_DIR=world.shm / "other"), world.start()
    for puppet in (bare, apart, managed):
        puppet("cu.context(); cu.alloc(64 * MiB); cu.spin(1)")
    (gpu,) = gpus(world)
    assert [process["pid"] for process in gpu["processes"]] == [managed.pid]
    assert {(user["pid"], user["memory"]) for user in gpu["unmanaged"]} == {(bare.pid, 64 * MiB), (apart.pid, 64 * MiB)}
    assert gpu["memory_used"] == 192 * MiB
    assert "unmanaged" in row(world, bare.pid)


def test_two_containers_pid_1_are_two_processes_and_neither_is_ours(world):
    if world.run(*CONTAINER, "true").returncode != 0:
        pytest.skip("this machine does not allow PID namespaces")
    for _ in range(2):
        world.start(prefix=CONTAINER)("cu.context(); cu.spin(1)")
    (gpu,) = gpus(world)
    assert [process["pid"] for process in gpu["processes"]] == [1, 1]
    assert all(process["local_pid"] != 1 for process in gpu["processes"]) and gpu["unmanaged"] == []
    result = world.cugate("set", 1, "priority=high")
    assert result.returncode == 1 and "slot:0:0" in result.stderr and "slot:0:1" in result.stderr


def test_names_stay_text(world):
    script = world.path / 'é"\x1b[2J\udcff.py'
    script.write_text(
        "import ctypes, sys\nsys.path.insert(0, sys.argv[1])\nimport cu\ncu.context()\ncu.spin(1)\ninput()"
    )
    world.spawn(PYTHON, script, INSIDE, preload=True)
    (process,) = until(lambda: gpus(world)[0]["processes"])
    assert process["name"] == 'é"\x1b[2J\ufffd.py'
    assert 'é"\\x1b[2J\\xff.py' in world.cugate("status").stdout
    assert r'name="é\"\\x1b[2J\\xff.py"' in world.cugate("metrics").stdout


def test_a_broken_board_is_named_and_hides_no_other(world):
    puppet = world.start()
    puppet("cu.context(); cu.spin(1)")
    (world.board_dir / "GPU-0.board7").write_text("short")
    result = world.cugate("status", "--json")
    assert result.returncode == 1 and "GPU-0.board7 is not a cugate board" in result.stderr
    assert json.loads(result.stdout)["gpus"][0]["processes"][0]["pid"] == puppet.pid


def test_a_namesake_has_its_pid_and_a_groups_limit_is_marked(world):
    world.config(ONE_PERMIT)
    holder, waiter = (
        ready(world, CUGATE_MEMORY_LIMIT="1GiB", CUGATE_GROUP="sweep"),
        ready(world, CUGATE_MEMORY_LIMIT="2GiB"),
    )
    hold(world, holder)
    knock(world, waiter)
    assert re.search(rf"waiting .*% +{holder.pid} serve.py ", world.cugate("status").stdout)
    until(lambda: len({record["pid"] for record in world.logs("sample")}) == 2)
    for words in (["status"], ["status", "--memory"], ["report"]):
        text = world.cugate(*words).stdout
        assert "1.0 GiB shared" in text and "2.0 GiB" in text and text.count("shared") == 1
