"""`cugate doctor` and the UCX tuning on the real driver. Doctor's whole output is among the figures."""

import re
import statistics
import subprocess
import time

RATIO = "UCX_CUDA_COPY_MAX_REG_RATIO"


def cugate(rig, *arguments, **variables):
    env = rig.environment({"CUGATE_CONFIG": "/dev/null", "CUGATE_LOG_DIR": str(rig.scratch / "logs"), **variables})
    return subprocess.run([rig.command, *arguments], env=env, capture_output=True, text=True, timeout=130, check=False)


def test_doctor(rig, figure):
    start = time.monotonic()
    done = cugate(rig, "doctor")
    figure(f"{time.monotonic() - start:.1f} s, status {done.returncode}\n{done.stdout}{done.stderr}")
    passed = {line[11:27].strip() for line in done.stdout.splitlines() if line.startswith("  ok ")}
    assert passed >= {"driver", "kernels", "pause points", "virtual memory", "time slices", "launches", "CUPTI"}
    assert re.search(r"time slices +seen to work: a kernel ran for \d+ us at a time", done.stdout)
    assert done.returncode == 0
    assert "NVML shows no visible GPU" not in done.stdout


def test_doctor_ucx_tuning(rig, figure):
    def run_true(**variables):
        start = time.monotonic()
        assert cugate(rig, "run", "--", "true", **variables).returncode == 0
        return (time.monotonic() - start) * 1000

    kept = {"XDG_RUNTIME_DIR": str(rig.scratch)}
    cases = {"asking NVML": {"XDG_RUNTIME_DIR": "/nonexistent"}, "remembered": kept, "not tuning": {RATIO: "0.1"}}
    for name, variables in cases.items():
        figure(f"cugate run -- true, {name}: {statistics.median(run_true(**variables) for _ in range(5)):.1f} ms")
    printed = cugate(rig, "env", **kept).stdout
    figure(printed)

    query = ["nvidia-smi", "-q", "-d", "MEMORY"]
    report = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
    memory, bar1 = (int(report.split(f"{kind} Memory Usage")[1].split(":")[1].split()[0]) for kind in ("FB", "BAR1"))
    assert (f"export {RATIO}=1.0\n" in printed) == (bar1 >= memory), report
