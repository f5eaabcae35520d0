"""`tether lock` runs a command under a lock, and never lets it go on without."""

import json
import os
import signal

import pytest

from support import announce, gate, py, sh, wait_for
from support.members import await_locks, locks
from support.terminal import CTRL_C, CTRL_Z, PROMPT, Terminal

# Its first process waits, and a second has left the process group and its parent.
SPRAWL = sh(f"(setsid sh -c '{announce('escaped')}; exec sleep 600' &); {announce()}; sleep 600")


def hold(tether, *arguments):
    holder = tether.start("lock", *arguments, "--", *sh(f"{announce()}; {gate()}"))
    tether.announced()
    return holder


def test_the_command_has_the_callers_stdio_and_a_rising_fence(tether):
    script = "echo in | tether lock a -- sh -c 'cat; echo $TETHER_FENCE >&2; exit 3'"
    first, second = (tether.shell(script, code=3) for _ in range(2))
    assert first.out == "in\n"
    assert int(second.err) > int(first.err) > 0
    assert locks(tether) == []


def test_json_tells_of_the_grant_on_stderr(tether):
    result = tether("lock", "--json", "--read", "a/b", "--", *sh("echo $TETHER_FENCE"))
    assert json.loads(result.err) == {"name": "a/b", "mode": "read", "fence": int(result.out)}


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["a", "--", "no-such-program"], 127),
        (["a", "--", "/dev/null"], 126),
        (["a", "--", *sh("kill -USR1 $$")], 128 + signal.SIGUSR1),
        (["a"], 125),
        (["a\nb", "--", "true"], 125),
        (["--timeout", "soon", "a", "--", "true"], 125),
    ],
)
def test_the_exit_code_tells_what_went_wrong(tether, arguments, code):
    tether("lock", *arguments, code=code)


def test_a_timeout_gives_124_and_runs_nothing(tether):
    hold(tether, "--read", "a")
    tether("lock", "--read", "--timeout", 0, "a", "--", "true")
    for timeout in ("0", "50ms"):
        result = tether("lock", "--timeout", timeout, "a/b", "--", "echo", "ran", code=124)
        assert result.out == "" and '"a/b"' in result.err


def test_locks_lists_holders_and_waiters(tether):
    holder = hold(tether, "model")
    waiter = tether.start("lock", "--read", "model/layer3", "--", "echo", "next")
    await_locks(tether, ("model", "held"), ("model/layer3", "waiting"))
    held, waiting = tether("locks", "--json").json
    assert (held["pid"], held["mode"], held["group"]) == (holder.process.pid, "write", None)
    assert (waiting["fence"], waiting["mode"], waiting["holder"]) == (None, "read", "echo next")
    assert "echo next" in tether("locks").out.splitlines()[2]
    tether.open_gate()
    assert waiter.finish().out == "next\n"


def test_the_lock_is_held_until_the_commands_descendants_are_gone(tether):
    script = f"setsid sh -c '{gate()}' & {announce()}; {gate('exit')}; exit 4"
    holder = tether.start("lock", "a", "--", *sh(script))
    first = tether.announced()
    tether.open_gate("exit")
    first.await_exit()
    tether("lock", "--timeout", "100ms", "a", "--", "true", code=124)
    tether.open_gate()
    holder.finish(4)


@pytest.mark.parametrize("victim", ["member", "stand-in", "process group"])
def test_the_command_is_dead_before_the_lock_of_a_killed_holder_passes_on(tether, victim):
    holder = tether.start("lock", "a", "--", *SPRAWL)
    first, escaped = tether.announced(), tether.announced("escaped")
    check = f"! test -e /proc/{first.pid} && ! test -e /proc/{escaped.pid}"
    successor = tether.start("lock", "a", "--", *sh(check))
    await_locks(tether, ("a", "held"), ("a", "waiting"))
    if victim == "process group":
        os.killpg(holder.process.pid, signal.SIGKILL)  # The leader is our child, and unreaped.
    else:
        tether.process(first.parent if victim == "stand-in" else holder.process.pid).kill()
    successor.finish()
    holder.finish(125 if victim == "stand-in" else -signal.SIGKILL)


def test_sigterm_reaches_all_of_the_command(tether):
    holder = tether.start("lock", "a", "--", *SPRAWL)
    tether.announced()
    escaped = tether.announced("escaped")
    holder.signal(signal.SIGTERM)
    holder.finish(-signal.SIGTERM)
    assert not escaped.alive and locks(tether) == []


def test_a_waiter_that_is_killed_runs_nothing(tether):
    hold(tether, "a")
    waiter = tether.start("lock", "a", "--", "echo", "ran")
    await_locks(tether, ("a", "held"), ("a", "waiting"))
    waiter.signal(signal.SIGINT)
    assert waiter.finish(-signal.SIGINT).out == ""
    await_locks(tether, ("a", "held"))


def test_the_command_inherits_the_callers_signal_settings(tether):
    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    via = ["env", "--ignore-signal=HUP,CHLD", "--block-signal=USR2"]
    assert tether("lock", "a", "--", *show, via=via).out == tether.spawn(*via, *show).finish().out


COUNT_SIGNALS = """
    import os, signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    print("started", flush=True)
    signal.sigwait([signal.SIGINT, signal.SIGTERM])
    print("again" if signal.sigtimedwait([signal.SIGINT, signal.SIGTERM], 0.5) else "once")
"""


def test_ctrl_c_reaches_the_command_once(tether):
    terminal = Terminal(tether, "tether", "lock", "a", "--", *py(COUNT_SIGNALS))
    terminal.expect(b"started")
    terminal.type(CTRL_C)
    assert b"once" in terminal.finish()


def test_a_tasks_stop_signal_reaches_the_command_once(tether):
    run = tether.start("run", "--name", "g", "--", "tether", "lock", "a", *py(COUNT_SIGNALS))
    run.await_output(b"started")
    tether("interrupt", "g")
    assert run.finish(130).out == "started\nonce\n"


def test_the_command_reads_the_terminal_and_obeys_job_control(tether):
    terminal = Terminal.with_shell(tether)
    terminal.type(f"tether lock a -- sh -c '{announce()}; read x; echo got $x'\n".encode())
    command = tether.announced()
    terminal.type(CTRL_Z)
    terminal.expect(PROMPT)
    wait_for(lambda: command.stopped, "the command to stop")
    terminal.type(b"fg\n")
    wait_for(lambda: not command.stopped, "the command to go on")
    terminal.type(b"it\n")
    terminal.expect(b"got it")


def test_a_daemon_that_it_starts_is_neither_awaited_nor_killed(tether):
    holder = hold(tether, "a")
    old = tether.daemon()
    old.kill()
    revived = wait_for(
        lambda: tether.processes("tetherd") and tether.has_daemon() and tether.daemon(), "a daemon"
    )
    assert locks(tether) == [("a", "held")]
    tether.process(tether.announced().parent).kill()
    holder.finish(125)
    assert revived.alive

    other = {"TETHER_HOME": str(tether.scratch / "other")}
    tether("lock", "a", "--", "env", f"TETHER_HOME={other['TETHER_HOME']}", "tether", "status")
    assert tether("daemon", "stop", "--json", env=other).json == {"stopped": True}
