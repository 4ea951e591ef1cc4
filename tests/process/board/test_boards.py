"""Boards that come and go, cannot be joined, or belong to another version."""

import fcntl
import os
import re
import struct
from pathlib import Path

import pytest
from gating import PATIENT, PROGRAMS, hold, member, reach, ready
from harness import until

GPU = "GPU-51c0da00-0000-4000-8000-000000000000"


def mapped_boards(puppet):
    return {line.split()[4] for line in Path(f"/proc/{puppet.pid}/maps").read_text().splitlines() if ".board" in line}


def remove_board(world, *members):
    for file in world.board_dir.iterdir():
        file.unlink()
    until(lambda: all(member(world, puppet) for puppet in members))


@pytest.mark.parametrize("pause_points", [False, True])
def test_removed_boards_do_not_stay_mapped(world, pause_points):
    puppet = ready(world, CUGATE_MAX_SHARE="99%" if pause_points else None)
    puppet("cu.spin(10, s); cu.sync()")
    for _ in range(3):
        remove_board(world, puppet)
        puppet("cu.spin(10, s); cu.free(cu.alloc(MiB)); cu.sync()")
    until(lambda: len(mapped_boards(puppet)) == 1)
    puppet("cu.spin(10, s); cu.free(cu.alloc(MiB)); cu.sync()")
    assert world.cugate("evict", puppet.pid).returncode == 0
    assert (puppet.exit(), puppet.stderr) == (0, "")


def test_queued_work_still_runs_after_its_board_was_removed_and_others_let_go_of_it(world):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world)
    go_on, done = world.word(), world.word()
    trainer(f"cu.function('signal'); cu.wait_value({go_on}, s); cu.spin(1000, s, times=5); cu.signal({done}, s)")
    release = hold(world, server)
    reach(world, trainer, "waiting")
    remove_board(world, server, trainer)
    until(lambda: len(mapped_boards(server)) == 1)
    go_on.set()
    release.set()
    until(lambda: done.value)
    assert (trainer.exit(), trainer.stderr) == (0, "")


def test_after_a_failed_join_a_launch_takes_no_lock(world):
    done = world.run(PROGRAMS / "interrupted", preload=True, CUGATE_DIR="/proc/no/such")
    assert re.fullmatch(r"cugate: .*unmanaged\)\n", done.stderr)
    before, in_launches = map(int, done.stdout.split())
    assert (done.returncode, before > 0, in_launches) == (0, True, 0)


def test_another_layouts_board_is_left_alone_and_mentioned_once_while_it_is_in_use(world):
    (released := world.board_dir / f"{GPU}.board").write_bytes(content := b"cugateBD\1\0\0\0".ljust(4096, b"\0"))
    (world.board_dir / f"{GPU}.board999").write_bytes(content)
    assert ready(world).stderr == ""
    with released.open("r+b") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 3, 1, 0))
        newcomer = ready(world)
        newcomer("cu.context(primary=False); cu.spin(10); cu.sync()")
        status = world.cugate("status")
    assert re.fullmatch(f"cugate: programs under another version of cugate use {released};.*\n", newcomer.stderr)
    assert member(world, newcomer) and (status.returncode, status.stderr) == (0, "")
    assert released.read_bytes() == content
    # The released version opens every file with its own extension.
    assert list(world.board_dir.glob("*.board")) == [released]
