"""The daemon under a service manager. `./dev test --vm` has the real one, and cgroups."""

import json
import re
import signal
import socket

import pytest

from support import ROOT, announce, gate, need_root, sh, wait_for
from support.certificates import Authority

SAMPLE = ROOT / "config/tetherd.toml"


def daemon_log(tether):
    return (tether.home / "tetherd.log").read_text()


def reload(tether, toml, outcome):
    before = daemon_log(tether).count(outcome)
    tether.configure(toml)
    tether.daemon().signal(signal.SIGHUP)
    wait_for(lambda: daemon_log(tether).count(outcome) > before, outcome)


def test_it_says_when_it_is_ready_alive_and_stopping(tether):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(path := str(tether.folder / "notify"))
        manager.settimeout(60)
        daemon = tether.start_daemon(env={"NOTIFY_SOCKET": path, "WATCHDOG_USEC": "300000"})
        while not manager.recv(4096).startswith(b"READY=1\nSTATUS=serving unix:"):
            pass
        assert [manager.recv(4096) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        daemon.signal(signal.SIGTERM)
        while manager.recv(4096) != b"STOPPING=1":
            pass


def test_it_serves_a_socket_that_is_passed_to_it_and_leaves_that_in_place(tether):
    tether.configure("")
    path = tether.home / "tether.sock"
    manager = tether.spawn("systemd-socket-activate", "-E", "TETHER_HOME", "-l", path, "tetherd")
    wait_for(lambda: b"Listening" in manager.stderr, "the socket")
    inode = path.stat().st_ino
    assert tether("run", "--", "sh", "-c", "echo ${LISTEN_FDS-none}").out == "none\n"
    assert tether.daemon().pid == manager.process.pid
    tether("daemon", "stop")
    manager.finish()
    assert path.stat().st_ino == inode


def test_a_reload_applies_a_good_file_and_keeps_the_settings_for_a_bad_one(tether):
    tether("daemon", "start")
    reload(tether, 'gpus = ["3"]\n[limits]\ntasks_per_group = 2\n', "the settings are reloaded")
    reload(tether, "[limits]\ntasks_per_group = 0\n", "the old settings stay")
    assert "tetherd.toml:2: limits.tasks_per_group must be" in daemon_log(tether)
    assert "tasks_per_group" in tether("submit", "-n", 3, "--", "true", code=1).err
    assert tether("run", "--gpus", 1, "--", *sh("echo $CUDA_VISIBLE_DEVICES")).out == "3\n"

    reload(tether, "[metrics]\nport = 0\n", "the settings are reloaded")
    assert "the change to metrics.port takes effect at the daemon's next" in daemon_log(tether)
    tether("run", "-n", 3, "--", "true")


@pytest.mark.parametrize("limit", [["--memory", "1G"], ["--cpus", 1], ["--max-processes", 9]])
def test_a_limit_that_cannot_be_kept_is_refused_with_the_way_to_get_it(tether, limit):
    result = tether("run", *limit, "--", "true", code=125)
    assert "has no cgroup" in result.err and "systemctl --user enable" in result.err
    assert "has no cgroup" in tether("daemon", "status").out


def test_a_folder_that_is_no_cgroup_is_named_and_left_alone(tether):
    tether.configure(f'cgroup = "{tether.folder}"')
    result = tether("run", "--memory", "1G", "--", "true", code=125)
    assert f"{tether.folder} is no cgroup" in result.err
    tether("run", "--", "true")
    assert list(tether.folder.iterdir()) == []


def test_the_sample_has_every_key_and_each_is_valid(tether):
    need_root()
    source = (ROOT / "daemon/runtime/config/config.cc").read_text()
    known = set(re.findall(r'\{"([a-z_.]+)", [a-z]+\((?:config|limits)\.', source))
    keys, section = {"remote.users"}, ""
    for line in SAMPLE.read_text().splitlines():
        section = f"{line[1:-1]}." if line.startswith("[") else section
        keys |= {section + key for key in re.findall(r"^#(\w+) =", line)}
    assert keys == known

    text = re.sub(r"(?m)^#(?=\S)", "", SAMPLE.read_text()).replace('= "tether"', '= "0"')
    tether.configure(text)
    Authority(tether.home).revoke().rename(tether.home / "revoked.pem")
    for name in ("daemon.pem", "daemon.key"):
        (tether.home / name).write_text("-----BEGIN ")
    assert "is valid" in tether.spawn("tetherd", "--check").finish().out
    tether.configure("")


def test_on_end_gets_each_groups_json(tether):
    tether.configure(f'on_end = "cat >> {tether.folder}/ended"')
    tether("run", "--name", "$(touch x)", "-n", 2, "--", *sh("exit 3"), code=3)
    assert tether.await_file("ended") == tether("status", 1, "--json").out
    wait_for(lambda: not list((tether.home / "on_end").iterdir()), "its files to be removed")


def test_on_end_holds_up_no_group_and_runs_once_through_a_crash(tether):
    script = f"cd {tether.folder}; wc -l >> calls; {announce()}; {gate()}; echo broken; exit 9"
    tether.configure(f"on_end = '{script}'")
    daemon = tether.start_daemon()
    tether("run", "--", "true")
    tether.announced()
    daemon.kill()
    tether.start_daemon()
    tether.open_gate()
    warning = "on_end, for group 1: exited with code 9: broken"
    wait_for(lambda: warning in daemon_log(tether), "a warning")
    assert (tether.folder / "calls").read_text() == "1\n"


def test_on_end_is_told_of_the_groups_that_a_stop_of_the_daemon_ends(tether):
    tether.configure(f'on_end = ["sh", "-c", "cat > {tether.folder}/ended"]')
    tether.submit("--", "sleep", "1000")
    tether("daemon", "stop")
    assert "the daemon was stopped" in tether.await_file("ended")


def test_on_end_is_told_of_a_group_that_leaves_the_history_at_once(tether):
    hook = f"cd {tether.folder}; {gate()}; cat >> ended"
    tether.configure(f"on_end = '{hook}'\n[history]\nmax_age = \"1ms\"\n")
    for _ in range(6):
        tether("run", "--", "true")
    wait_for(lambda: not tether.groups(), "the history to be pruned")
    tether.open_gate()
    wait_for(lambda: not list((tether.home / "on_end").iterdir()), "the commands to end")
    told = (tether.folder / "ended").read_text().splitlines()
    assert sorted(json.loads(line)["id"] for line in told) == [1, 2, 3, 4, 5, 6]


def test_on_end_commands_that_wait_their_turn_are_run_by_the_next_daemon(tether):
    tether.configure(f"on_end = 'cd {tether.folder}; {gate()}; cat >> ended'")
    daemon = tether.start_daemon()
    for group in range(1, 7):
        tether("run", "--", "true")
        tether("rm", group)
    wait_for((tether.home / "on_end/6/group").exists, "the last group's description")
    daemon.kill()
    tether.start_daemon()
    tether.open_gate()
    wait_for(lambda: not list((tether.home / "on_end").iterdir()), "the commands to end")
    told = (tether.folder / "ended").read_text().splitlines()
    assert sorted(json.loads(line)["id"] for line in told) == [1, 2, 3, 4, 5, 6]
