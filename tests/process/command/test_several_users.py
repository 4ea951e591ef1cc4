"""`set`, `evict`, `top` and `status` among real Unix users."""

import re

import pytest
from gating import member, reach, ready
from harness import until
from server import CUGATE, UIDS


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
