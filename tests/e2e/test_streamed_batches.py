"""`--each` with a pipe, whose items start as they come."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import gate, sh, wait_for
from support.stacks import await_lines, lines
from support.terminal import Terminal

NOTE = sh('echo "$TETHER_ITEM" >> trace')


def start(tether, command, *arguments):
    return tether.start(command, "--each", "-", *arguments, stdin=subprocess.PIPE, bufsize=0)


def send(command, data):
    command.process.stdin.write(data)


def finish(command, code=0):
    command.process.stdin.close()
    return command.finish(code)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_an_item_starts_when_its_line_has_come(tether, end):
    run = start(tether, "run", "--", "echo", "{#}", "{}")
    send(run, b"\xef\xbb\xbfa" + end + b"b")
    run.await_output(b"[job.0] 1 a\n")
    assert tether.status(1)["more_items"]
    send(run, b"c" + end + end)
    run.await_output(b"[job.1] 2 bc\n")
    send(run, b"last")
    assert finish(run).out == "[job.0] 1 a\n[job.1] 2 bc\n[job.2] 3 last\n"
    assert not tether.status(1)["more_items"]


def test_submit_prints_the_id_at_once_and_leaves_the_batch_running(tether):
    submit = start(tether, "submit", "--", *sh(f'echo "$TETHER_ITEM" >> trace; {gate()}; echo ran'))
    send(submit, b"a\n")
    submit.await_output(b"1\n")
    await_lines(tether, 1)
    waiting = tether.start("logs", "-f", "1/job")
    send(submit, b"b\n")
    finish(submit)
    tether.open_gate()
    assert sorted(waiting.finish().out.splitlines()) == ["[job.0] ran", "[job.1] ran"]
    tether.wait(1)
    assert lines(tether) == ["a", "b"]


@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_batch_does_not_wait_for_a_reader_that_was_killed(tether, command):
    reader = start(tether, command, "--", *NOTE)
    send(reader, b"a\n")
    await_lines(tether, 1)
    reader.signal(signal.SIGKILL)
    status = tether.wait(1, code=130)
    assert "only the first item of its input" in status["notes"][0]


def test_each_item_runs_once_through_kills_of_the_daemon(tether):
    run = start(tether, "run", "--raw", "-j4", "--", *sh('echo "$TETHER_ITEM" | tee -a trace'))
    for first in range(0, 400, 100):
        send(run, b"".join(b"%d\n" % number for number in range(first, first + 90)))
        await_lines(tether, first + 30)
        tether("daemon", "start")
        daemon = tether.daemon()
        send(run, b"".join(b"%d\n" % number for number in range(first + 90, first + 100)))
        daemon.kill()
    for printed in (finish(run).out.split(), lines(tether)):
        assert sorted(map(int, printed)) == list(range(400))


def test_an_endless_producer_is_held_back(tether):
    producer = tether.spawn("yes", "x" * 100, stdout=subprocess.PIPE)
    run = tether.start("run", "--each", "-", "--", *sh(gate()), stdin=producer.process.stdout)
    producer.process.stdout.close()
    events = wait_for(lambda: tether.has_daemon() and tether.events(), "the batch")
    assert events[0]["type"] == "group_submitted"
    wait_for(lambda: tether.groups()[0]["counts"]["pending"] > 20_000, "the items to pile up")
    sleeping_in = Path(f"/proc/{producer.process.pid}/stat")
    wait_for(lambda: ") S " in sleeping_in.read_text(), "the producer to block")
    tether("pause", 1)  # Some turns of the daemon's loop, in which more would come.
    tether("resume", 1)
    assert tether.groups()[0]["counts"]["total"] < 23_000
    run.signal(signal.SIGINT)
    assert re.search(r"only the first \d+ items", run.finish(-signal.SIGINT).err)
    producer.finish(-signal.SIGPIPE)


def test_a_failure_ends_the_run_though_its_input_stays_open(tether):
    run = start(tether, "run", "--", "false")
    send(run, b"a\n")
    assert "only the first item of its input" in run.finish(1).err


def test_submit_says_when_its_group_ended_before_its_input(tether):
    submit = start(tether, "submit", "--", "false")
    send(submit, b"a\n")
    submit.await_output(b"1\n")
    tether.wait(1, code=1)
    send(submit, b"b\n")
    assert "group 1 has only the first 1 item" in finish(submit, 1).err


@pytest.mark.parametrize(("command", "code"), [("run", 125), ("submit", 2)])
def test_a_bad_line_fails_the_batch_after_the_items_before_it(tether, command, code):
    reader = start(tether, command, "-j1", "--", *NOTE)
    send(reader, b"a\n")
    await_lines(tether, 1)
    send(reader, b"b\nc\0d\ne\n")
    assert "stdin:3: there is a NUL byte" in reader.finish(code).err
    assert tether.wait(1, code=125)["state"] == "failed"
    assert lines(tether) == ["a", "b"]


def test_more_items_than_a_group_may_have_fail_it(tether):
    tether.configure("[limits]\ntasks_per_group = 2\n")
    run = start(tether, "run", "--", *NOTE)
    send(run, b"a\n")
    await_lines(tether, 1)
    send(run, b"b\nc\n")
    assert "raise limits.tasks_per_group" in run.finish(125).err


def test_items_that_came_later_can_be_run_again(tether):
    run = start(
        tether,
        "run",
        "-k",
        "--colsep",
        ",",
        "--",
        *sh('echo $1 >> trace; [ -e "$1" ]'),
        "sh",
        "{2}",
    )
    send(run, b"a,.\n")
    await_lines(tether, 1)
    send(run, b"b,mended\n")
    assert "job.1: b,mended" in finish(run, 1).err
    tether.open_gate("mended")
    tether.wait(int(tether("restart", "--failed", 1).out))
    assert lines(tether) == [".", "mended", "mended"]


def test_progress_says_that_more_may_come(tether):
    line = f"(echo a; {gate()}) | tether run --each - true"
    terminal = Terminal(tether, "sh", "-c", line)
    terminal.expect(rb"1/1\+ done, waiting for input")
    tether.open_gate()
    terminal.finish()


def test_a_dry_run_prints_as_the_items_come(tether):
    run = start(tether, "run", "--dry-run", "--", "echo", "{#}", "{}")
    send(run, b"a b\n")
    run.await_output(b"echo 1 'a b'\n")
    send(run, b"c\n")
    assert finish(run).out.endswith("echo 2 c\n")
    assert not tether.has_daemon()
