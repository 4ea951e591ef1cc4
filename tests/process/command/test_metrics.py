"""`cugate metrics`."""

import re

import pytest
from gating import member
from harness import BUILD, TIMEOUT, GiB, until


def samples(text, name):
    return [float(value) for value in re.findall(rf"^cugate_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)]


def test_promtool_accepts_it_with_and_without_gpus(world):
    empty = world.cugate("metrics", CUGATE_SIM_GPUS=0).stdout
    world.start(CUGATE_LABEL='a"b\\c}')("cu.context(); cu.spin(1)")
    full = world.cugate("metrics").stdout
    assert samples(empty, "build_info") == samples(full, "process_info") == [1]
    for text in (empty, full):
        check = world.spawn("promtool", "check", "metrics")
        assert (check.communicate(text, TIMEOUT), check.returncode) == (("", ""), 0)


def test_figures_and_awkward_labels(world):
    world.start(CUGATE_PRIORITY="low", CUGATE_LABEL='a"b\\c}')("cu.context(); cu.spin(1000, times=5); cu.sync()")
    world.start(preload=False)("cu.context(); cu.alloc(GiB)")
    until(lambda: samples(world.cugate("metrics").stdout, "process_launches_total") == [5])
    text = world.cugate("metrics").stdout
    assert all(line.startswith(("cugate_", "# HELP cugate_", "# TYPE cugate_")) for line in text.splitlines())
    assert r'label="a\"b\\c}"' in text
    assert samples(text, "process_priority") == [-50]
    assert samples(text, "gpu_memory_unmanaged_bytes") == [GiB]
    assert samples(text, "gpu_unmanaged_processes") == [1]
    assert sum(samples(text, "gpu_processes")) == 1


def test_min_share_and_gpu_time_are_those_of_status(world):
    puppet = world.start(CUGATE_MIN_SHARE="25%")
    puppet("cu.context(); cu.spin(1000, times=20); cu.sync()")
    text = world.cugate("metrics").stdout
    assert samples(text, "process_min_share_ratio") == [0.25]
    assert "# TYPE cugate_process_gpu_seconds_total counter\n" in text

    def seconds():
        return samples(world.cugate("metrics").stdout, "process_gpu_seconds_total")

    until(lambda: seconds() == [pytest.approx(member(world, puppet)["gpu_us"] / 1e6)])


def test_a_file_is_kept_fresh_by_replacing_it(world):
    path = world.path / "cugate.prom"
    world.spawn(BUILD / "bin/cugate", "metrics", "--output", path, "--every", "100ms")
    until(path.exists)
    with path.open() as earlier:
        puppet = world.start()
        puppet("cu.context(); cu.spin(1)")
        until(lambda: f'pid="{puppet.pid}"' in path.read_text())
        assert sum(samples(text := earlier.read(), "gpu_processes")) == 0 and text.endswith("gauge\n")
    puppet.kill()
    until(lambda: f'pid="{puppet.pid}"' not in path.read_text())


def test_a_link_is_written_through(world):
    target, link = world.path / "target.prom", world.path / "link.prom"
    target.touch()
    link.symlink_to(target)
    assert world.cugate("metrics", "-o", link).returncode == 0
    assert link.is_symlink() and target.read_text() == world.cugate("metrics").stdout


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (["--every", "5s"], 2, "--output"),
        (["-o", "m.prom", "--every", "5"], 2, "not a duration"),
        (["-o", "m.prom", "--every", "0"], 2, "from 100ms"),
        (["-o", "logs"], 2, "not a regular file"),
        (["-o", "missing/m.prom", "--every", "5s"], 1, "cannot write missing/m.prom"),
    ],
)
def test_wrong_flags(world, flags, status, said):
    result = world.cugate("metrics", *flags)
    assert result.returncode == status and said in result.stderr


def test_a_dash_is_stdout(world):
    assert "cugate_build_info" in world.cugate("metrics", "-o", "-").stdout
    assert world.cugate("metrics", "-o", "-", "--every", "1s").returncode == 2
    assert not (world.path / "-").exists()
