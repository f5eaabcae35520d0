"""tether inside tether, and `run --private`."""

import os
import signal

from support import announce, gate, sh, wait_for

SLEEP = sh(f"{announce()}; exec sleep 600")


def test_a_nested_run_passes_on_its_output_and_exit_code(tether):
    result = tether("run", "--", "tether", "run", "--", *sh("echo $TETHER_GROUP; exit 6"), code=6)
    assert result.out == "2\n"


def test_a_nested_group_is_stopped_and_awaited_by_its_task(tether):
    inner = f"trap '{gate()}; exit' TERM; {announce()}; {gate('never')}"
    outer = tether.submit(
        "--grace", "10m", "--", "tether", "run", "--grace", "10m", "--", *sh(inner)
    )
    task = tether.announced()
    tether("interrupt", "--no-wait", outer)
    tether.await_state(2, "stopping")
    assert tether.status(outer)["state"] == "stopping"
    tether.open_gate()
    tether.wait(outer, 130)
    assert not task.alive
    assert tether.status(2)["state"] == "interrupted"


def test_a_nested_group_does_not_outlive_a_task_that_is_killed(tether):
    inner = sh(f"trap '' TERM; {SLEEP[-1]}")
    outer = tether.submit("--", "tether", "run", "--grace", "10m", "--", *inner)
    task = tether.announced()
    tether("interrupt", "--force", outer)
    assert not task.alive


def test_a_nested_group_is_paused_with_its_task(tether):
    outer = tether.submit("--", "tether", "run", "--", *SLEEP)
    task = tether.announced()
    tether("pause", outer)
    wait_for(lambda: task.stopped, "the nested task to stand still")
    tether("resume", outer)
    wait_for(lambda: not task.stopped, "the nested task to go on")


def test_submit_inside_a_task_detaches(tether):
    inner = int(tether("run", "--", "tether", "submit", "--", *sh(gate())).out)
    assert tether.status(inner)["state"] == "running"
    tether.open_gate()
    tether.wait(inner)


def test_a_private_run_leaves_neither_daemon_nor_files(tether):
    script = sh("tether daemon status --json; exit 3")
    daemon = tether("run", "--private", "--", *script, code=3).json
    assert tether.processes() == []
    assert not os.path.exists(os.path.dirname(daemon["address"].removeprefix("unix:")))
    assert not (tether.home / "state.db").exists()


def test_a_private_run_ignores_the_daemon_that_runs(tether):
    tether("daemon", "start")
    private = tether("run", "--private", "--", "tether", "daemon", "status", "--json").json
    assert private["pid"] != tether.daemon().pid
    assert tether.groups() == []


def test_a_private_daemon_goes_when_its_run_is_killed(tether):
    run = tether.start("run", "--private", "--", *SLEEP)
    task = tether.announced()
    run.signal(signal.SIGKILL)
    task.await_exit()
    wait_for(lambda: not tether.processes(), "the private daemon to exit")


def test_a_private_run_keeps_its_log_dir(tether):
    tether("run", "--private", "--log-dir", "logs", "--", "echo", "kept")
    assert (tether.folder / "logs/main.log").read_text() == "kept\n"
    assert (tether.folder / "logs/report.json").exists()
