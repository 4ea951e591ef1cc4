"""`cugate report --by user`, and whose logs a reader gets."""

import json
import shutil

import pytest
from command.test_report import section, table
from harness import ROOT, GiB, until
from reporting import GPU, HOSTILE, SECOND, START, hostile_names, lab_day, line, report, sample, write
from server import UIDS


def accounts(world, *flags):
    whole = json.loads(report(world, "--by", "user", "--format", "json", *flags).stdout)
    return {account["user"]: account for account in whole["users"]}


def test_users_are_ranked_by_gpu_time_received_and_not_by_permits(world):
    lab_day(world)
    result = report(world, "--by", "User")
    assert result.stdout.splitlines()[:3] == [
        "bob received 70 s of GPU time, 70% of all.",
        "The jobs of alice waited longest: 75 s in all, mostly behind bob.",
        "2026-01-31 03:10:00 to 03:11:40 (1m 40s), 4 processes of 2 users on 1 GPU",
    ]
    columns = ("User", "Processes", "GPU time", "Share", "Mean memory", "Peak", "Paused", "Memory wait")
    assert [tuple(row[title] for title in columns) for row in table(result.stdout, "Users")] == [
        ("bob", "1", "70 s", "70%", "20.0 GiB", "30.0 GiB", "-", "5 s"),
        ("alice", "3", "30 s", "30%", "6.0 GiB", "6.0 GiB", "75 s", "-"),
    ]
    waits = [tuple(row.values()) for row in table(result.stdout, "Who waited behind whom")]
    assert waits == [("alice", "bob", "60 s"), ("alice", "their own jobs", "15 s")]
    bob, alice = table(result.stdout, "Over time")
    assert (bob["GPU time"], alice["GPU time"]) == ("█" * 25, "▃" * 25)
    assert bob["Memory"][:12] + bob["Memory"][13:] == "▃" * 12 + "█" * 12
    assert result.stderr.count("\n") == 1 and f"only the logs in {world.log_dir} were read" in result.stderr


def test_json_has_the_documented_fields_and_cuts_at_the_window(world):
    lab_day(world)
    window = ["--since", "2026-01-31T03:10:40.5Z", "--until", "2026-01-31T03:11:00Z"]
    report(world, "--by", "user", "-o", "users.json", *window)
    whole = json.loads((world.path / "users.json").read_text())
    bob, alice = whole["users"]
    assert (whole["start_us"] - START, whole["end_us"] - START) == (40.5 * SECOND, 60 * SECOND)
    assert (bob["gpu_us"], alice["gpu_us"]) == (13_650_000, 5_850_000)
    assert (bob["memory_byte_seconds"], bob["memory_wait_us"]) == ((9.5 * 10 + 10 * 30) * GiB, 5 * SECOND)
    assert sum(step["gpu_us"] for step in bob["steps"]) == bob["gpu_us"]
    assert [bob["steps"][i]["memory"] for i in (0, -1)] == [10 * GiB, 30 * GiB]
    assert alice["behind"] == [{"user": "alice", "us": 2_925_000}, {"user": "bob", "us": 11_700_000}]
    page = (ROOT / "docs/report.md").read_text()
    assert [key for key in {**whole, **bob, **bob["steps"][0]} if f"`{key}`" not in page] == []
    assert list(accounts(world, "--user", "alice")) == ["alice"]


def test_memory_counts_while_it_is_held_and_its_peak_is_of_one_moment(world):
    def job(pid, times, memory):
        write(world, f"job{pid}", *(sample(at, pid=pid, user="ann", gpu_us=0, memory=memory * GiB) for at in times))

    job(1, [1, *range(60, 3601, 60)], 2)  # idle, with a sample a minute
    job(2, range(101, 111), 10)  # killed
    job(3, range(111, 121), 20)
    ann = accounts(world)["ann"]
    assert (ann["memory_byte_seconds"], ann["memory_peak"]) == ((2 * 3600 + 100 + 200) * GiB, 22 * GiB)
    assert len(ann["steps"]) <= 400
    assert sum(step["memory"] * step["length_us"] for step in ann["steps"]) == pytest.approx(7500 * GiB * SECOND)
    silence = accounts(world, "--since", "2026-01-31T03:30:10Z", "--until", "2026-01-31T03:30:20Z")["ann"]
    assert (silence["processes"], silence["memory_byte_seconds"], silence["memory_peak"]) == (1, 20 * GiB, 2 * GiB)


def test_the_released_versions_logs_open_whole_and_permits_are_not_called_gpu_time(world):
    shutil.copytree(ROOT / "tests/process/project/released/0.1.0/logs", world.log_dir, dirs_exist_ok=True)
    running = sum(record["running_us"] for record in world.logs("sample"))
    root = accounts(world)["root"]
    assert (root["processes"], root["gpu_us"], root["unmeasured_us"]) == (3, 0, running) and running > 0
    result = report(world, "--by", "user", "--dir", world.log_dir)
    assert (result.stdout.splitlines()[0], result.stderr) == (
        "These logs do not have the GPU time that users received.",
        "",
    )
    assert "Unmeasured is time with a permit" in section(result.stdout, "Users")
    assert "GPU" not in section(result.stdout, "Over time")


def test_names_stay_text_and_what_was_not_read_is_in_the_report_itself(world):
    hostile_names(world)
    write(world, "newer", line(v=99), "torn")
    for by, form in [("user", "text"), ("user", "json"), ("process", "text")]:
        text = report(world, "--by", by, "--format", form, status=1).stdout
        assert "skipped 1 torn" in text and "refused log format 99" in text and "\x1b" not in text
        assert ("a user whose log was not read" in text) == ((by, form) == ("user", "text"))
    assert json.loads(report(world, "--by", "user", "--format", "json", status=1).stdout)["users"][0]["user"] == HOSTILE


def test_wrong_flags_say_what_to_write(world):
    write(world, "a", line("join", gpu=GPU))
    for flags, said in [
        ("--by group", "not process or user"),
        ("--format json", "needs --by user"),
        ("--by user --format perfetto", "not text, html or json"),
        ("--by user --event oom", "leave it out"),
    ]:
        assert said in report(world, *flags.split(), status=2).stderr
    assert 'fits the user "nobody here"' in report(world, "--by", "user", "--user", "nobody here").stderr


def read_by(server, user):
    done = server.cugate(user, "report", "--by", "user", "--since", "yesterday", "--format", "json")
    whole = json.loads(done.stdout)
    assert whole["left_out"] in done.stderr
    return {account["user"]: account["gpu_us"] for account in whole["users"]}, whole["left_out"]


def work(server, user, **env):
    """Runs a kernel until the process has counted some GPU time, which it does a few times a second."""
    program, release = server.start(user, **env), server.world.word()
    program(f"hold {server.world.word()} {release}")
    until(lambda: server.processes(user)[program.pid]["gpu_us"])
    release.set()
    program("sync")
    program.send("exit")
    assert program.process.wait(program.timeout) == 0


def test_root_reads_all_logs_and_a_user_is_told_that_they_read_their_own(server):
    work(server, "alice")
    received, left_out = read_by(server, "root")
    assert list(received) == ["alice"] and "`cugate setup` gives all users one log directory" in left_out
    assert "started by alice" in server.cugate("root", "log").stdout
    assert "your own logs alone" in read_by(server, "alice")[1]
    assert server.cugate("alice", "report").stderr == ""
    server.shell("mkdir /run/cugate")
    assert "your own logs alone" in server.cugate("alice", "report").stderr

    server.set_up()
    work(server, "alice", umask="000")
    work(server, "bob", umask="000")
    received, left_out = read_by(server, "root")
    assert (sorted(received), left_out) == (["alice", "bob"], "") and min(received.values()) > 0
    own, left_out = read_by(server, "alice")
    assert own == {"alice": received["alice"]} and "other users' logs are private" in left_out
    assert "alice" not in server.cugate("root", "log", "--user", UIDS["bob"]).stdout

    [bobs] = [file for file in (server.root / "var/log/cugate").iterdir() if file.stat().st_uid == UIDS["bob"]]
    for tool in ("cat", "rm"):
        server.run("alice", tool, f"/var/log/cugate/{bobs.name}", status=1)


def test_a_user_that_the_library_knows_only_by_number_gets_their_name(server):
    server.set_up()
    server.shell(
        """echo '{"v":1,"ts":'$(date +%s)000000',"pid":1,"event":"join","user":"64102"}' >/var/log/cugate/a.jsonl"""
    )
    assert list(read_by(server, "root")[0]) == ["bob"]
    assert "join" in server.cugate("root", "log", "--user", "bob").stdout
