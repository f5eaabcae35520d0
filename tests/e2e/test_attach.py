"""`tether attach` joins a task's terminal, and `run --stdin` chooses who is typed to."""

import signal
import subprocess
import sys

import pytest

from support import announce, gate, py, sh, wait_for
from support.terminal import CTRL_C, Terminal, Tmux

DETACH = b"\x1d"
# Rank 1 waits in the debugger. Rank 0 writes a line whenever a file of that name appears.
DEBUGGED = f"""
if [ $RANK = 1 ]; then exec {sys.executable} -S -c 'answer = 42; breakpoint(); pass'; fi
for word in first second; do {gate("$word")}; printf "$word %0150d\\n" 0; done
"""


def attach(tether, *arguments):
    terminal = Terminal(tether, "tether", "attach", *arguments)
    terminal.expect(b"detaches")
    return terminal


def await_log(tether, target, text):
    wait_for(lambda: text in tether("logs", target).out, f"{target} to print {text}")


def test_a_debugger_is_answered_and_runs_on_after_a_detach(tether, crash):
    group = tether.submit("-t", "-n", 2, "--", *sh(DEBUGGED))
    await_log(tether, group, "(Pdb) ")
    terminal = Terminal(tether, "tether", "attach", f"{group}/rank.1")
    terminal.expect(rb"attached to 1/rank.1; Ctrl-\] detaches")
    terminal.expect(rb"\(Pdb\) ")
    terminal.type(b"p ans")
    terminal.expect(b"p ans")
    crash()
    terminal.type(b"wer\r")
    terminal.expect(b"\n42\r\n")
    terminal.type(DETACH)
    assert b"detached" in terminal.finish()
    assert terminal.modes() == terminal.first_modes

    again = attach(tether, f"{group}/rank.1", "--detach-key", "ctrl-q")
    again.expect(b"\n42\r\n")
    again.type(b"c\r")
    assert b"1/rank.1 has ended: succeeded" in again.finish()


def test_the_task_gets_the_size_and_ctrl_c_and_so_does_its_next_attempt(tether):
    script = (
        "trap 'stty size' WINCH; trap 'echo got INT' INT; echo up; while :; do sleep 0.05; done"
    )
    group = tether.submit("-t", "--", *sh(script))
    await_log(tether, group, "up")
    terminal = attach(tether, group)
    terminal.resize(31, 97)
    terminal.expect(b"31 97")
    terminal.type(CTRL_C)
    terminal.expect(b"got INT")
    for attempt, target in enumerate((f"{group}/main", group), 2):
        tether("restart", target)
        terminal.expect(b"this is attempt %d" % attempt)
        terminal.expect(b"31 97")
    terminal.command.signal(signal.SIGTERM)
    terminal.finish(-signal.SIGTERM)
    assert terminal.modes() == terminal.first_modes
    assert tether.status(group)["state"] == "running"


def test_run_and_two_who_attach_all_type_on_one_terminal(tether):
    run = Terminal(tether, "tether", "run", "-t", "-i", "--", *sh("echo up; exec tr a-z A-Z"))
    run.expect(b"up")
    terminals = [run, attach(tether, 1), attach(tether, 1)]
    for turn, word in enumerate([b"one", b"two", b"three", b"four", b"five", b"six"]):
        terminals[turn % 3].type(word + b"\r")
        for terminal in terminals:
            terminal.expect(word.upper())
    tether("stop", 1)
    run.finish(130)


def test_keys_arrive_once_if_the_daemon_is_killed_while_the_task_does_not_read(tether):
    data = b"".join(b"%d\n" % number for number in range(50_000))
    (tether.folder / "typed").write_bytes(data)
    steps = [
        f"stty raw -echo; {announce()}; dd bs=1 count=10 of=got; {announce('reading')}",
        f"{gate()}; head -c {len(data) - 10} >> got; {gate('end')}",
    ]
    group = tether.submit("-t", "--", *sh("; ".join(steps)))
    tether.announced()
    with (tether.folder / "typed").open() as typed:
        typing = tether.start("attach", group, stdin=typed)
    tether.announced("reading")
    tether.daemon().kill()
    tether("daemon", "start")
    tether.open_gate()
    typing.finish()
    tether.open_gate("end")
    tether.wait(group)
    assert (tether.folder / "got").read_bytes() == data


def test_detaching_needs_no_daemon(tether):
    daemon = tether.start_daemon()
    terminal = attach(tether, tether.submit("-t", "--", "cat"))
    terminal.type(b"x")
    terminal.expect(b"x")
    daemon.signal(signal.SIGSTOP)
    try:
        terminal.type(b"y" + DETACH)
        assert b"has not taken your last keys" in terminal.finish()
    finally:
        daemon.signal(signal.SIGCONT)


def test_a_full_screen_program_is_shown_and_left(tether):
    group = tether.submit("-t", "--", *sh(r"printf 'hidden\033[?1049h\033[5;9Hmenu'; exec cat"))
    await_log(tether, group, "menu")
    tmux = Tmux(tether, f"tether attach {group}; cat")
    assert tmux.expect("menu").splitlines()[4] == "        menu"
    tmux("send-keys", "C-]")
    assert "menu" not in tmux.expect("detached")
    tmux("kill-server")


def test_what_cannot_be_joined_is_refused_with_advice(tether):
    plain = tether.submit("--", "sleep", 600)
    ranks = tether.submit("--name", "train", "-t", "-n", 2, "--", "sleep", 600)
    assert "no terminal; start it with -t" in tether("attach", plain, code=1).err
    assert "name one: train/rank.0, train/rank.1" in tether("attach", ranks, code=2).err
    assert "--detach-key" in tether("attach", ranks, "--detach-key", "q", code=2).err
    tether("stop", "train/rank.0")
    assert "train/rank.0 has ended" in tether("attach", "train/rank.0", code=1).err
    tether("attach", ranks)


@pytest.mark.parametrize("options", ["", "-t"])
def test_a_prompt_and_typing_stay_below_the_lines_of_other_tasks(tether, options):
    (tether.folder / "ranks.sh").write_text(DEBUGGED)
    tmux = Tmux(
        tether, f"tether run {options} -n 2 --stdin=rank.1 -- sh ranks.sh; echo end $?; cat"
    )
    tmux.expect("[rank.1] (Pdb)")
    tmux("send-keys", "p ans")
    tmux.expect("[rank.1] (Pdb) p ans")
    tether.open_gate("first")
    tether.open_gate("second")
    *_, first, _, second, _, prompt = tmux.expect("second").rstrip().splitlines()
    assert (first[:14], second[:15]) == ("[rank.0] first", "[rank.0] second")
    assert prompt == "[rank.1] (Pdb) p ans"
    tmux("send-keys", "wer", "Enter")
    tmux.expect("[rank.1] (Pdb) p answer\n[rank.1] 42\n[rank.1] (Pdb)")
    tmux("send-keys", "c", "Enter")
    tmux.expect("\nend 0")
    tmux("kill-server")


@pytest.mark.parametrize("options", ["", "--raw"])
def test_tasks_without_a_terminal_form_no_staircase(tether, options):
    (tether.folder / "g.toml").write_text("""
        [tasks.talker]
        command = "echo one; echo two >&2"
        [tasks.typed]
        command = "cat"
        tty = true
    """)
    tmux = Tmux(tether, f"tether run {options} --stdin=typed -f g.toml")
    tmux.expect("one")
    assert not any(line.startswith(" ") for line in tmux.expect("two").splitlines())
    tmux("send-keys", "C-d")


@pytest.mark.parametrize(("word", "fed"), [("rank.2", 2), ("1", 1), ("rank", 0)])
def test_stdin_goes_to_the_chosen_task_alone(tether, word, fed):
    result = tether.shell(f"echo hello | tether run -n 3 --stdin={word} -- cat")
    assert (result.out, result.err) == (f"[rank.{fed}] hello\n", "")


def test_stdin_for_a_task_that_is_not_there_is_refused(tether):
    refusal = tether("run", "-n", 2, "--stdin=rank.2", "--", "true", code=125).err
    assert 'no task "rank.2"; it has rank.0 to rank.1' in refusal


def test_a_debugger_without_input_gets_a_hint(tether):
    script = py("import os\nif os.environ['RANK'] == '1':\n  breakpoint()\npass")
    assert "--stdin=rank.1" in tether("run", "-n", 2, "--", *script, code=1).err
    assert "tether attach" in tether("why", 1).out
    assert "--stdin" not in tether("run", "-n", 2, "--stdin=1", "--", *script, code=1).err


def test_a_pipe_that_no_task_gets_is_told_of_once(tether):
    note = "no task gets it; --stdin passes it on"
    assert tether("run", "-n", 2, "--", "cat", stdin=subprocess.PIPE).err.count(note) == 1
    assert note in tether.shell("echo x > file; tether run -- cat < file").err
    for line in ("-i -- cat", "-q -- cat", "--each - -- true"):
        assert note not in tether.shell(f"echo x | tether run {line}").err


@pytest.mark.parametrize(
    "line",
    [
        "run -- cat <(echo x)",
        "submit -- sort --files0-from=<(echo x)",
        "run -e INPUT=/proc/self/fd/7 -- true 7</dev/null",
        "run -- sh -c 'echo >&7' 7>/dev/null",
    ],
)
def test_a_descriptor_of_the_shell_gets_a_hint(tether, line):
    assert "a task inherits none" in tether.shell(f"tether {line}", code=None).err


def test_a_descriptor_that_the_task_opens_itself_gets_none(tether):
    assert tether.shell("tether run -- bash -c 'cat <(echo x)'").err == ""
    assert tether.shell("tether run -- sh -c 'exec 7>f; echo >&7' 7>/dev/null").err == ""


def test_the_python_client_attaches(tether, python, crash):
    script = python.start("""
        task = TaskSpec(
            command=["sh", "-c", "echo up; read a; read b; stty size; echo $a$b"],
            terminal=tether.TerminalSize(),
        )
        group = Client().submit(GroupSpec(tasks=[task]))
        until(lambda: list(group.logs()))
        terminal = group.attach(tether.TerminalSize(rows=31, columns=97))
        assert terminal.task == "main" and terminal.type("4\\n")
        announce()
        gate()
        terminal.type(b"2\\n")
        say(*b"".join(terminal.read()).decode().split())
        assert not terminal.type("late")
    """)
    tether.announced()
    crash()
    tether.open_gate()
    assert script.finish().out == "up 4 2 31 97 42\n"
