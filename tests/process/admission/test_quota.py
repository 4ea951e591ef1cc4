"""memory_quota, with real users. Each student has 3 GiB of the simulated card's 8."""

import re

import pytest
import spilling
from gating import member, reach
from harness import GiB, MiB, until
from lab import Lab
from memory import NO_ROUNDS, OUT_OF_MEMORY

SITE = NO_ROUNDS + '[[user]]\nmatch = "@students"\nmemory_quota = "3GiB"\n'
SPILL = 'defaults.evict = ["spill"]'


@pytest.fixture
def lab(world):
    made = Lab(world)
    made.site(SITE)
    return made


def test_a_quota_covers_all_of_one_users_processes_and_is_named(world, lab):
    first, second, other = lab.start("alice", "fill(2)"), lab.start("alice"), lab.start("bob", "fill(3)")
    assert second("cu.mem_info()") == (GiB, 3 * GiB)
    assert second("[try_alloc(size) for size in (2 * GiB, GiB, 2 * MiB, 4 * GiB)]") == [2, 0, 2, 2]
    assert re.fullmatch(r"cugate: .*memory_quota of 3.0 GiB.*\n", second.stderr)
    until(lambda: world.logs("oom", pid=second.pid, outcome="quota"))
    assert lab.start("alice", context=False)("cu.nvml_memory()[0]") == 3 * GiB
    first.kill()
    assert (second("try_alloc(2 * GiB)"), other.stderr) == (0, "")
    assert second.exit() == 0
    assert "memory_quota was full" in world.cugate("report").stdout


def test_pools_count_and_their_spare_memory_can_be_used(lab):
    job = lab.start("alice", "cache_in_pool(3 * GiB)")
    assert job("[cu.result(alloc_async, GiB) for _ in range(4)]") == [0, 0, 0, OUT_OF_MEMORY]


def test_a_process_gives_back_its_own_cache_first(lab):
    assert lab.start("alice", "cache_in_pool(2 * GiB)")("try_alloc(2 * GiB)") == 0


def test_only_the_users_own_memory_gives_way(lab):
    own, other = (lab.start(user, "fill(3); add_evictor(drop)") for user in ("alice", "bob"))
    assert lab.start("alice")("try_alloc(GiB)") == 0
    assert (own("len(blocks)"), other("len(calls)")) == (2, 0)


def test_racing_processes_do_not_pass_it_together(world, lab):
    jobs = [lab.start("alice", "cu.stall('cuMemAlloc_v2:200')") for _ in range(3)]
    answers = [job.begin("try_alloc(2 * GiB)") for job in jobs]
    assert sorted(answer.result() for answer in answers) == [0, OUT_OF_MEMORY, OUT_OF_MEMORY]


def test_reserves_queue_under_the_quota_and_hold_up_nobody_else(world, lab):
    first = lab.start("alice", CUGATE_MEMORY_RESERVE="2GiB")
    later = [lab.start("alice", context=False, CUGATE_MEMORY_RESERVE="2GiB") for _ in range(2)]
    started = []
    for trial in later:
        started.append(trial.begin("cu.context(); try_alloc(2 * GiB)"))
        reach(world, trial, "queued")
    assert "memory_quota" in until(lambda: later[0].stderr)
    other, service = lab.start("bob", CUGATE_MEMORY_RESERVE="1GiB"), lab.start("svc")
    assert service("cu.mem_info()[0], try_alloc(5 * GiB)") == (5 * GiB, 0)
    assert (first("try_alloc(2 * GiB)"), other("try_alloc(GiB)")) == (0, 0)
    first.exit()
    assert started[0].result() == 0
    assert member(world, later[1])["state"] == "queued"


def test_a_reserve_that_could_never_fit_fails_at_once(lab):
    job = lab.start("alice", context=False, CUGATE_MEMORY_RESERVE="4GiB")
    assert job("cu.result(cu.context)") == OUT_OF_MEMORY
    assert "memory_quota is only 3.0 GiB" in job.stderr


def test_contexts_count(world, lab):
    world.env["CUGATE_SIM_CONTEXT"] = str(GiB + 2 * MiB)
    jobs = [lab.start("alice", context=False) for _ in range(3)]
    assert [job("cu.result(cu.context)") for job in jobs] == [0, 0, OUT_OF_MEMORY]


def test_spilled_memory_does_not_count_and_its_owner_runs_on_within_the_quota(world, lab):
    world.env["CUGATE_SIM_MEMORY"] = str(spilling.CAPACITY)
    lab.site(SITE.replace("3GiB", "24MiB"))
    lab.config("alice", SPILL)
    notebook = lab.start("alice", "p = cu.alloc(16 * MiB); cu.write(p, b'kept')")
    job = lab.start("alice", CUGATE_CONFIG="/dev/null")
    assert job("try_alloc(20 * MiB)") == 0
    assert notebook("cu.spin(10, s); cu.sync(); cu.read(p, 4)") == b"kept"
    assert member(world, notebook)["spilled"] >= 12 * MiB
    job.exit()
    until(lambda: notebook("cu.spin(10, s); cu.sync()") or member(world, notebook)["spilled"] == 0)


def test_a_reserve_of_the_whole_quota_is_granted_with_its_context_inside(world, lab):
    world.env["CUGATE_SIM_CONTEXT"] = str(256 * MiB)
    lab.start("bob")
    job = lab.start("alice", CUGATE_MEMORY_RESERVE="3GiB")
    assert job("cu.mem_info()") == (3 * GiB - 256 * MiB, 3 * GiB)


def test_the_lesser_of_a_limit_and_the_quota_is_shown_and_kept(lab):
    lab.start("alice", "cu.alloc(1536 * MiB)")
    job = lab.start("alice", CUGATE_MEMORY_LIMIT="2GiB")
    assert job("cu.mem_info(), try_alloc(2 * GiB), try_alloc(GiB)") == ((1536 * MiB, 2 * GiB), OUT_OF_MEMORY, 0)


def test_a_wait_within_the_quota_keeps_nothing_from_another_user(world, lab):
    holder = lab.start("alice", "import threading; go = threading.Event(); fill(3)")
    holder("add_evictor(lambda wanted: (go.wait(), drop(wanted)))")
    answer = lab.start("alice").begin("try_alloc(2 * GiB)")
    until(lambda: holder("calls"))
    lab.config("svc", 'defaults.oom_wait = "0"')
    service = lab.start("svc")
    assert service("try_alloc(5 * GiB)") == 0
    holder("go.set()")
    assert answer.result() == 0


def test_jobs_that_wait_for_each_other_within_their_quotas_go_on(world, lab):
    world.env |= {"CUGATE_SIM_GPUS": "2", "CUGATE_MEMORY_RESERVE": "2GiB"}
    jobs = [lab.start("alice", CUDA_VISIBLE_DEVICES=order) for order in ("0,1", "1,0")]
    for job in jobs:
        job.begin("cu.context(1); fill(2); raise SystemExit(7)")
    assert [job.wait() for job in jobs] == [7, 7]


def test_an_edit_of_the_quota_applies_to_a_running_program(lab):
    job = lab.start("alice", "fill(3)")
    lab.site(SITE.replace("3GiB", "1GiB"))
    until(lambda: job("cu.mem_info()") == (0, GiB))
    assert job("try_alloc(2 * MiB), len(blocks)") == (OUT_OF_MEMORY, 3)
    lab.site(NO_ROUNDS)
    until(lambda: job("try_alloc(4 * GiB)") == 0)


def test_under_queue_a_trial_waits_for_its_users_quota_and_holds_up_nobody_else(world, lab):
    first, second = lab.start("alice", "fill(2)"), lab.start("alice", CUGATE_QUEUE="1")
    allocated = second.begin("try_alloc(2 * GiB)")
    until(lambda: "(queue)" in second.stderr)
    assert lab.start("bob")("try_alloc(3 * GiB)") == 0
    first.kill()
    assert allocated.result() == 0
    assert second("try_alloc(2 * GiB)") == OUT_OF_MEMORY


def stuck_pair(lab, sizes):
    """Two jobs of alice's that hold 1 GiB each, which cannot move, and exit with the result of one more allocation."""
    lab.site(SITE + '[defaults]\nqueue = true\nspill_limit = "2MiB"\noom_wait = "0s"')
    jobs = [lab.start("alice", "fill(1)") for _ in sizes]

    def ask():
        for job, size in zip(jobs, sizes, strict=True):
            job.begin(f"raise SystemExit(7 + try_alloc({size} * MiB))")

    return jobs, ask


def test_a_job_that_goes_ahead_in_its_quota_leaves_the_services_reserve_alone(world, lab):
    service = lab.start("svc", CUGATE_MEMORY_RESERVE="5900MiB", CUGATE_PRIORITY="high")
    (_, younger), ask = stuck_pair(lab, [1536, 900])
    ask()
    assert younger.wait() == 7 + OUT_OF_MEMORY
    assert service("try_alloc(5800 * MiB)") == 0


def test_queued_jobs_of_two_users_do_not_wait_for_each_other(world, lab):
    jobs, ask = stuck_pair(lab, [900, 1536])
    other = lab.start("svc", "cu.alloc(5800 * MiB)")
    other.begin("raise SystemExit(7 + try_alloc(GiB))")
    ask()
    assert {job.wait() for job in (*jobs, other)} == {7, 7 + OUT_OF_MEMORY}
