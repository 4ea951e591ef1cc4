"""Which settings are in force, and how they change while programs run."""

import json
import os
import signal

from gating import ONE_PERMIT, PATIENT, hold, knock, member, ready
from harness import BUILD, until


def permits(world):
    return json.loads(world.cugate("status", "--json").stdout)["gpus"][0]["permits"]


def test_the_first_record_has_the_settings_and_their_origins_but_no_arguments(world):
    path = world.config('[gate]\nquantum = "5 MS"\n[[profile]]\nname = "serve"\nmatch = "*--serve*"\nweight = 2')
    puppet = ready(world, args=["--serve", "--token=secret"], CUGATE_PRIORITY="low")
    assert puppet.exit() == 0
    first = world.logs()[0]
    assert (first["event"], first["profile"]) == ("attach", "serve")
    assert first["settings"]["gate.quantum"] == {"value": '"5ms"', "from": f"{path}:2"}
    assert first["settings"]["weight"] == {"value": "2", "from": f"{path}:6"}
    assert first["settings"]["priority"] == {"value": '"low"', "from": "CUGATE_PRIORITY"}
    assert first["settings"]["linger"]["from"] == "built-in"
    assert "secret" not in json.dumps(world.logs())


def test_an_edit_reaches_running_processes_and_a_bad_one_changes_nothing(world):
    path = world.config(ONE_PERMIT)
    holder, other = ready(world), ready(world)
    hold(world, holder)
    ran = knock(world, other)
    world.config('[gate]\npermits = "two"')
    (complaint,) = until(lambda: world.logs("config", pid=other.pid))
    assert f"{path}:2" in complaint["error"]
    assert (permits(world), ran.value) == (1, 0)

    world.config('[gate]\npermits = 2\nmax_wait = "10m"\n[defaults]\nstream_priority = -1')
    until(lambda: ran.value)
    changed = until(lambda: world.logs("config", pid=other.pid, level="info"))[0]["changed"]
    assert set(changed) == {"gate.permits", "stream_priority"}
    assert other("cu.priority(cu.stream())") == -1


def test_the_oldest_process_sets_the_gpu_wide_keys_and_a_newcomer_logs_both_values(world):
    world.config(ONE_PERMIT)
    first = ready(world)
    (own := world.path / "own.toml").write_text('[gate]\npermits = 3\nmax_wait = "10m"')
    newcomer = ready(world, CUGATE_CONFIG=own)
    (record,) = until(lambda: world.logs("config"))
    assert (record["key"], record["ours"], record["board"]) == ("gate.permits", "3", "1")
    own.write_text('[gate]\npermits = 4\nmax_wait = "10m"')
    until(lambda: world.logs("config", ours="4"))
    assert permits(world) == 1

    first.kill(), newcomer.kill()
    ready(world, CUGATE_CONFIG=own)
    assert permits(world) == 4


def own_config(world, name, text):
    (path := world.path / name).write_text(text)
    return path


def test_gpu_wide_keys_follow_the_process_that_stays(world):
    first = ready(world, CUGATE_CONFIG=own_config(world, "first.toml", "gate.permits = 1"))
    ready(world, CUGATE_CONFIG=(own := own_config(world, "second.toml", "gate.permits = 3")))
    assert permits(world) == 1
    assert first.exit() == 0
    until(lambda: permits(world) == 3)
    own.write_text("gate.permits = 4")
    until(lambda: permits(world) == 4)


def test_a_restart_changes_a_gpu_wide_key_that_nobody_else_sets(world):
    own = own_config(world, "server.toml", "gate.permits = 1")
    server = ready(world, CUGATE_CONFIG=own)
    ready(world)
    server.kill()
    own.write_text("gate.permits = 2")
    ready(world, CUGATE_CONFIG=own)
    assert permits(world) == 2


def test_an_edit_of_a_shared_file_applies_while_the_oldest_process_is_stopped(world):
    world.config("gate.permits = 1")
    oldest, _ = ready(world), ready(world)
    os.kill(oldest.pid, signal.SIGSTOP)
    world.config("gate.permits = 2")
    until(lambda: permits(world) == 2)


def test_processes_that_join_together_agree_on_the_gpu_wide_keys(world):
    texts = ["gate.permits = 5", "gate.preempt = false", 'gate.quantum = "7ms"']
    puppets = [world.start(CUGATE_CONFIG=own_config(world, f"{n}.toml", text)) for n, text in enumerate(texts)]
    for joining in [puppet.begin("cu.context()") for puppet in puppets]:
        joining.result()

    def rules():
        gpu = json.loads(world.cugate("status", "--json").stdout)["gpus"][0]
        return gpu["permits"], gpu["preempt"], gpu["quantum_us"]

    until(lambda: rules() == (5, False, 7000))


def test_set_beats_the_environment_and_outlasts_an_edit(world):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world, CUGATE_PRIORITY="low")
    hold(world, server)
    ran = knock(world, trainer)
    assert world.cugate("set", trainer.pid, "priority=90").returncode == 0
    until(lambda: ran.value)
    world.config(PATIENT + "[defaults]\nweight = 3")
    until(lambda: member(world, trainer)["weight"] == 3)
    assert member(world, trainer)["priority"] == 90


def test_an_edit_changes_min_share_and_time_slices(world):
    world.config("")
    puppet = ready(world)
    assert member(world, puppet)["min_share"] == 0 and "time slices" not in world.cugate("status").stdout
    world.config('gate.time_slices = false\ndefaults.min_share = "25%"')
    until(lambda: member(world, puppet)["min_share"] == 0.25)
    until(lambda: ", no time slices;" in world.cugate("status").stdout)
    assert json.loads(world.cugate("status", "--json").stdout)["gpus"][0]["time_slices"] is False


def test_the_flags_for_shares_reach_the_board(world):
    flags = ["--min-share", "12.5%", "--max-share", "60%", "--weight", "3", "--group", "sweep"]
    found = member(world, ready(world, preload=False, prefix=[BUILD / "bin/cugate", "run", *flags, "--"]))
    assert [found[key] for key in ("min_share", "max_share", "weight", "group")] == [0.125, 0.6, 3, "sweep"]
    done = world.cugate("run", "--min-share", "70%", "--max-share", "60%", "--", "true")
    assert done.returncode == 2 and "--min-share: min_share (70%) is above max_share (60%, --max-share)" in done.stderr


def test_a_swapped_symlink_reaches_a_program_that_run_started(world):
    """As Kubernetes updates a ConfigMap. The file is as Notepad saves it."""
    mount = world.path / "mount"

    def publish(weight):
        (version := mount / f"..{weight}").mkdir(parents=True)
        (version / "config.toml").write_text(f"[Defaults]\nWeight = {weight}\n", "utf-8-sig", newline="\r\n")
        (mount / "..next").symlink_to(version.name)
        (mount / "..next").replace(mount / "..data")

    publish(2)
    (mount / "config.toml").symlink_to("..data/config.toml")
    puppet = ready(world, preload=False, prefix=[BUILD / "bin/cugate", "run", "--config", mount / "config.toml", "--"])
    assert member(world, puppet)["weight"] == 2
    publish(3)
    until(lambda: member(world, puppet)["weight"] == 3)


def test_a_board_directory_from_an_environment_file_is_the_same_one(world):
    home = {"HOME": world.board_dir.parent}
    spellings = [f"{world.board_dir}\r", f" {world.board_dir} ", f"~/{world.board_dir.name}"]
    for puppet in [ready(world, CUGATE_DIR=spelling, **home) for spelling in spellings]:
        assert member(world, puppet)
