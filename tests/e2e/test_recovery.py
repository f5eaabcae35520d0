"""The death of the daemon, or of a helper, loses nothing."""

import contextlib
import os
import shutil
import signal
import sqlite3
import time
from pathlib import Path

import pytest

from support import PROGRAMS, announce, gate, need, sh, wait_for

SLEEP = sh(f"{announce()}; exec sleep 600")


@pytest.mark.parametrize(
    ("ending", "code"), [("exit 0", 0), ("exit 42", 42), ("kill -USR1 $$", 138)]
)
def test_an_outcome_and_the_output_from_the_gap_are_kept(tether, ending, code):
    daemon = tether.start_daemon()
    script = f"echo ran >> runs; {announce()}; {gate()}; seq 200000; echo err >&2; {ending}"
    group = tether.submit("--", *sh(script))
    task = tether.announced()
    daemon.kill()
    tether.open_gate()
    task.await_exit()
    assert not tether.has_daemon()

    assert tether.wait(group, code)["tasks"][0]["pid"] == task.pid
    logs = tether("logs", group)
    assert (logs.out, logs.err) == ("".join(f"{n}\n" for n in range(1, 200_001)), "err\n")
    assert tether.await_file("runs") == "ran\n"


def test_the_next_daemon_takes_over_a_running_task(tether):
    daemon = tether.start_daemon()
    group = tether.submit("--", *sh(f"setsid sleep 600 & {SLEEP[-1]}"))
    task = tether.announced()
    daemon.kill()
    status = tether.status(group)
    assert (status["state"], status["tasks"][0]["pid"]) == ("running", task.pid)
    assert task.alive
    tether("interrupt", group)
    assert tether.task_processes() == []


def test_a_failure_in_the_gap_stops_the_group(tether):
    daemon = tether.start_daemon()
    script = f"{announce('pid$RANK')}; {gate('go$RANK')}; exit 9"
    group = tether.submit("-n", 3, "-j", 2, "--", *sh(script))
    sibling, culprit = tether.announced("pid0"), tether.announced("pid1")
    daemon.kill()
    tether.open_gate("go1")
    culprit.await_exit()
    assert tether.wait(group, 9)["cause"]["task"] == "rank.1"
    assert list(tether.task_states(group).values()) == ["interrupted", "failed", "skipped"]
    assert not sibling.alive


def test_of_two_failures_in_the_gap_the_earlier_is_the_cause(tether):
    daemon = tether.start_daemon()
    script = f"{announce('pid$RANK')}; {gate('go$RANK')}; exit 1$RANK"
    group = tether.submit("-n", 3, "--", *sh(script))
    tasks = [tether.announced(f"pid{rank}") for rank in range(3)]
    daemon.kill()
    for rank in (1, 2, 0):
        keeper = tether.process(tasks[rank].parent)
        tether.open_gate(f"go{rank}")
        keeper.await_exit()
    assert tether.wait(group, 11)["first_failure"] == "rank.1"


def test_a_stop_that_was_under_way_goes_on(tether):
    daemon = tether.start_daemon()
    group = tether.submit("--grace", "2s", "--", *sh(f"trap '' TERM; {SLEEP[-1]}"))
    task = tether.announced()
    tether("interrupt", "--no-wait", "--reason", "before the crash", group)
    daemon.kill()
    assert "before the crash" in tether.wait(group, 130)["cause"]["message"]
    assert not task.alive


def test_a_paused_group_stays_paused(tether):
    daemon = tether.start_daemon()
    group = tether.submit("--", *SLEEP)
    task = tether.announced()
    tether("pause", group)
    daemon.kill()
    assert tether.status(group)["state"] == "paused"
    assert task.stopped
    tether("resume", group)
    wait_for(lambda: not task.stopped, "the task to go on")


@pytest.mark.parametrize("option", ["--timeout", "--task-timeout"])
def test_a_timeout_keeps_its_original_time(tether, option):
    daemon = tether.start_daemon()
    group = tether.submit(
        option, "3s", "--", *sh(f"{announce()}; sleep 3.1; echo > due; exec sleep 600")
    )
    tether.announced()
    daemon.kill()
    tether.await_file("due")
    # Were its time to start afresh, it would outlast a shorter timeout that starts now.
    tether("run", "--timeout", "1s", "--", "sleep", 600, code=124)
    assert tether.status(group)["cause"]["kind"] == "timeout"


def test_setting_the_wall_clock_back_moves_no_deadline(tether):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    need(library, "libfaketime")
    offset = tether.folder / "offset"
    offset.write_text("+0")
    faked = {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(offset)}
    tether.start_daemon(env=faked | {"FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1"})

    start = time.monotonic()
    run = tether.start("run", "--timeout", "2s", "--", *SLEEP)
    tether.announced()
    (tether.folder / "new").write_text("-1d")
    (tether.folder / "new").rename(offset)
    run.finish(124)
    assert time.monotonic() - start >= 2
    later = tether.status(tether.submit("--", "true"))
    assert later["created_at"] < tether.status(1)["created_at"], "the clock was not set back"


def test_an_on_demand_daemon_with_live_groups_comes_back_unasked(tether):
    group = tether.submit("-n", 2, "--", *sh(f"{announce('pid$RANK')}; {gate('go$RANK')}; exit 9"))
    sibling, _ = tether.announced("pid0"), tether.announced("pid1")
    for _ in range(2):
        tether.daemon().kill()
        wait_for(tether.has_daemon, "the daemon to come back")
    tether.daemon().kill()
    tether.open_gate("go1")
    sibling.await_exit()
    tether.wait(group, 9)


def test_an_idle_daemon_that_is_killed_stays_away_and_the_next_command_just_works(tether):
    tether("run", "--", "true")
    tether.daemon().kill()
    wait_for(lambda: not tether.processes(), "the helpers to exit")
    assert (tether.home / "tether.sock").exists()
    assert (tether.home / "tetherd.pid").exists()
    tether("daemon", "status", code=1)
    assert tether("run", "--", "echo", "fine").out == "fine\n"


def test_a_request_id_is_remembered_across_a_crash(tether, connect):
    daemon = tether.start_daemon()
    api = connect()
    request = {"spec": api.spec(*sh("echo ran >> runs")), "request_id": "retried"}
    group = api.Submit(**request).id
    daemon.kill()
    tether.wait(group)
    assert connect().Submit(**request).id == group
    assert len(tether.groups()) == 1
    assert tether.await_file("runs") == "ran\n"


def test_the_programs_can_be_replaced_under_running_tasks(tether):
    tether.copy_programs()
    group = tether.submit("-n", 2, "-j", 1, "--", *sh(f"echo a; {announce()}; {gate()}; echo b"))
    task = tether.announced()
    tether("daemon", "stop", "--keep-tasks")
    shutil.rmtree(tether.programs)
    shutil.copytree(PROGRAMS, tether.programs)
    assert task.alive
    assert not tether.has_daemon()
    tether("daemon", "start")
    tether.open_gate()
    tether.wait(group)
    assert tether("logs", group).out == "[rank.0] a\n[rank.0] b\n[rank.1] a\n[rank.1] b\n"


@pytest.mark.parametrize("when", ["under its daemon", "in the gap", "under the next daemon"])
def test_a_killed_keeper_makes_its_task_lost_and_its_processes_still_end(tether, when):
    daemon = tether.start_daemon()
    bystander = tether.submit("--", *sh(gate()))
    child = f"setsid --fork sh -c 'trap \"\" TERM; {announce('child')}; exec sleep 600'"
    group = tether.submit("--", *sh(f"{child}; {SLEEP[-1]}"))
    task, child = tether.announced(), tether.announced("child")
    if when != "under its daemon":
        daemon.kill()
    if when == "under the next daemon":
        tether.start_daemon()
    tether.process(task.parent).kill()

    status = tether.wait(group, 1)
    assert (status["state"], status["cause"]["kind"]) == ("failed", "lost")
    assert status["tasks"][0]["state"] == "lost"
    assert (task.alive, child.alive) == (False, False)
    tether.open_gate()
    tether.wait(bystander)


@pytest.mark.parametrize("helper", ["tether-spawner", "tether-warden"])
def test_a_killed_helper_harms_no_task(tether, helper):
    group = tether.submit("--", *sh(f"{announce()}; {gate()}"))
    tether.announced()
    (process,) = tether.processes(helper)
    process.kill()
    assert tether("run", "--", "echo", "still works").out == "still works\n"
    tether.open_gate()
    tether.wait(group)


def test_after_a_reboot_running_groups_are_lost_and_no_stale_pid_is_signalled(tether):
    daemon = tether.start_daemon()
    tether("run", "--", "echo", "history")
    group = tether.submit("--", *SLEEP)
    # The task alone survives this "reboot", to stand for a stranger that now has its pid.
    stranger = tether.announced()
    helpers = [process for process in tether.processes() if process.pid != stranger.pid]
    for process in helpers:
        process.signal(signal.SIGSTOP)
    for process in (daemon, *helpers):
        process.kill()
    with contextlib.closing(sqlite3.connect(tether.home / "state.db")) as store, store:
        assert store.execute("UPDATE meta SET value = 'other' WHERE key = 'boot_id'").rowcount == 1

    assert tether.wait(group, 1)["cause"]["kind"] == "lost"
    assert tether("logs", 1).out == "history\n"
    assert not os.path.exists(tether.home / f"tmp/{group}")
    tether("daemon", "stop")
    assert stranger.alive
    stranger.kill()
