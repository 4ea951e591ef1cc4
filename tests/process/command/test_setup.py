"""`cugate setup`, on a machine of the test's own."""

import os
import pty
import subprocess

from harness import TIMEOUT, until
from process.test_namespaces import need
from server import CUGATE, LIBRARY

CONFIG = "etc/cugate/config.toml"
UNIT = r"printf '[Service]\nExecStart=/bin/true\n%s\n' '{1}' >/etc/systemd/system/{0}"


def state(server):
    return server.shell("find /etc /run /var/log -printf '%p %m %U %G %i %T@\n' | sort")


def members(server, group="cugate"):
    return server.shell(f"getent group {group}").strip().rpartition(":")[2]


def test_it_shows_its_changes_makes_them_and_then_has_none(server):
    before = state(server)
    shown = server.cugate("alice", "setup", "--dry-run").stdout
    for change in ("Create the group cugate", "Add alice, bob, carol to", "/run/cugate", "/var/log/cugate", CONFIG):
        assert change in shown
    assert "sudo" in server.cugate("alice", "setup", "--yes", status=1).stderr
    assert "--yes" in server.cugate("root", "setup", status=2).stderr
    assert state(server) == before

    done = server.set_up().stdout
    assert done.partition("Done.")[0] == shown.partition("Nothing was changed")[0] and "log in again" in done
    assert members(server) == "alice,bob,carol"
    modes = server.shell(f"stat -c '%a %U %G' /run/cugate /var/log/cugate /etc/cugate /{CONFIG}").splitlines()
    assert modes == ["2770 root cugate", "1770 root cugate", "755 root root", "644 root root"]
    assert not list(server.root.glob("etc/profile.d/*"))
    assert server.cugate("alice", "config", "check").stderr == ""
    after = state(server)
    assert server.cugate("root", "setup").stdout == "Nothing to change: this machine is set up.\n"
    assert state(server) == after


def test_on_a_terminal_it_asks(server):
    for answer, status in ((b"\n", 1), (b" Yes\n", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        command = [*server.login("root"), CUGATE, "setup"]
        done = subprocess.run(command, stdin=terminal, capture_output=True, timeout=TIMEOUT, check=False)
        os.close(keyboard), os.close(terminal)
        assert (done.returncode, (server.root / "run/cugate").exists()) == (status, status == 0)


def test_users_share_a_board_that_outlives_its_owners_logout(server, world):
    server.set_up()
    server.shell(f"""printf '[gate]\npermits = 1\nmax_wait = "10m"\n' >>/{CONFIG}""")
    first, trainer = server.start("alice"), server.start("bob")
    [board] = (server.root / "run/cugate").iterdir()
    inode = board.stat().st_ino
    # What logind does when a user's last session ends.
    first.kill()
    server.shell("find /dev/shm -user alice -delete")
    service = server.start("carol", CUGATE_PRIORITY="high")
    running, release, ran = world.word(), world.word(), world.word()
    service(f"hold {running} {release}")
    until(lambda: running.value)
    trainer.send(f"signal {ran}", "sync")
    until(lambda: server.processes("bob")[trainer.pid]["state"] == "waiting")
    assert not ran.value
    release.set()
    trainer()
    assert (board.stat().st_ino, trainer.errors) == (inode, "")


def test_the_boards_directory_is_back_after_a_reboot(server, world):
    need(world, "systemd-tmpfiles", "--version")
    server.set_up("--group", "lab")
    made = server.shell("rmdir /run/cugate; systemd-tmpfiles --create cugate.conf; stat -c '%a %U %G' /run/cugate")
    assert made == "2770 root lab\n"


def test_later_runs_keep_the_group_and_name_those_outside_it(server):
    server.shell("mkdir /run/cugate")
    old = server.start("root")
    assert "cugate setup --user carol\n" in server.set_up("--group", "lab").stdout
    assert "Add carol, svc to" in (added := server.set_up("--user", "990, carol,bob").stdout) and "outside" not in added
    assert members(server, "lab") == "alice,bob,carol,svc"
    assert "cugate" not in (server.root / "etc/group").read_text()
    assert old.pid in server.processes("svc")


def test_a_wrong_request_changes_nothing(server):
    server.shell(UNIT.format("own.service", "Environment=LD_PRELOAD=/usr/lib/libtcmalloc.so"))
    server.shell(UNIT.format("long.service", "Environment=A=1 \\\n  LD_PRELOAD=/usr/lib/libjemalloc.so"))
    server.shell(UNIT.format("file.service", "EnvironmentFile=-/etc/variables") + "; echo LD_PRELOAD=x >/etc/variables")
    before = state(server)
    for flags, status, said in [
        ("--user alice,dave", 2, 'no user "dave"'),
        ("--group labs", 2, 'no group "labs"'),
        ("--group root", 2, "root's group"),
        ("--service missing", 2, 'no unit "missing.service"'),
        ("--service ../system/own", 2, "no unit"),
        *((f"--service {unit}", 1, "sets LD_PRELOAD itself") for unit in ("own", "long", "file")),
    ]:
        assert said in server.set_up(*flags.split(), status=status).stderr
    for change, undo, said in [
        ("chown alice /opt/cugate", "chown root /opt/cugate", "other than root can change /opt/cugate;"),
        (f"chmod o+w {LIBRARY}", f"chmod o-w {LIBRARY}", "other than root can change"),
        ("chmod 700 /opt/cugate/lib", "chmod 755 /opt/cugate/lib", "other users cannot read /opt/cugate/lib;"),
    ]:
        server.shell(change)
        assert said in server.set_up("--logins", status=1).stderr
        server.shell(undo)
    assert state(server) == before


def test_logins_and_a_service_get_the_preload_through_their_environment(server):
    server.shell(UNIT.format("llm@.service", "User=svc"))
    flags = ["--logins", "--service", "llm@big"]
    assert "systemctl daemon-reload && systemctl restart llm@big.service" in server.set_up(*flags).stdout
    assert "Nothing to change" in server.set_up(*flags).stdout
    assert not (server.root / "etc/ld.so.preload").exists()

    def preload(**env):
        done = server.run("bob", "sh", "-lc", "sh -lc 'echo $LD_PRELOAD'", **env)
        return done.stdout.strip() + done.stderr

    assert (preload(), preload(LD_PRELOAD="libm.so.6")) == (LIBRARY, f"libm.so.6:{LIBRARY}")
    server.run("bob", "sh", "-lc", "actor open 'spin 10 1' sync exit")
    assert "started by bob" in server.cugate("bob", "log").stdout
    drop_in = (server.root / "etc/systemd/system/llm@big.service.d/cugate.conf").read_text().splitlines()
    assert {"[Service]", f"Environment=LD_PRELOAD={LIBRARY}", "SupplementaryGroups=cugate"} <= set(drop_in)
    server.shell(f"rm {LIBRARY}")
    assert preload() == ""


def test_a_config_that_exists_only_gains_the_log_directory(server):
    server.shell(f"mkdir /etc/cugate; touch /{CONFIG}")
    file = server.root / CONFIG
    for text in [
        '# mine\n[gate]\nquantum = "5ms"',
        '[ log ]  # ours\r\nkeep = "90d"\r\n[gate]\r\nquantum = "5ms"\r\n',
        'log.keep = "90d"\ngate.quantum = "5ms"\n',
    ]:
        file.write_bytes(text.encode())
        server.set_up()
        assert set(text.splitlines()) < set(file.read_text().splitlines())
        shown = server.cugate("alice", "config", "show").stdout
        assert '"/var/log/cugate"' in shown and '"5ms"' in shown
    for text, status, said in [('log.dir = "/srv/logs"', 0, "its own log.dir"), ("gate.quantun = 1", 2, "unknown key")]:
        file.write_text(text)
        done = server.set_up(status=status)
        assert said in done.stdout + done.stderr and file.read_text() == text


def test_a_service_follows_to_a_new_group(server):
    server.shell(UNIT.format("llm.service", "User=svc"))
    server.set_up("--service", "llm")
    assert "systemctl restart llm.service" in server.set_up("--group", "lab").stdout
    assert "\nSupplementaryGroups=lab\n" in (server.root / "etc/systemd/system/llm.service.d/cugate.conf").read_text()
    assert "Nothing to change" in server.set_up("--service", "llm").stdout


def test_a_config_that_only_root_can_read_is_opened_to_all(server):
    server.shell(f"umask 077; mkdir /etc/cugate; echo 'gate.quantum = \"5ms\"' >/{CONFIG}")
    checked = server.cugate("root", "config", "check")
    assert "other users cannot read it" in checked.stdout + checked.stderr
    server.set_up()
    assert '"5ms"' in server.cugate("alice", "config", "show").stdout
    assert "Nothing to change" in server.set_up().stdout
