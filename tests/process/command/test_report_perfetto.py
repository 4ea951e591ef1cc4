"""The Perfetto report, as Perfetto's own trace processor reads it."""

import pytest
from harness import GiB
from reporting import HOSTILE, SECOND, START, Browser, busy_night, hostile_names, kernel, report, sample, write
from trace_processor import TraceProcessor

pytestmark = pytest.mark.browser

AT = f"(ts / 1000 - {START}) / {SECOND}.0"
SLICES = "slice s join thread_track t on s.track_id = t.id join thread using (utid) join process p using (upid)"
COUNTERS = "counter c join process_counter_track t on c.track_id = t.id join process p using (upid)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("chromium") / "profile", "--allow-file-access-from-files") as made:
        yield made


def load(world, browser):
    report(world, "-o", "trace.json")
    trace = TraceProcessor(browser, world.path / "trace.json")
    assert trace.rows("name, value", "stats where severity != 'info' and value > 0") == []
    return trace


def test_all_processes_are_on_one_clock(world, browser):
    busy_night(world)
    trace = load(world, browser)
    totals = f"select p.name who, s.name what, min({AT}) start, sum(dur) / 1e9 length from {SLICES} group by 1, 2"
    assert trace.rows("who, what, start, length", f"({totals}) where what not in ('attach', 'join')") == [
        ("notebook.py", "evict", 60, 0),
        ("serve.py", "running", 50, 50),
        ("train.py", "paused behind serve.py", 50, 50),
        ("train.py", "running", 0, 50),
    ]
    paused = trace.rows(f"{AT}, value", f"{COUNTERS} where pid = 7 and t.name = 'GPU-aaaaaaaa paused %'")
    assert sorted(paused) == [(0, 0), (50, 82), (100, 0)]
    used = trace.rows(f"p.name, {AT}, value", f"{COUNTERS} where t.name = 'memory used bytes'")
    assert used == [("GPU-aaaaaaaa", 1, 60 * GiB), ("GPU-aaaaaaaa", 61, 30 * GiB)]
    launches = "slice s join process_track t on s.track_id = t.id join process using (upid)"
    assert trace.rows(f"pid, s.name, {AT}, dur", launches) == [
        (7, "gemm<float>(float*)", 59.5, 4_000_000),
        (7, "relu(float*)", 59.5, 10_000),
    ]


def test_names_shared_pids_and_overlapping_samples_survive(world, browser):
    hostile_names(world)
    write(world, "other", sample(1, 1, label="pod"), sample(2, 1, interval_us=SECOND + 300), kernel(2, "k"))
    trace = load(world, browser)
    assert trace.rows("p.name, s.name, depth", f"{SLICES} where dur > 0") == [
        (HOSTILE, f"paused behind {HOSTILE}2", 0),
        ("train.py[7] (pod)", "running", 0),
        ("train.py[7] (pod)", "running", 0),
    ]
