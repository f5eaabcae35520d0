"""Completion in real shells, and the man pages."""

import re

import pytest

from support import ROOT
from support.terminal import Terminal

SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source <(tether completion bash)"),
    "zsh": (
        ["zsh", "-f", "-i"],
        "autoload compinit; compinit -uD; source <(tether completion zsh)",
    ),
}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["sta"], ["stacks", "status"]),
        (["--json", "stat"], ["status"]),
        (["queue", ""], ["list", "pause", "resume", "rm", "set"]),
        (["logs", "--std"], ["--stderr", "--stdout"]),
        (["why", ""], ["1", "train"]),
        (["logs", "train/"], ["train/rank.0", "train/rank.1"]),
        (["run", "--after", "t"], ["train"]),
        (["run", "--after=t"], ["--after=train"]),
        (["run", "--stall="], ["--stall=auto", "--stall=off"]),
        (["run", "--on-stall", ""], ["stop", "warn"]),
        (["run", "--queue=n"], ["--queue=night"]),
        (["run", "--file="], []),
        # As bash cuts them.
        (["run", "--after", "=", "t"], ["train"]),
        (["run", "--stop-scope", "="], ["all", "auto", "main"]),
        (["--address", "=", "unix", ":", "/a", "stat"], ["status"]),
        (["run", "--name", "=", "x", "--repl"], ["--replicas"]),
        (["run", "-f", ""], []),
        (["run", "--", "--"], []),
        (["write-rep"], []),
    ],
)
def test_candidates(tether, words, expected):
    tether("run", "--name", "train", "-n", 2, "--", "true")
    tether("queue", "set", "night", "--slots", 1)
    assert tether("complete", "--", *words, code=0 if expected else 1).out.split() == expected


def test_completing_starts_no_daemon(tether):
    tether("complete", "--", "why", "", code=1)
    assert not tether.has_daemon()


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_completes_a_command_and_a_name_with_special_characters(tether, shell):
    tether("run", "--name", "night $run", "--", "echo", "all is well")
    argv, setup = SHELLS[shell]
    terminal = Terminal(tether, *argv, env={"HISTFILE": ""})
    terminal.type(f"{setup}; echo $((6 * 7))done\n".encode())
    terminal.expect(b"42done")
    terminal.type(b"tether logs --stdo\tni\t\n")
    terminal.expect(b"all is well")
    (tether.folder / "the-items").write_text("7\n")
    terminal.type(b"tether run --after=ni\t--on-stall=w\t--stall=1m --each=the-i\t expr 9 + \n")
    terminal.expect(b"16\r")


def test_fish(tether):
    tether("run", "--name", "train", "--", "true")
    (tether.folder / "the-items").touch()
    lines = ["wh", "why t", "run --after=t", "run --each=the-", "run --each the-"]
    script = "; ".join(f"complete -C 'tether {line}'" for line in lines)
    fish = tether.spawn("fish", "--no-config", "-c", f"tether completion fish | source; {script}")
    expected = ["why", "train", "--after=train", "--each=the-items", "the-items"]
    assert fish.finish().out.split() == expected


def test_the_man_pages_render_without_a_warning(tether):
    (tether.folder / "tether.1").write_bytes(tether("manual").stdout)
    for page, text in [("./tether.1", "--rendezvous URL"), (ROOT / "deploy/tetherd.8", "SIGHUP")]:
        result = tether.spawn("man", "--warnings", "-l", page).finish()
        assert text in result.out and result.err == ""


def test_the_help_of_run_begins_with_the_common_options_and_sorts_nearly_all(tether):
    before, rest = tether("run", "--help").out.split("\nCommon options:\n")
    assert "Examples:" in before and rest.startswith("  -n, --replicas N")
    unsorted = re.findall(r"^ .{5}(--\S+)", rest.split("Other options:")[1], re.M)
    assert unsorted == ["--private", "--address", "--json", "--help"]
