"""Exit is prompt when a disk hangs, and when a signal handler calls it from inside a hook."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from gating import PROGRAMS, member, members, ready
from harness import until
from test_namespaces import need, with_mounts


@pytest.fixture
def hung(world):
    """A folder on which every call waits for ever, as on a dead NFS server, and the prefix of a program that sees it.

    It is a FUSE mount that nobody serves.
    """
    (folder := world.path / "hung").mkdir()
    options = "fd=9,rootmode=40000,user_id=0,group_id=0"
    return folder, need(world, *with_mounts(world, f"exec 9<>/dev/fuse; mount -i -t fuse -o {options} none {folder}"))


def point(link, target):
    (draft := link.with_name("draft")).symlink_to(target)
    draft.rename(link)


def is_stuck(puppet):
    return puppet("""any("fuse" in open(f"/proc/self/task/{t}/wchan").read() for t in os.listdir("/proc/self/task"))""")


def test_a_hung_log_disk_holds_up_neither_settings_nor_exit(world, hung):
    folder, prefix = hung
    puppet = ready(world, prefix=prefix, CUGATE_LOG_DIR=folder)
    pid = puppet("cu.spin(10, s); cu.sync(); os.getpid()")
    until(lambda: is_stuck(puppet))
    world.config("defaults.weight = 3")
    until(lambda: members(world)[0]["weight"] == 3)
    assert world.cugate("set", pid, "priority=high").returncode == 0
    assert puppet.exit(7) == 7


def test_a_config_disk_that_hangs_later_holds_up_neither_the_log_nor_exit(world, hung):
    folder, prefix = hung
    point(link := world.path / "link", world.config("").parent)
    puppet = ready(world, prefix=prefix, CUGATE_CONFIG=link / "config.toml")
    point(link, folder)
    until(lambda: is_stuck(puppet))
    assert world.cugate("set", puppet("os.getpid()"), "priority=high").returncode == 0
    until(lambda: world.logs("config", message="changed by cugate set"))
    assert puppet.exit(7) == 7
    assert world.logs("detach")


def test_a_home_that_hangs_from_the_start_costs_one_line(world, hung):
    folder, prefix = hung
    puppet = ready(world, prefix=prefix, XDG_CONFIG_HOME=folder)
    puppet("cu.spin(10, s); cu.sync()")
    assert puppet.exit(7) == 7
    assert re.fullmatch(f"cugate: the disk under {folder}.* has not answered .*running without.*\n", puppet.stderr)
    assert world.logs("join")


@pytest.mark.parametrize("config", ["", "defaults.trace = true"], ids=["default", "trace"])
def test_exit_from_a_signal_handler_under_each_lock_of_a_hook(world, config):
    world.config(config)
    neighbour = ready(world, CUGATE_PRIORITY="high")

    def interrupt(lock):
        return world.run(PROGRAMS / "interrupted", lock, preload=True)

    locks = int(interrupt(0).stdout.split()[0])
    assert locks >= 10
    # Most of these only wait for a lock that is never released, so many can run at once.
    with ThreadPoolExecutor(8 * (os.cpu_count() or 1)) as pool:
        statuses = [done.returncode for done in pool.map(interrupt, range(1, locks + 1))]
    # The count varies a little with the neighbours, so the last moments may not come.
    assert set(statuses) <= {0, 7} and statuses[: locks // 2] == [7] * (locks // 2)
    until(lambda: members(world) and [each["pid"] for each in members(world)] == [neighbour.pid])
    assert member(world, neighbour)["state"] == "idle"
