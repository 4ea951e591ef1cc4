"""Secrets stay out of the log, the log is its owner's, and a privileged program trusts nothing of its caller's."""

import json
import os
import shutil
import stat
import subprocess

import pytest
from gating import PROGRAMS, ready
from harness import BUILD, PRELOAD, ROOT, SIM, until
from harness.world import INSTRUMENTED
from memory import NO_ROUNDS
from process.test_namespaces import ALICE, BOB, GROUP, as_user, need, with_mounts


def logged(world):
    return "".join(file.read_text() for file in world.log_dir.iterdir())


def test_no_argument_of_evict_command_reaches_the_log(world):
    def edit(value, records):
        world.config(f"{NO_ROUNDS}[defaults]\nevict_command = {value}")
        return until(lambda: world.logs("config")[records - 1 :])[0]

    world.config(f'{NO_ROUNDS}[defaults]\nevict_command = ["false", "--token=SECRET"]')
    puppet = ready(world)
    puppet("cu.alloc(MiB)")
    shown = until(lambda: world.logs("attach"))[0]["settings"]["evict_command"]["value"]
    changed = edit('["false", "--token=SECRET2"]', 1)["changed"]
    edit('["curl -H SECRET3"]', 2)
    world.cugate("evict", puppet.pid)
    until(lambda: "could not start" in logged(world))
    assert "needs quotes" in edit("curl -H SECRET4", 3)["error"]
    assert "needs quotes" in edit('[\n"curl",\n--token=SECRET5\n]', 4)["error"]
    assert puppet.exit() == 0
    assert "SECRET" not in logged(world)
    assert shown == changed["evict_command"]["value"] == '["false", "..."]'


def test_the_log_and_the_folders_made_for_it_are_private_under_any_umask(world):
    puppet = world.start(CUGATE_LOG_DIR=None)
    puppet("os.umask(0); cu.context()")
    assert puppet.exit() == 0
    made = [world.home / ".local", *(world.home / ".local").rglob("*")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in made] == [0o700, 0o700, 0o700, 0o600]


def test_in_a_shared_folder_each_user_reads_their_own_and_is_told_so(world):
    bob = as_user(world, BOB)
    pids = []
    for user in (ALICE, BOB):
        before = set(world.log_dir.iterdir())
        pids.append((puppet := ready(world)).pid)
        assert puppet.exit() == 0
        (file,) = set(world.log_dir.iterdir()) - before
        os.chown(file, user, GROUP)
    world.shm.chmod(0o755)
    (shared := world.shm / "logs").mkdir()
    subprocess.run(["cp", "-a", *world.log_dir.iterdir(), BUILD / "bin/cugate", shared], check=True)
    shared.chmod(0o1777)
    for prefix, visible, note in ((bob, pids[1:], True), ([], pids, False)):
        done = world.run(*prefix, shared / "cugate", "log", "--json", "--event", "attach", "--dir", shared)
        assert [json.loads(line)["pid"] for line in done.stdout.splitlines()] == visible
        assert (done.returncode, "other users' logs are private" in done.stderr) == (0, note)
    report = world.run(*bob, shared / "cugate", "report", "--dir", shared)
    assert (report.returncode, "other users' logs are private" in report.stderr) == (0, True)


def test_a_privileged_program_takes_no_path_or_command_from_its_caller(world):
    """It is set-group-ID, and gets the library from /etc/ld.so.preload, in an /etc and a /run of its own."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    (etc := world.path / "etc/cugate").mkdir(parents=True)
    (bait := world.path / "bait/lib64").mkdir(parents=True)
    bait, sprung, seen = bait.parent, world.path / "sprung", world.path / "seen"
    (bait / "sh").write_text(f"#!/bin/sh\necho PATH >>{sprung}")
    (bait / "sh").chmod(0o755)
    for major in (12, 13):
        source = f'#include <stdio.h>\n__attribute__((constructor)) void f() {{ fopen("{sprung}", "a"); }}'
        library = bait / f"lib64/libcupti.so.{major}"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True)
    (bait / "config.toml").write_text(planted := f'defaults.evict_plugins = ["{library}"]')
    world.config(planted)
    command = ["sh", "-c", f"export -p >{seen}.new; /bin/mv {seen}.new {seen}"]
    (etc / "config.toml").write_text(f"""
        log.dir = "{world.log_dir}"
        [defaults]
        trace = true
        idle_evict = "10ms"
        evict_command = {json.dumps(command)}
    """)
    (etc.parent / "passwd").write_text(f"root:x:0:0::{world.home}:/bin/sh\n")
    (etc.parent / "preload").write_text(f"{INSTRUMENTED or PRELOAD} {SIM / 'libcuda.so.1'}\n")
    program = shutil.copy(PROGRAMS / "actor", world.path)
    os.chown(program, 0, GROUP)
    os.chmod(program, 0o2755)
    script = f"mount -t tmpfs none /run; mkdir /run/cugate; mount --bind {etc.parent} /etc"
    prefix = need(world, *with_mounts(world, script))
    paths = {name: bait for name in ("PATH", "HOME", "CUDA_HOME", "CUDA_PATH", "CUGATE_DIR", "CUGATE_LOG_DIR")}
    caller = paths | {"CUGATE_CONFIG": bait / "config.toml", "BASH_ENV": bait}
    words = [f"{name}={value}" for name, value in caller.items()]
    start = 'cp /etc/preload /etc/ld.so.preload; exec env "$@"'
    kernels = str(ROOT / "tests/process/harness/inside/kernels.ptx")
    script = ["open", "alloc 2", "spin 10 1", "sync"]
    running = world.spawn(*prefix, "sh", "-c", start, "sh", *words, program, *script, ACTOR_KERNELS=kernels)
    until(lambda: seen.exists() or sprung.exists() or running.poll() is not None)
    assert not sprung.exists()
    assert str(bait) not in seen.read_text() and "CUGATE_EVICT_PID" in seen.read_text()
    assert until(lambda: world.logs("attach"))[0]["board_dir"] == "/run/cugate"
    assert sorted(path.name for path in bait.iterdir()) == ["config.toml", "lib64", "sh"]
