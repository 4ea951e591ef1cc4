"""`set`, `evict`, `top` and `status` among real Unix users."""

import json
import os
import re

import pytest
from gating import member, reach, ready
from harness import until
from server import CUGATE, LIBRARY, UIDS


@pytest.fixture
def lab(server):
    """Two processes of alice's and one of bob's, on one board. Each has a cache to give back."""
    server.set_up()
    programs = [server.start(user) for user in ("alice", "alice", "bob")]
    for program in programs:
        program("cache 8")
    return programs


def priorities(server, programs):
    processes = server.processes()
    return [processes[program.pid]["priority"] for program in programs]


def test_a_user_acts_on_their_own_processes_and_root_on_any(server, lab):
    first, second, bobs = lab
    for words in (["set", bobs.pid, "priority=low"], ["set", "slot:2", "priority=low"], ["evict", "user:bob"]):
        refused = server.cugate("alice", *words, status=1).stderr
        assert refused == f"cugate: actor[{bobs.pid}] belongs to bob; only that user or root can act on it\n"
    assert priorities(server, lab) == [0, 0, 0] and server.processes()[bobs.pid]["memory"] > 0

    server.cugate("alice", "set", first.pid, "priority=-5")
    server.cugate("root", "set", bobs.pid, "priority=-7")
    assert priorities(server, lab) == [-5, 0, -7]
    assert server.cugate("root", "set", f"User: {UIDS['alice']}", "priority=low").stdout.count("now has") == 2
    assert priorities(server, lab) == [-50, -50, -7]
    freed = server.cugate("alice", "evict", "user:alice").stdout
    assert re.findall(r"\[(\d+)\] freed 8 MiB", freed) == [str(first.pid), str(second.pid)]
    assert 'belongs to "carol"' in server.cugate("root", "evict", "user:carol", status=1).stderr


def test_the_log_says_who_acted(server, lab):
    bobs = lab[2]
    server.cugate("bob", "set", bobs.pid, "weight=2")
    server.cugate("root", "set", bobs.pid, "priority=low", SUDO_USER="alice")
    server.cugate("root", "evict", bobs.pid)
    text = until(lambda: "root ran cugate evict" in (text := server.cugate("bob", "log").stdout) and text)
    assert "run by bob: weight = 2\n" in text and 'run by alice as root: priority = "low"\n' in text


def test_from_a_container_the_name_on_the_board_decides(server, lab):
    def set_from_a_container(user, status):
        enter = ["unshare", "--pid", "--fork", "--mount-proc", "setpriv", f"--reuid={user}", "--init-groups"]
        server.run("root", *enter, CUGATE, "set", "slot:2", "priority=low", status=status)
        return priorities(server, lab)[2]

    assert (set_from_a_container("alice", 1), set_from_a_container("bob", 0)) == (0, -50)


def test_a_stopped_process_does_not_spare_the_users_others(world):
    world.config('[gate]\nmax_wait = "100ms"')
    stopped, other = ready(world), ready(world)
    stopped.stop()
    reach(world, stopped, "stopped")
    result = world.cugate("set", f"user:{member(world, other)['user']}", "priority=low")
    assert (result.returncode, member(world, other)["priority"]) == (1, -50)
    assert f"[{stopped.pid}] is stopped" in result.stderr and f"[{other.pid}] now has" in result.stdout


def test_top_sums_and_filters_by_user_and_its_keys_leave_others_alone(server, lab, world, terminal):
    first, second, bobs = lab
    bobs.send(f"busy {world.word()}")
    terminal.open(top=[*server.login("alice"), CUGATE, "top"])
    terminal.shows(r"USER +PROCESSES +WAITING +GPU +MEM +SPILL\n alice +2 +0 +0% +16M +-\n bob +1 +0 +[1-9]\d+% +8M")
    terminal.press("u")
    terminal.shows("2 processes of alice")
    terminal.shows_order(first, second)
    assert "bob" not in terminal.screen()
    terminal.press("-")
    terminal.shows("now has priority = low")
    terminal.press("u")
    for key in "+-ce":
        terminal.press("r")
        until(lambda: "belongs" not in terminal.screen())
        terminal.press(key)
        terminal.shows(rf"\[{bobs.pid}\] belongs to bob")
    assert priorities(server, lab) == [-50, 0, 0]
    terminal.press("U")
    terminal.shows("3 processes by")


def test_top_starts_with_the_user_that_it_is_given(server, lab, terminal):
    terminal.open(top=[*server.login("root"), CUGATE, "top", "--user", UIDS["bob"]])
    terminal.shows("1 process of bob")
    terminal.press("-")
    terminal.shows(rf"\[{lab[2].pid}\] now has priority = low")


def finish(server, user, **env):
    """What a short program says on stderr."""
    return server.run(user, "actor", "open", "spin 10 1", "sync", "exit", LD_PRELOAD=LIBRARY, **env).stderr


def test_boards_apart_are_mentioned_once_by_those_whom_it_concerns(server):
    assert finish(server, "bob") == ""  # his board stays, unused
    service = server.start("svc", CUGATE_PRIORITY="high")
    assert service.errors == "" and "cugate setup" not in server.cugate("svc", "status").stdout
    server.start("alice")
    said = f"in /dev/shm/cugate-{UIDS['alice']}, and priorities and limits do not reach across; have root run `cugate setup`"
    assert said in until(lambda: service.errors)
    assert finish(server, "bob") == ""
    assert finish(server, "bob", CUGATE_MEMORY_LIMIT="1GiB").count("`cugate setup`") == 1

    for command in ("status", "doctor"):
        text = server.cugate("bob", command).stdout
        assert "Programs of alice, svc are on other boards" in text and "CUGATE_DIR" not in text
        assert text.count("`cugate setup`") == 1
    [gpu] = json.loads(server.cugate("alice", "status", "--json").stdout)["gpus"]
    assert gpu["other_boards"] == [f"/dev/shm/cugate-{UIDS['svc']}"]
    for script in ("ls {0}", f"cat {{0}}/{gpu['board'].rpartition('/')[2]}"):
        assert server.run("bob", "sh", "-c", "! " + script.format(f"/dev/shm/cugate-{UIDS['alice']}")).stdout == ""

    server.set_up()
    assert "restart those programs" in finish(server, "alice", CUGATE_PRIORITY="low")
    assert service.errors.count("\n") == 1


def test_a_user_outside_the_group_or_the_directory_gets_a_remedy_that_works(server):
    server.set_up("--user", "alice")
    server.start("alice")
    said = [
        finish(server, "bob"),
        server.cugate("bob", "status", status=1).stderr,
        server.cugate("bob", "doctor", status=1).stdout,
    ]
    for text in said:
        [remedy] = re.findall(r"have root run `(.*)`, and log in again", text)
        assert "CUGATE_DIR" not in text
    server.run("root", *remedy.split(), "--yes")
    assert finish(server, "bob", CUGATE_PRIORITY="high") == ""
    assert "without CUGATE_DIR" in finish(server, "bob", CUGATE_PRIORITY="high", CUGATE_DIR="/dev/shm/mine")


def test_the_logs_of_a_user_who_has_left_do_not_keep_others_from_expiring(server):
    server.set_up()
    names = [
        f"cugate-2020010{day}T000000.000000Z-host-{pid}.0.jsonl" for day, pid in [*((1, n) for n in range(600)), (2, 1)]
    ]
    files = [server.root / "var/log/cugate" / name for name in names]
    for file in files:
        file.touch()
        os.utime(file, (0, 0))
        os.chown(file, UIDS["alice" if file is files[-1] else "carol"], 0)
    assert finish(server, "alice") == ""
    assert [file.exists() for file in files] == [True] * 600 + [False]
