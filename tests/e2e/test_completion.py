"""Completion in real shells, and the man pages."""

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
        (["run", "-f", ""], []),
        (["run", "--", "--"], []),
        (["write-rep"], []),
    ],
)
def test_candidates(tether, words, expected):
    tether("run", "--name", "train", "-n", 2, "--", "true")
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


def test_fish(tether):
    tether("run", "--name", "train", "--", "true")
    script = "tether completion fish | source; complete -C 'tether wh'; complete -C 'tether why t'"
    assert tether.spawn("fish", "--no-config", "-c", script).finish().out.split() == [
        "why",
        "train",
    ]


def test_the_man_pages_render_without_a_warning(tether):
    (tether.folder / "tether.1").write_bytes(tether("manual").stdout)
    for page, text in [("./tether.1", "--rendezvous URL"), (ROOT / "deploy/tetherd.8", "SIGHUP")]:
        result = tether.spawn("man", "--warnings", "-l", page).finish()
        assert text in result.out and result.err == ""
