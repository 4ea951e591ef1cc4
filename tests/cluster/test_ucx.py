"""A real UCX, built with CUDA, takes the ratio that cugate sets."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import GiB
from recipes import need

RATIO = "UCX_CUDA_COPY_MAX_REG_RATIO"


@pytest.fixture
def ratio(world):
    need("ucx_info")
    module = Path(shutil.which("ucx_info")).resolve().parents[1] / "lib/ucx/libuct_cuda.so.0"
    if not module.exists():
        pytest.skip("this UCX was built without CUDA")
    # The module binds every driver call as it loads, and the simulated driver lacks a few that printing never makes.
    missing = re.findall(r"undefined symbol: (\w+)", "".join(world.spawn("ldd", "-r", module).communicate()))
    source = "".join(f"int {name}(void) {{ return 801; }}" for name in missing)
    rest = world.path / "librest.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", rest], input=source, text=True, check=True)

    def taken(**env):
        done = world.cugate("run", "--", "ucx_info", "-c", LD_PRELOAD=rest, XDG_RUNTIME_DIR=world.shm, **env)
        return float(re.search(rf"^{RATIO}=(.*)", done.stdout, re.MULTILINE)[1])

    return taken


def test_ucx_takes_cugates_value_unless_the_user_has_one(world, ratio):
    assert [ratio(CUGATE_SIM_BAR1=size * GiB) for size in (16, 4)] == [1.0, 0.1]
    assert ratio(**{RATIO: 0.2}) == 0.2
    (world.path / "elsewhere").mkdir()
    for folder in (world.home, world.path, world.path / "elsewhere"):
        (folder / "ucx.conf").write_text(f"{RATIO}=0.3\n")
        assert ratio(UCX_CONFIG_DIR=world.path / "elsewhere") == 0.3
        (folder / "ucx.conf").unlink()
