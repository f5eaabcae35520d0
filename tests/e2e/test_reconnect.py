"""Clients go on across the daemon's death, with no gap and no repeat."""

import json
import signal
import subprocess

import pytest

from support import announce, gate, sh, wait_for

# Prints 1 to 30,000 in three parts, and waits for a gate after each.
PARTS = sh(
    f"for n in 0 1 2; do seq $((n * 10000 + 1)) $((n + 1))0000; {gate('go$n')}; done; exit 5"
)
OUTPUT = "".join(f"{n}\n" for n in range(1, 30_001))


def start_clients(tether):
    run = tether.start("run", "--", *PARTS)
    run.await_output(b"\n10000\n")
    logs, events = tether.start("logs", "-f", 1), tether.start("events", "-f", "--json", 1)
    logs.await_output(b"\n10000\n")
    events.await_output(b"task_started")
    return run, logs, events


def check_clients(tether, run, logs, events):
    assert run.finish(5).out == OUTPUT
    assert logs.finish().out == OUTPUT
    assert list(map(json.loads, events.finish().out.splitlines())) == tether.events(1)


def test_clients_go_on_after_the_daemon_is_killed(tether):
    run, logs, events = start_clients(tether)
    waiter = tether.start("wait", 1)
    for part in range(3):
        run.await_output(b"\n%d0000\n" % (part + 1))
        wait_for(tether.has_daemon, "the next daemon")
        tether.daemon().kill()
        tether.open_gate(f"go{part}")
    check_clients(tether, run, logs, events)
    waiter.finish(5)


def test_after_daemon_stop_clients_wait_and_start_none(tether):
    clients = start_clients(tether)
    tether("daemon", "stop", "--keep-tasks")
    for part in range(3):
        tether.open_gate(f"go{part}")
    wait_for(lambda: not tether.task_processes(), "the task to end")
    # Nothing marks that a client has decided not to; a second is many of their attempts.
    with pytest.raises(subprocess.TimeoutExpired):
        clients[0].process.wait(1)
    assert tether.processes("tetherd") == []
    assert all(client.running for client in clients)
    tether("daemon", "start")
    check_clients(tether, *clients)


def test_a_run_whose_daemon_is_stopped_learns_that_it_was_interrupted(tether):
    run = tether.start("run", "--", *sh("echo up; exec sleep 600"))
    run.await_output(b"up")
    tether("daemon", "stop")
    run.finish(130)
    assert not tether.has_daemon()


def test_a_group_whose_run_died_in_the_gap_is_interrupted(tether):
    run = tether.start("run", "--", *sh(f"{announce()}; exec sleep 600"))
    task = tether.announced()
    tether("daemon", "stop", "--keep-tasks")
    run.signal(signal.SIGKILL)
    run.finish(-signal.SIGKILL)
    assert task.alive
    assert tether.wait(1, 130)["state"] == "interrupted"
    assert not task.alive


def test_the_next_daemon_watches_the_run_too(tether):
    run = tether.start("run", "--", *sh(f"{announce()}; exec sleep 600"))
    task = tether.announced()
    tether.daemon().kill()
    assert tether.status(1)["state"] == "running"
    run.signal(signal.SIGKILL)
    task.await_exit()


def test_input_goes_on_across_a_crash(tether):
    run = tether.start("run", "-i", "--", "cat", stdin=subprocess.PIPE, bufsize=0)
    run.process.stdin.write(b"before\n")
    run.await_output(b"before\n")
    tether.daemon().kill()
    run.process.stdin.write(b"after\n")
    run.process.stdin.close()
    assert run.finish().out == "before\nafter\n"


def test_a_follower_takes_its_tail_only_once(tether):
    group = tether.submit("--", *sh(f"seq 10; {announce()}; {gate()}; seq 11 20"))
    task = tether.announced()
    wait_for(lambda: tether("logs", group).out.endswith("10\n"), "the output to be logged")
    logs = tether.start("logs", "-f", "--tail", 2, group)
    logs.await_output(b"10\n")
    logs.signal(signal.SIGSTOP)
    tether("daemon", "stop", "--keep-tasks")
    tether.open_gate()
    task.await_exit()
    logs.signal(signal.SIGCONT)
    tether("daemon", "start")
    assert logs.finish().out.split() == [str(n) for n in range(9, 21)]


def test_a_follower_with_a_tail_gets_all_of_a_task_that_began_while_it_was_away(tether):
    group = tether.submit("--", *sh(f"echo up; {gate()}"))
    logs = tether.start("logs", "-f", "--tail", 1, group)
    logs.await_output(b"up\n")
    logs.signal(signal.SIGSTOP)
    tether("daemon", "stop", "--keep-tasks")
    tether("add", group, "--name", "late", "--", "seq", 3)
    tether.open_gate()
    tether.wait(group)
    logs.signal(signal.SIGCONT)
    assert logs.finish().out == "up\n[late] 1\n[late] 2\n[late] 3\n"


@pytest.mark.parametrize("option", ["--replace", "--revived"])
def test_a_replacement_that_comes_after_daemon_stop_does_not_start(tether, option):
    tether("daemon", "start")
    tether("daemon", "stop")
    result = tether.shell(f"tetherd {option} 3>/dev/null", code=None)
    assert "has been stopped" in result.err
    assert not tether.has_daemon()


def test_daemon_stop_ends_the_groups_of_a_daemon_that_was_killed(tether):
    daemon = tether.start_daemon()
    tether.submit("--", *sh(f"{announce()}; exec sleep 600"))
    task = tether.announced()
    daemon.kill()
    tether("daemon", "stop")
    assert not task.alive
    assert not tether.has_daemon()
