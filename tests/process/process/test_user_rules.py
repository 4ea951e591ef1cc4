"""The site's rules, with real users: ceilings, fairness, and what no user's mistake may undo.

Exact shares are tested on the pure policy. Quotas are in admission/test_quota.py.
"""

import json
import re

import pytest
from gating import PATIENT, PROGRAMS, keep_busy, member
from harness import BUILD, GiB, until
from lab import Lab

RULES = """
[[user]]
match = "svc"
max_priority = "high"
[[user]]
match = "@students"
max_priority = "normal"
"""


@pytest.fixture
def lab(world):
    return Lab(world)


def test_a_ceiling_holds_against_variables_and_cugate_set_and_follows_an_edit(world, lab):
    lab.site(RULES)
    service, job = lab.start("svc", CUGATE_PRIORITY="high"), lab.start("alice", CUGATE_PRIORITY=100)
    assert [member(world, one)["priority"] for one in (service, job)] == [50, 0]
    assert re.fullmatch(r"cugate: priority 100 \(CUGATE_PRIORITY\) is lowered to normal, .*toml:5 .*\n", job.stderr)

    done = lab.cugate("alice", "set", job.pid, "priority=high", "min_share=80%")
    assert "priority = normal" in done.stdout and "min_share = 0%" in done.stdout and "rule" in done.stdout
    assert (member(world, job)["priority"], member(world, job)["min_share"] or 0) == (0, 0)
    assert "min_share 80% (cugate set) is lowered to 0%" in job.stderr

    lab.site(RULES.replace('"normal"', "10"))
    until(lambda: member(world, job)["priority"] == 10)
    assert service.stderr == ""
    assert "max_priority = 10" in lab.cugate("bob", "config", "show").stdout


def test_a_group_from_a_directory_server_matches_under_run_and_is_reported_under_a_bare_preload(world, lab):
    (lab.etc / "nsswitch.conf").write_text("passwd: files\ngroup: files lab\n")
    world.env["LD_LIBRARY_PATH"] += f":{PROGRAMS}"
    lab.site('[[user]]\nmatch = "@lab users"\nmax_priority = "low"')
    options = lab.options("alice")
    options["prefix"] += [BUILD / "bin/cugate", "run", "--"]
    launched, bare = world.start(preload=False, **options), lab.start("alice")
    launched("cu.context()")
    assert (member(world, launched)["priority"], launched.stderr) == (-50, "")
    assert re.fullmatch(r"cugate: /etc/cugate/config.toml:1: this \[\[user\]\] rule is skipped.*\n", bare.stderr)
    assert "libnss" not in bare("open('/proc/self/maps').read()")
    assert 'write match = "@64200"' in lab.cugate("alice", "config", "check").stdout


def test_the_sites_settings_survive_a_generated_file_and_a_typo(world, lab):
    site = '[defaults]\npriority = "low"\nmax_share = "50%"\nmemory_limit = "1GiB"\n'
    lab.site(site)
    (lab.etc / "cugate/alice.toml").unlink()
    assert lab.cugate("alice", "config", "init").returncode == 0
    lab.config("bob", '[defaults]\nmemory_limit = "2GiB"\nwieght = 2')
    alice, bob = lab.start("alice"), lab.start("bob")
    for job in (alice, bob):
        assert (job("cu.mem_info()[1]"), member(world, job)["priority"]) == (GiB, -50)

    lab.site(site.replace('"low"', "-7"))
    until(lambda: member(world, bob)["priority"] == -7)
    lab.config("bob", '[defaults]\nmemory_limit = "2GiB"')
    until(lambda: bob("cu.mem_info()[1]") == 2 * GiB)
    assert re.fullmatch(r'cugate: /etc/cugate/bob.toml:3: unknown key "wieght".*\n', bob.stderr)

    lab.config("bob", '[defaults]\npriority = "normal"')
    assert "undoes /etc/cugate/config.toml:2" in lab.cugate("bob", "config", "check").stdout


def test_a_users_gpu_wide_keys_last_only_while_no_other_user_is_there(world, lab):
    def rules():
        [gpu] = json.loads(world.cugate("status", "--json").stdout)["gpus"]
        return gpu["quantum_us"], gpu["max_wait_us"], gpu["memory_threshold"]

    lab.site('gate.max_wait = "3s"')
    lab.config("alice", 'gate.quantum = "300ms"\nmemory.threshold = "1GiB"')
    lab.start("alice"), lab.start("alice")
    assert rules() == (300_000, 3_000_000, GiB)
    service = lab.start("svc")
    assert rules() == (20_000, 3_000_000, int(0.8 * 8 * GiB))
    service.exit()
    until(lambda: rules() == (300_000, 3_000_000, GiB))


KERNEL_US = 4000


def loop(job, rest):
    job.begin(f"while True: cu.spin({KERNEL_US}, s); cu.sync(); time.sleep({rest})")


def part_of(world, job, after=150, count=300):
    """Of the kernels that end once the jobs have been judged."""
    until(lambda: len(world.journal(name="spin")) >= after + count)
    return [kernel.pid for kernel in world.journal(name="spin")[after:][:count]].count(job.pid) / count


@pytest.mark.parametrize("kind", ["heavy", "light"])
def test_three_jobs_get_half_beside_another_users_one(world, lab, kind):
    lab.site(PATIENT)
    sweep, single, stop = [lab.start("alice") for _ in range(3)], lab.start("bob"), world.word()
    for job in sweep:
        keep_busy(job, stop, KERNEL_US) if kind == "heavy" else loop(job, 0.004)
    keep_busy(single, stop, KERNEL_US)
    assert part_of(world, single) == pytest.approx(0.5, abs=0.07)


def test_a_user_has_one_cap(world, lab):
    lab.site('[[user]]\nmatch = "*"\nmax_share = "25%"')
    trials = [lab.start("alice") for _ in range(2)]
    for trial in trials * 4:
        trial("cu.spin(1000, s, times=20); cu.sync()")
    # With a bucket for each, one would fill while the other ran, and this would take half as long.
    kernels = world.journal()
    assert kernels[-1].end - kernels[0].start > 400_000_000


def test_a_users_weight_counts_and_their_jobs_weight_does_not(world, lab):
    lab.site(PATIENT + '[[user]]\nmatch = "bob"\nweight = 3')
    light, heavy, stop = lab.start("alice", CUGATE_WEIGHT=100), lab.start("bob"), world.word()
    keep_busy(light, stop, KERNEL_US), keep_busy(heavy, stop, KERNEL_US)
    assert part_of(world, heavy) == pytest.approx(0.75, abs=0.07)


def test_light_jobs_of_two_users_run_side_by_side(world, lab):
    jobs = [lab.start(user) for user in ("alice", "alice", "bob")]
    for job in jobs:
        loop(job, 0.02)
    until(lambda: len(world.journal()) > 120)
    assert [member(world, job)["paused_us"] for job in jobs] == [0, 0, 0]
