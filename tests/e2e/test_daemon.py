"""How the daemon is started, found, configured and stopped."""

import contextlib
import os
import signal
import socket
import stat
import time
from pathlib import Path

import pytest

from support import announce, gate, need_root, sh, wait_for
from support.sandbox import NOBODY

SLEEP = sh(f"{announce()}; exec sleep 600")


def test_daemon_status_never_starts_one(tether):
    tether("daemon", "status", code=1)
    tether("daemon", "stop")
    assert tether.processes() == []


def test_start_and_stop_can_be_repeated(tether):
    tether("daemon", "start")
    daemon = tether.daemon()
    tether("daemon", "start")
    status = tether("daemon", "status", "--json").json
    assert (status["pid"], status["address"]) == (daemon.pid, f"unix:{tether.home}/tether.sock")
    tether("daemon", "stop")
    assert not daemon.alive
    assert not (tether.home / "tether.sock").exists()


def test_stop_interrupts_all_groups_first(tether):
    group = tether.submit("--", *SLEEP)
    task = tether.announced()
    tether("daemon", "stop")
    assert not task.alive
    assert tether.status(group)["state"] == "interrupted"


def test_the_daemon_starts_though_it_is_not_in_path(tether):
    (tether.folder / "link").symlink_to(tether.programs / "tether")
    tether.env["PATH"] = "/usr/bin:/bin"
    assert tether("run", "--", "echo", "full path").out == "full path\n"
    tether("daemon", "stop")
    assert tether.shell("./link run -- echo link").out == "link\n"


def test_the_daemon_drops_its_starters_pipes_and_folder(tether):
    assert tether.shell('id=$(tether submit -- sleep 600 2>&1 5>&1); echo "$id"').out == "1\n"
    assert os.readlink(f"/proc/{tether.daemon().pid}/cwd") != str(tether.folder)


def test_twenty_starters_at_once_get_one_daemon(tether):
    starters = [tether.start("submit", "--", "true") for _ in range(20)]
    assert sorted(int(starter.finish().out) for starter in starters) == list(range(1, 21))
    wait_for(lambda: len(tether.processes("tetherd")) == 1, "only one daemon")


def test_a_second_daemon_refuses_to_start_and_names_the_first(tether):
    first = tether.start_daemon()
    assert str(first.pid) in tether.shell("tetherd", code=3).err
    assert tether.daemon().pid == first.pid
    tether("run", "--", "true")


def test_a_home_too_long_for_a_sockets_path_works(tether):
    tether.env["TETHER_HOME"] = str(tether.scratch / ("long " * 40) / ("x" * 200))
    assert tether("run", "--", "tether", "run", "--", "echo", "deep").out == "deep\n"
    assert (tether.home / "state.db").exists()
    address = tether("daemon", "status", "--json").json["address"]
    tether("daemon", "stop")
    with contextlib.suppress(OSError):
        Path(address.removeprefix("unix:")).parent.rmdir()


def test_a_relative_home_means_the_same_daemon(tether):
    group = tether.submit("--", "true", env={"TETHER_HOME": "../home/"})
    assert tether.wait(group)["state"] == "succeeded"


def test_a_home_that_cannot_be_made_is_named(tether):
    (tether.folder / "file").touch()
    result = tether("run", "--", "true", env={"TETHER_HOME": "file/home"}, code=125)
    assert "file/home" in result.err


def test_the_flag_wins_over_the_address_variable_and_that_over_the_home(tether):
    tether.submit("--", "true")
    address, nowhere = f"unix:{tether.home}/tether.sock", f"unix:{tether.folder}/nothing.sock"
    other_home = {"TETHER_HOME": str(tether.scratch / "other")}
    tether("status", 1, env=other_home | {"TETHER_ADDRESS": address})
    tether("--address", address, "status", 1, env={"TETHER_ADDRESS": nowhere})
    assert "nothing.sock" in tether("status", env={"TETHER_ADDRESS": nowhere}, code=1).err
    assert len(tether.processes("tetherd")) == 1


def test_without_a_home_the_state_is_kept_by_host_name_in_the_xdg_folder(tether):
    if Path("/run/tether/tether.sock").exists():
        pytest.skip("the client would use this machine's system daemon")
    del tether.env["TETHER_HOME"]
    tether.env["XDG_STATE_HOME"] = str(tether.scratch / "s")
    tether.env["XDG_RUNTIME_DIR"] = str(tether.scratch / "gone-at-logout")
    tether("run", "--", "true")
    assert (tether.scratch / "s/tether" / socket.gethostname() / "state.db").exists()
    assert "gone-at-logout" not in tether("daemon", "status", "--json").json["address"]


def test_an_idle_daemon_exits_but_not_while_a_group_lives(tether):
    tether.configure('idle_exit = "1s"')
    group = tether.submit("--", *sh("sleep 2; echo $(cat $TETHER_HOME/tetherd.pid) > served-by"))
    daemon = tether.daemon()
    assert tether.await_file("served-by").split()[0] == str(daemon.pid)
    wait_for(lambda: not tether.processes(), "the daemon and its helpers to exit")
    assert tether.status(group)["state"] == "succeeded"


# These threads of gRPC's wake a few times a second, even with no timer set.
GRPC_TIMERS = ("grpc_global_tim\n", "timer_manager\n")


def test_nothing_polls_while_tasks_run(tether):
    tether.start("run", "-n", 2, "--", *sh(f"{announce('pid$RANK')}; exec sleep 600"))
    tether.announced("pid0"), tether.announced("pid1")
    processes = tether.processes()

    def wakeups():
        threads = [path for one in processes for path in Path(f"/proc/{one.pid}/task").iterdir()]
        threads = [path for path in threads if (path / "comm").read_text() not in GRPC_TIMERS]
        lines = [line for path in threads for line in (path / "status").read_text().splitlines()]
        return sum(int(line.split()[1]) for line in lines if line.startswith("voluntary_ctxt"))

    def is_quiet_for_a_second():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # A thread has ended.
            before = wakeups()
            time.sleep(1)
            return wakeups() == before

    wait_for(is_quiet_for_a_second, "a second in which no thread of ours wakes", 30)


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("idle_exit = \n", ["tetherd.toml:1"]),
        ('\nidle_exit = "soon"\n', ["tetherd.toml:2", "idle_exit", "soon"]),
        ("[limits]\ntasks_per_grup = 5\n", ["tetherd.toml:2", "tasks_per_grup"]),
        ("[limits]\nlive_groups = -1\n", ["tetherd.toml:2", "live_groups"]),
        ('[limits]\nlog_size = "1K"\n', ["tetherd.toml:2", "log_size", "64"]),
    ],
)
def test_a_bad_configuration_is_refused_with_its_line(tether, toml, words):
    tether.configure(toml)
    for message in (
        tether.shell("tetherd --check", 2).err,
        tether("run", "--", "true", code=125).err,
    ):
        assert all(word in message for word in words), message


def test_check_takes_a_file_as_editors_save_it_and_starts_nothing(tether):
    content = b'\xef\xbb\xbfidle_exit = "1h"\r\n\r\n[history]\r\nmax_age = "7d"\r\n'
    (tether.folder / "saved.toml").write_bytes(content)
    tether.shell("tetherd --check --config saved.toml")
    assert not (tether.home / "state.db").exists()
    assert "missing.toml" in tether.shell("tetherd --check --config missing.toml", code=2).err


def test_state_and_logs_are_private_whatever_the_umask(tether):
    tether.home.mkdir()
    tether.home.chmod(0o755)
    tether.shell("umask 0; tether run -- echo secret")
    tether.submit("--", *SLEEP, umask=0)
    tether.announced()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tether.home.iterdir()}
    assert modes.keys() >= {"state.db", "tether.sock", "groups", "tetherd.log"}
    assert {name: oct(mode) for name, mode in modes.items() if mode & 0o077} == {}


def test_another_user_cannot_use_the_daemon(tether):
    need_root()
    tether.copy_programs()
    tether("daemon", "start")
    # Even when the files' modes would let them in.
    for path in (tether.scratch, tether.folder, tether.home, tether.home / "tether.sock"):
        path.chmod(0o755 if path.is_dir() else 0o666)
    nobody = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
    address = {"TETHER_ADDRESS": f"unix:{tether.home}/tether.sock"}
    assert tether("submit", "--", "true", via=nobody, env=address, code=1).err
    assert tether.groups() == []


def test_sigterm_leaves_the_tasks_for_the_next_daemon(tether):
    daemon = tether.start_daemon()
    group = tether.submit("--", *sh(f"{announce()}; {gate()}; exit 4"))
    task = tether.announced()
    daemon.signal(signal.SIGTERM)
    daemon.await_exit()
    assert task.alive
    tether.open_gate()
    tether.wait(group, 4)
