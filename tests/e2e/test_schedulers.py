"""What a scheduler such as Slurm does to a step. slurm/ has such tests with the real one."""

import contextlib
import signal
import sys
from pathlib import Path

import pytest

from support import announce, gate, sh, wait_for

LISTENER = [sys.executable, "-S", Path(__file__).parent / "programs/listener.py"]
USER_SIGNALS = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU, signal.SIGRTMIN + 1]
# It takes until the gate `saved` opens to save its work.
SAVER = sh(f"""trap "trap '' TERM; {announce("saving")}; {gate("saved")}; echo saved; exit" TERM
               {announce()}; {gate()}""")


def step(number):
    return {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": str(number)}


def signal_each(processes, number):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            process.signal(number)


def await_taken(process):
    wait_for(lambda: int(process.field("ShdPnd") or "0", 16) == 0, f"{process} to take its signals")


def heard(tether):
    return [int(word) for word in (tether.folder / "heard.0").read_text().split()]


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_repeated_sigterm_or_sighup_keeps_the_grace(tether, first):
    run = tether.start("run", "--grace", "10m", "--", *SAVER)
    tether.announced()
    run.signal(first)
    tether.announced("saving")
    for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGHUP):
        run.signal(number)
        await_taken(tether.process(run.process.pid))
    wait_for(lambda: b"waiting for group 1 to stop" in run.stderr, "the note about a slow stop")
    tether.open_gate("saved")
    assert run.finish(-first).out == "saved\n"


def test_ctrl_c_hurries_a_stop_that_sigterm_began(tether):
    run = tether.start("run", "--grace", "10m", "--", *SAVER)
    tether.announced()
    run.signal(signal.SIGTERM)
    task = tether.announced("saving")
    run.signal(signal.SIGINT)
    assert run.finish(-signal.SIGINT).out == ""
    assert not task.alive


def test_the_daemon_of_a_job_stays_for_the_grace_when_all_get_sigterm(tether):
    run = tether.start("run", "--grace", "10m", "--", *SAVER, env=step(0))
    tether.announced()
    daemon = tether.daemon()
    daemon.signal(signal.SIGTERM)
    tether.announced("saving")
    for _ in range(2):
        signal_each(tether.processes(), signal.SIGTERM)
        await_taken(daemon)
    assert tether.status(1)["state"] == "stopping"
    tether.open_gate("saved")
    assert run.finish(-signal.SIGTERM).out == "saved\n"


@pytest.mark.parametrize(
    "wrapper",
    [["run", "--"], ["run", "--private", "--"], ["run", "tether", "run"], ["lock", "a", "--"]],
    ids=["run", "private", "nested", "lock"],
)
def test_a_signal_to_every_process_kills_none_and_reaches_the_task_once(tether, wrapper):
    run = tether.start(*wrapper, *LISTENER)
    tether.announced("listener.0")
    everyone = tether.processes()
    assert {"tetherd", "tether-warden"} <= {process.name for process in everyone}
    for number in USER_SIGNALS:
        signal_each(everyone, number)
    wait_for((tether.folder / "heard.0").exists, "a signal")
    wait_for(lambda: len(heard(tether)) >= len(USER_SIGNALS), "all signals")
    # These two are passed on after those above, and only they reach the task in that way.
    run.signal(signal.SIGRTMIN + 1)
    wait_for(lambda: heard(tether).count(signal.SIGRTMIN + 1) > 1, "the signal to be passed on")
    assert [process for process in everyone if not process.alive] == []
    run.signal(signal.SIGRTMAX)
    run.finish()
    assert sorted(heard(tether)) == [*sorted(USER_SIGNALS), signal.SIGRTMIN + 1]


def test_a_probe_outlives_such_signals(tether):
    script = f"{gate()}; echo up; exec sleep 600"
    (tether.folder / "g.toml").write_text(
        f'[tasks.a]\nkind = "service"\ncommand = "{script}"\nready = {{ log = "up" }}\n'
        '[tasks.b]\ncommand = "true"\nafter = ["a"]\n'
    )
    group = tether.submit("-f", "g.toml")
    probe = wait_for(lambda: tether.processes("tether-probe"), "the probe")[0]
    wait_for(lambda: int(probe.field("SigIgn"), 16) >> signal.SIGRTMAX - 1, "it to be set up")
    for number in USER_SIGNALS:
        probe.signal(number)
    await_taken(probe)
    assert probe.alive
    tether.open_gate()
    tether.wait(group)


@pytest.mark.parametrize("home", [{"TETHER_HOME": None}, {}], ids=["usual", "TETHER_HOME"])
def test_a_step_outlives_the_step_that_came_first(tether, home):
    first = tether.start("run", "--", *sh(f"{announce()}; {gate()}"), env=home | step(0))
    tether.announced()
    script = sh(f"{announce('second')}; {gate()}; echo done")
    second = tether.start("run", "--", *script, env=home | step(1))
    tether.announced("second")
    doomed = [found for found in tether.processes() if b"STEP_ID=0\0" in found.read("environ")]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        signal_each(doomed, number)
    first.finish(-signal.SIGKILL)
    tether.open_gate()
    assert second.finish().out == "done\n"
    tether("daemon", "stop", env=home | step(1))


def test_a_step_uses_the_daemon_of_its_jobs_script_in_tether_home(tether):
    tether("daemon", "start", env={"SLURM_JOB_ID": "7"})
    assert tether("run", "--", "true", env=step(0)).err == ""
    assert len(tether.groups()) == 1


def test_a_submission_to_another_steps_daemon_gets_a_warning(tether, python):
    tether("daemon", "start", env=step(0))
    assert tether("submit", "--", "true", env=step(0)).err == ""
    warning = tether("submit", "--", "true", env=step(1)).err
    assert "started in Slurm's step 7.0" in warning
    script = "Client().submit(GroupSpec(tasks=[TaskSpec(command=['true'])]))"
    assert python.start(script, env=step(1)).finish().err == warning
