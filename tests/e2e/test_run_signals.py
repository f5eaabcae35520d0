"""`tether run` takes signals and pipes as the command that it wraps would."""

import signal
import subprocess

import pytest

from support import announce, gate, sh

SLEEP = sh(f"{announce()}; exec sleep 600")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_interrupts_the_group_and_run_then_dies_by_it(tether, number):
    script = f"trap 'echo last words; exit' TERM; {announce()}; {gate()}"
    run = tether.start("run", "--", *sh(script))
    task = tether.announced()
    run.signal(number)
    assert run.finish(-number).out == "last words\n"
    assert not task.alive
    assert tether.status(1)["state"] == "interrupted"


def test_a_second_ctrl_c_kills_the_group(tether):
    run = tether.start("run", "--grace", "10m", "--", *sh(f"trap '' TERM; {SLEEP[-1]}"))
    task = tether.announced()
    run.signal(signal.SIGINT)
    tether.await_state(1, "stopping")
    assert task.alive
    run.signal(signal.SIGINT)
    run.finish(-signal.SIGINT)
    assert not task.alive


def test_a_killed_run_interrupts_its_group(tether):
    run = tether.start("run", "--", *SLEEP)
    task = tether.announced()
    run.signal(signal.SIGKILL)
    assert tether.wait(1, 130)["state"] == "interrupted"
    assert not task.alive


@pytest.mark.parametrize("name", ["USR1", "USR2"])
def test_user_signals_are_passed_on(tether, name):
    run = tether.start(
        "run", "--", *sh(f"trap 'echo heard; exit 0' {name}; {announce()}; {gate()}")
    )
    tether.announced()
    run.signal(signal.Signals[f"SIG{name}"])
    assert run.finish().out == "heard\n"


def test_a_signal_that_was_ignored_stays_ignored(tether):
    script = f"trap 'exit 0' USR1; {announce()}; {gate()}"
    run = tether.start("run", "--", *sh(script), via=["nohup"])
    tether.announced()
    run.signal(signal.SIGHUP)
    run.signal(signal.SIGUSR1)
    run.finish()
    assert tether.status(1)["state"] == "succeeded"


def test_a_closed_output_pipe_interrupts_the_group(tether):
    result = tether.shell('tether run -- yes | head -n 1; echo "${PIPESTATUS[0]}"')
    assert result.out == f"y\n{128 + signal.SIGPIPE}\n"
    assert tether.task_processes() == []
    assert tether.status(1)["state"] == "interrupted"


def test_a_run_that_is_stuck_on_a_full_pipe_still_takes_signals(tether):
    run = tether.start("run", "--", *sh(f"{announce()}; exec yes"), stdout=subprocess.PIPE)
    task = tether.announced()
    assert run.process.stdout.read(2) == b"y\n"
    run.signal(signal.SIGTERM)
    task.await_exit()
    tether.wait(1, 130)
    run.finish(-signal.SIGTERM)


def test_an_interrupt_from_elsewhere_gives_130(tether):
    run = tether.start("run", "--", *SLEEP)
    tether.announced()
    tether("interrupt", 1, "--reason", "making room")
    assert "making room" in run.finish(130).err


def test_output_that_cannot_be_written_gives_125(tether):
    with open("/dev/full", "wb") as full:
        result = tether("run", "--", "echo", "lost", stdout=full, code=125)
    assert "No space left" in result.err


def test_stdin_is_passed_on_with_i(tether):
    data = bytes(range(256)) * 20_000
    (tether.folder / "input").write_bytes(data)
    assert tether.shell("cat input | tether run -i -- cat").stdout == data
    assert tether.shell("tether run -i -- cat < input").stdout == data


def test_stdin_is_left_alone_without_i(tether):
    assert (
        tether.shell("echo unread | { tether run -- cat; echo then; cat; }").out == "then\nunread\n"
    )


def test_run_ends_with_its_task_though_input_remains(tether):
    assert tether.shell("yes | tether run -i -- head -n 2").out == "y\ny\n"
    tether("run", "-i", "--", "true", stdin=subprocess.PIPE)


def test_run_works_with_its_standard_descriptors_closed(tether):
    tether.shell("tether run -- sh -c 'exit 3' <&- >&- 2>&-", code=3)
