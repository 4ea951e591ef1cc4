"""`cugate doctor` on the simulated driver: it finds what is broken, says how to fix it, and leaves nothing behind."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, PRELOAD, SIM, until


def doctor(world, *args, command=BUILD / "bin/cugate", **env):
    """The status, and each finding as `VERDICT TOPIC` with its text and fix."""
    done = world.run(command, "doctor", *args, **{"XDG_RUNTIME_DIR": world.path, **env})
    print(done.stdout, done.stderr)
    findings, lines = {}, done.stdout.splitlines()
    for line, after in zip(lines, [*lines[1:], ""], strict=True):
        if verdict := line.startswith("  ") and line[:11].strip():
            fix = after.strip() if after.lstrip().startswith("fix: ") else ""
            assert bool(fix) == (verdict in ("warning", "PROBLEM"))
            key = f"{verdict} {line[11:27].strip()}"
            findings[key] = findings.get(key, "") + f"{line[27:]}\n{fix}\n"
    assert done.returncode == any(key.startswith("PROBLEM") for key in findings)
    return findings


def complaints(findings):
    return {key for key in findings if key.startswith(("warning", "PROBLEM"))}


def test_a_sound_machine_passes_and_is_left_as_it_was(world):
    found = doctor(world, CUGATE_SIM_GPUS=2, CUGATE_SIM_BAR1=4 << 30)
    assert complaints(found) == set()
    assert {"ok pause points", "ok virtual memory", "note MPS", "note MIG", "note toolkit"} <= set(found)
    assert "BAR1 is 4.0 GiB" in found["note memory"]
    assert f"counted all {len(world.journal(name='add'))}," in found["ok launches"]
    assert "has 4.0 GiB of BAR1 for 8.0 GiB" in found["note UCX"]
    assert {kernel.gpu for kernel in world.journal()} == {0, 1}
    assert [*world.board_dir.iterdir(), *world.log_dir.iterdir()] == []


def test_a_gpu_that_shares_the_hosts_memory_is_sound_and_has_no_spill(world):
    found = doctor(world, CUGATE_SIM_INTEGRATED=1)
    assert "shares the host's memory" in found["note spill"] and "ok virtual memory" not in found
    assert complaints(found) == set()


def test_simulate_needs_no_driver_and_a_missing_board_directory_is_not_made(world):
    found = doctor(world, "--simulate", LD_LIBRARY_PATH=None, CUGATE_DIR=world.shm / "new/boards")
    assert complaints(found) == set()
    assert found["ok driver"].startswith("simulated")
    assert not (world.shm / "new").exists()


def test_the_users_settings_do_not_hold_the_test_program(world):
    world.config('[defaults]\nmemory_reserve = "1TiB"\n[log]\nlevel = "off"')
    assert "ok launches" in doctor(world, preload=True, CUGATE_MEMORY_LIMIT="1TiB")


@pytest.mark.parametrize(
    ("env", "finding", "words"),
    [
        ({"CUGATE_SIM_GPUS": 0}, "PROBLEM GPUs", "fix: check CUDA_VISIBLE_DEVICES"),
        ({"CUGATE_SIM_FAIL": "cuInit:803"}, "PROBLEM GPUs", "reboot"),
        ({"CUGATE_SIM_FAIL": "cuDevicePrimaryCtxRetain:46"}, "PROBLEM context", "--compute-mode"),
        ({"CUGATE_SIM_FAIL": "cuModuleLoadData:221"}, "PROBLEM kernels", "ptxjitcompiler"),
        ({"CUGATE_SIM_FAIL": "cuMemHostRegister:801"}, "warning pause points", "CUDA_ERROR_NOT_SUPPORTED"),
        ({"CUGATE_SIM_FAIL": "nvmlInit:9"}, "warning NVML", "leaves time slices alone"),
        ({"CUGATE_DISABLE": "1"}, "PROBLEM environment", "fix: unset CUGATE_DISABLE"),
        ({"CUGATE_PRIORITY": "hgh"}, "PROBLEM config", "CUGATE_PRIORITY"),
        ({"CUGATE_DIR": "/dev/null/boards"}, "PROBLEM board", "fix: set CUGATE_DIR"),
        ({"CUGATE_LOG_DIR": "/dev/null/logs"}, "warning log", "/dev/null/logs"),
    ],
)
def test_a_fault_is_named_with_its_fix(world, env, finding, words):
    found = doctor(world, **env)
    assert complaints(found) == {finding}
    assert words in found[finding]


def test_ucx_is_tuned_before_doctor_itself_uses_nvml(world):
    # A forked child inherits the count of calls, so this fails it as the real NVML does.
    assert "RATIO=1.0" in doctor(world, CUGATE_SIM_FAIL="nvmlDeviceGetCount:1:2")["note UCX"]


def test_virtual_memory_matters_only_for_spill(world):
    assert "cuMemCreate" in doctor(world, CUGATE_SIM_FAIL="cuMemCreate:801")["note virtual memory"]
    world.config('defaults.evict = ["spill"]')
    assert complaints(doctor(world, CUGATE_SIM_FAIL="cuMemCreate:801")) == {"PROBLEM virtual memory"}


def slices(world, **env):
    """The verdict on time slices, which is never a complaint."""
    found = doctor(world, **env)
    assert complaints(found) == set()
    return found.get("ok time slices") or found["note time slices"]


def probes(world):
    return world.journal(name="cugate_slice_probe")


@pytest.mark.parametrize(("card", "verdict"), [("on", "seen to work"), ("ignored", "accepted but ignored")])
def test_time_slices_are_measured_beside_a_second_process(world, card, verdict):
    # On a busy machine the two simulated processes can miss each other, and doctor then says so.
    said = until(lambda: "never took turns" not in (text := slices(world, CUGATE_SIM_SLICES=card)) and text)
    assert said.startswith(verdict)
    assert re.search(r"ran for \d+ us at" if card == "on" else r"ran for [\d.]+ ms at", said)
    assert len({kernel.pid for kernel in probes(world)}) >= 2


@pytest.mark.parametrize(
    ("env", "verdict"),
    [
        ({"CUGATE_SIM_SLICES": "refused"}, "refused"),
        ({"CUGATE_SIM_SLICES": "absent"}, "no channel groups"),
        ({"CUGATE_SIM_CONTEXT": 5 << 30}, "could not be tested: the GPU has no free memory for two contexts"),
    ],
)
def test_why_there_are_no_time_slices(world, env, verdict):
    assert slices(world, **env).startswith(verdict)


@pytest.mark.parametrize("key", ["time_slices", "preempt"])
def test_time_slices_that_are_switched_off_are_not_tried(world, key):
    world.config(f"gate.{key} = false")
    assert slices(world).startswith(f"switched off by {key} = false in the config")
    world.start()("cu.context(); cu.spin(1)")
    assert slices(world, CUGATE_CONFIG="/dev/null").startswith(f"switched off by {key} = false on this GPU's board")
    assert probes(world) == []


@pytest.mark.parametrize(("victim", "words"), [(0, "the test program died"), (1, "the second process ended")])
def test_the_death_of_either_process_of_the_slice_test_is_no_problem_and_leaves_nobody(world, victim, words):
    def children(pid):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    def command_line(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_text()
        except OSError:
            return ""

    running = world.spawn(BUILD / "bin/cugate", "doctor", CUGATE_SIM_STALL="setTimeSlice:2000:1:1")
    [tester] = until(lambda: [pid for pid in children(running.pid) if "--test-slices" in command_line(pid)])
    [rival] = until(lambda: children(tester))
    os.kill(int([tester, rival][victim]), signal.SIGKILL)
    output = running.communicate(timeout=60)[0]
    assert running.returncode == 0 and f"could not be tested: {words}" in output
    until(lambda: not command_line(rival))


def test_mig_a_foreign_board_and_a_toolkit_that_is_too_new(world):
    (world.board_dir / "GPU-old.board7").write_text("junk")
    nvcc = world.path / "nvcc"
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 99.1, V99.1.7'")
    nvcc.chmod(0o755)
    found = doctor(world, CUGATE_SIM_MIG=0, PATH=world.path)
    assert complaints(found) == {"PROBLEM board", "warning toolkit"}
    assert "nvcc is 99.1," in found["warning toolkit"]
    assert found["note MIG"].startswith("on")


def test_programs_that_are_not_on_this_board_are_named(world):
    member, bare, apart = world.start(), world.start(preload=False), world.start(CUGATE_DIR=world.shm / "other")
    for puppet in (member, bare, apart):
        puppet("cu.context(); cu.alloc(MiB)")
    text = doctor(world)["warning programs"]
    assert text.startswith("1 on this board")
    assert [f"[{puppet.pid}]" in text for puppet in (member, bare, apart)] == [False, True, True]


def library(path, source):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True)
    return path


def test_launches_that_escape_are_noticed(world):
    thief = """#include <dlfcn.h>
    int cuLaunchKernel(void* f, int a, int b, int c, int x, int y, int z, int m, void* s, void* p, void* e) {
      void* (*real)(void*, const char*) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "dlsym");
      __typeof__(cuLaunchKernel)* launch = real(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchKernel");
      return launch(f, a, b, c, x, y, z, m, s, p, e);
    }"""
    found = doctor(world, LD_PRELOAD=library(world.path / "libthief.so", thief))
    assert "counted 20 of 30" in found["PROBLEM launches"]


@pytest.mark.parametrize(("kernels", "finding"), [(30, "ok CUPTI"), (31, "PROBLEM CUPTI"), (0, "note CUPTI")])
def test_the_count_is_checked_against_cuptis(world, kernels, finding):
    found = doctor(world, LD_LIBRARY_PATH=f"{SIM}:{SIM / 'cupti'}", CUGATE_SIM_CUPTI_KERNELS=kernels)
    assert finding in found


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_the_cupti_of_a_python_environment_is_found(world, variable):
    folder = shutil.copytree(SIM / "cupti", world.path / "my env/lib/python3.12/site-packages/nvidia/cu13/lib")
    found = doctor(world, CUGATE_SIM_CUPTI_KERNELS=30, **{variable: world.path / "my env"})
    assert str(folder) in found["ok CUPTI"]


def test_a_broken_installation(world):
    (world.path / "bin").mkdir()
    command = shutil.copy(BUILD / "bin/cugate", world.path / "bin")
    assert complaints(doctor(world, command=command)) == {"PROBLEM library"}
    (world.path / "lib").mkdir()
    (world.path / "lib" / PRELOAD.name).write_text("truncated")
    assert complaints(doctor(world, command=command)) == {"PROBLEM preload"}


@pytest.mark.parametrize(("number", "words"), [(signal.SIGALRM, "did not end"), (signal.SIGKILL, "died (Killed)")])
def test_a_test_program_that_hangs_or_dies_is_reported_with_its_step(world, number, words):
    running = world.spawn(BUILD / "bin/cugate", "doctor", CUGATE_SIM_STALL="cuModuleLoadData:60000")
    until(lambda: any("step kernels" in file.read_text() for file in world.board_dir.glob("*/probe.out")))
    [log] = until(lambda: list(world.board_dir.glob("*/*.jsonl")))
    os.kill(json.loads(until(log.read_text).splitlines()[0])["pid"], number)
    output = running.communicate(timeout=30)[0]
    assert (running.returncode, list(world.board_dir.iterdir())) == (1, [])
    assert words in output and "at the step `kernels`" in output
