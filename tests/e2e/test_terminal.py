"""Terminals: the one that `tether run` is on, and the one that `-t` gives a task."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from support import announce, gate, sh, wait_for
from support.terminal import CTRL_C, CTRL_D, CTRL_Z, PROMPT, Terminal


def test_ctrl_c_stops_a_shell_loop(tether):
    loop = f"for n in 1 2 3; do tether run -- sh -c '{announce()}; exec sleep 600'; done"
    terminal = Terminal(tether, "bash", "-c", loop)
    tether.announced()
    terminal.type(CTRL_C)
    terminal.finish(-signal.SIGINT)
    assert [group["state"] for group in tether.groups()] == ["interrupted"]


def test_ctrl_z_pauses_the_group_and_fg_resumes_it(tether):
    terminal = Terminal.with_shell(tether)
    terminal.type(f"tether run -- sh -c '{announce()}; exec sleep 600'\n".encode())
    task = tether.announced()
    for _ in range(2):
        terminal.type(CTRL_Z)
        terminal.expect(b"Stopped")
        terminal.expect(PROMPT)
        assert task.stopped
        assert tether.status(1)["state"] == "paused"
        terminal.type(b"fg\n")
        wait_for(lambda: not task.stopped, "the task to go on")
        tether.await_state(1, "running")
    terminal.type(CTRL_C)
    terminal.expect(PROMPT)
    assert not task.alive


def test_a_hang_up_interrupts_the_group(tether):
    terminal = Terminal(tether, "tether", "run", "--", *sh(f"{announce()}; exec sleep 600"))
    task = tether.announced()
    terminal.hang_up()
    terminal.command.finish(-signal.SIGHUP)
    assert not task.alive


def test_submitted_tasks_outlive_the_terminal_that_started_the_daemon(tether):
    terminal = Terminal.with_shell(tether)
    terminal.type(f"tether submit -- sh -c '{gate()}; echo alive'\n".encode())
    terminal.expect(b"\n1\r\n")
    daemon = tether.daemon()
    terminal.hang_up()
    terminal.command.finish(None)
    tether.open_gate()
    tether.wait(1)
    assert tether("logs", 1).out == "alive\n"
    assert daemon.alive


def test_keys_go_to_an_interactive_task_and_the_terminal_is_restored(tether):
    terminal = Terminal(tether, "tether", "run", "-t", "-i", "--", sys.executable, "-q")
    terminal.expect(b">>> ")
    assert terminal.modes() != terminal.first_modes
    terminal.type(b"import time; print(6 * 7); [time.sleep(0.01) for _ in range(60000)]\r")
    terminal.expect(b"42")
    terminal.type(CTRL_C)
    terminal.expect(b"KeyboardInterrupt")
    terminal.expect(b">>> ")
    terminal.type(b"exit()\r")
    terminal.finish()
    assert terminal.modes() == terminal.first_modes


def test_the_terminal_is_restored_when_run_is_terminated(tether):
    terminal = Terminal(tether, "tether", "run", "-t", "-i", "--", "cat")
    wait_for(lambda: tether.processes("cat"), "the task")
    wait_for(lambda: terminal.modes() != terminal.first_modes, "raw mode")
    terminal.command.signal(signal.SIGTERM)
    terminal.finish(-signal.SIGTERM)
    assert terminal.modes() == terminal.first_modes


def test_ctrl_d_ends_the_input(tether):
    terminal = Terminal(tether, "tether", "run", "-i", "--", "wc", "-l")
    terminal.type(b"a\nb\n" + CTRL_D)
    terminal.expect(b"2\r\n")
    terminal.finish()


def test_only_t_gives_a_task_a_terminal(tether):
    probe = sh("[ -t 1 ] && [ -t 2 ] && true </dev/tty")
    Terminal(tether, "tether", "run", "--", *probe).finish(1)
    tether("run", "-t", "--", *probe)


def test_a_tasks_terminal_follows_the_size_of_ours(tether):
    script = f"trap 'stty size </dev/tty; exit 0' WINCH; stty size </dev/tty; {gate()}"
    terminal = Terminal(
        tether,
        "bash",
        "-c",
        'stty rows 31 cols 97; exec "$@"',
        "bash",
        "tether",
        "run",
        "-t",
        "--",
        *sh(script),
    )
    terminal.expect(b"31 97")
    terminal.resize(50, 132)
    terminal.expect(b"50 132")
    terminal.finish()


def test_short_tasks_on_terminals_get_no_stray_hang_up(tether):
    with ThreadPoolExecutor(2) as pool:
        codes = pool.map(lambda _: tether("run", "-t", "--", "true", code=None).code, range(200))
    assert list(codes) == [0] * 200


def test_all_output_of_a_task_on_a_terminal_arrives(tether):
    assert tether("run", "-t", "--", "seq", 50_000).out.split() == [
        str(n) for n in range(1, 50_001)
    ]


def test_the_progress_bars_of_several_tasks_show_as_they_happen(tether):
    script = f"printf '10%%\\r'; {gate()}; printf '100%%\\n'"
    terminal = Terminal(tether, "tether", "run", "-n", 2, "--", *sh(script))
    terminal.expect(b"10%")
    tether.open_gate()
    assert terminal.finish().count(b"100%") == 2


def test_colour_needs_a_terminal_and_no_no_color(tether):
    command = ["tether", "run", "-n", 2, "--", *sh("echo text; exit 1")]
    assert b"\x1b[" in Terminal(tether, *command).finish(1)
    assert b"\x1b[" not in Terminal(tether, *command, env={"NO_COLOR": "1"}).finish(1)
    result = tether(*command[1:], code=1)
    assert b"\x1b[" not in result.stdout + result.stderr
