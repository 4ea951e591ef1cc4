"""Writes a made-up log of any length: a server, a trainer that waits behind it, and jobs that come and go."""

import json
import math
from pathlib import Path

_GIB = 1 << 30
_GPU = "GPU-00000000-0000-4000-8000-000000000000"
_START = 1_767_225_600_000_000
_SECONDS_A_PART = 20_000  # about the 16 MiB at which the library rotates
_SECONDS_A_JOB = 600


def _line(second: int, pid: int, name: str, event: str, **fields: object) -> str:
    head = {"v": 1, "ts": _START + second * 1_000_000, "pid": pid, "event": event, "level": "info"}
    who = {"name": name, "user": "synthetic", "label": "synthetic", "gpu": _GPU}
    return json.dumps(head | who | fields, separators=(",", ":")) + "\n"


def _second(second: int, pid: int, name: str, priority: int, running: int, paused: int, memory: int) -> list[str]:
    behind = [{"pid": 100, "name": "serve.py", "label": "synthetic", "us": paused}] if paused else []
    times = {"running_us": running, "busy_us": running, "paused_us": paused, "throttled_us": 0, "behind": behind}
    own = {"memory": memory, "memory_peak": memory, "memory_limit": 0, "spilled": 0}
    used = 36 * _GIB + second % _SECONDS_A_JOB * (_GIB // 20)
    whole = {"memory_used": used, "memory_capacity": 80 * _GIB, "memory_threshold": 64 * _GIB, "unmanaged": 0}
    common = {"interval_us": 1_000_000}
    counts = {"priority": priority, "launches": running // 60}
    lines = [_line(second, pid, name, "sample", **common, **counts, **times, **own, **whole)]
    if paused:
        wait = {"count": 40, "paused_us": paused, "longest_us": 4100, "behind": "serve.py", "behind_pid": 100}
        lines.append(_line(second, pid, name, "wait", **common, **wait))
    return lines


def _kernels(second: int) -> list[str]:
    """What a traced trainer writes for an interval: long names, and a few shapes of each."""
    lines = []
    for index in range(100):
        total = {"count": 300, "total_us": 3000 * index, "longest_us": 12 * index}
        fixed = {"block": "128x1x1", "registers": 32, "shared": 0, **total, "occupancy": 1, "limited_by": "warps"}
        shapes = [{"grid": f"{blocks}x1x1", **fixed} for blocks in (64, 512, 4096)[: 1 + index % 3]]
        name = f"at::native::vectorized_elementwise_kernel<4, at::native::{'Functor<float>, ' * 8}{index}>(int)"
        times = {"interval_us": 30_000_000, "longest_ts": _START + second * 1_000_000}
        fields = {"kernel": name, **total, **times, "multiprocessors": 132, "shapes": shapes}
        lines.append(_line(second, 200, "train.py", "kernel", **fields))
    return lines


def write_log(directory: Path, records: int, traced: bool = False) -> int:
    """Gives the number of records written, which is at least `records`."""
    written = second = 0
    while written < records:
        files: dict[str, list[str]] = {}
        job = 1000 + second // _SECONDS_A_JOB
        part = second // _SECONDS_A_PART
        serve, train, batch = (files.setdefault(name, []) for name in (f"100.{part}", f"200.{part}", f"{job}.0"))
        for age in range(_SECONDS_A_JOB):
            second += 1
            load = int(300_000 + 200_000 * math.sin(second / 13_751) + 90_000 * math.sin(second / 37))
            serve += _second(second, 100, "serve.py", 50, load, 0, 16 * _GIB)
            train += _second(second, 200, "train.py", -50, 1_000_000 - load, load, 20 * _GIB)
            train += _kernels(second) if traced and second % 30 == 0 else []
            batch += _second(second, job, "embed.py", 0, 50_000, load // 20, age * (_GIB // 20))
        eviction = {"reason": "threshold", "evictor": "frameworks", "wanted": _GIB, "freed": _GIB, "duration_us": 900}
        batch.append(_line(second, job, "embed.py", "evict", **eviction))
        for name, lines in files.items():
            with (directory / f"synthetic-{name}.jsonl").open("a") as file:
                file.writelines(lines)
            written += len(lines)
    return written
