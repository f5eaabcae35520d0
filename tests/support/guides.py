"""Runs the commands of a page of the manual, and compares what they print with what it shows.

Each `sh` block is a script for bash, and the blocks of a page share one folder and one daemon. A
block with no language that comes next is its output: those lines must appear in that order, among
others. Numbers and the width of spaces may differ, and `…` stands for any text. A number that is
part of a name, as in `rank.1` or `fit.py:26`, must agree.

A comment on the line before a block says more:

    <!-- exits with 1 -->
    <!-- not run: it needs Slurm -->
    <!-- once `tether logs fit` prints "step 20" -->
    <!-- until Ctrl-C -->

With the last, the commands get SIGINT once they have printed what the page shows.
"""

import contextlib
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

from .sandbox import Tether
from .waiting import PATIENCE, wait_for

_BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
_NUMBER = r"(?<![\w.:])\d+(?:\.\d+)?"


@dataclass
class Example:
    place: str
    section: str
    script: str
    code: int = 0
    awaited: tuple[str, str] | None = None  # A command, and what it must print first.
    is_interrupted: bool = False
    output: str = ""


def examples(page: Path) -> list[Example]:
    text = page.read_text()
    found: list[Example] = []
    takes_output = False
    for block in _BLOCK.finditer(text):
        comment, language, body = block.groups("")
        if takes_output and not language:
            found[-1].output = body
        takes_output = language == "sh" and not comment.startswith("not run: ")
        if not takes_output:
            continue
        before = text[: block.start()]
        headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", before), re.M)
        example = Example(f"{page.name}:{len(before.splitlines()) + 1}", headings[-1], body)
        if exits := re.fullmatch(r"exits with (\d+)", comment):
            example.code = int(exits[1])
        elif once := re.fullmatch(r'once `(.*)` prints "(.*)"', comment):
            example.awaited = (once[1], once[2])
        elif comment == "until Ctrl-C":
            example.is_interrupted, example.code = True, -signal.SIGINT
        else:
            assert not comment, f"{example.place}: cannot read the comment {comment!r}"
        found.append(example)
    return found


def _pattern(line: str) -> str:
    def piece(match: re.Match[str]) -> str:
        if match["number"]:
            return r"\d+(?:\.\d+)?"
        return " +" if match["spaces"] else ".*" if match[0] == "…" else re.escape(match[0])

    return re.sub(rf"(?P<number>{_NUMBER})|(?P<spaces> +)|.", piece, line.strip())


def missing_line(shown: str, printed: str) -> str | None:
    """The first line of `shown` that `printed` lacks, after those before it."""
    rest = iter(printed.splitlines())
    for line in shown.splitlines():
        if line.strip() in ("", "…"):
            continue
        if not any(re.fullmatch(_pattern(line), other.strip()) for other in rest):
            return line
    return None


def run_example(tether: Tether, example: Example, patience: float = PATIENCE) -> None:
    if example.awaited:
        command, text = example.awaited
        wait_for(lambda: text in tether.shell(command).out, f"{command} to print {text}", patience)
    script = f"exec 2>&1; set -e\n{example.script}"
    shell = tether.spawn("bash", "-c", script)
    if example.is_interrupted:
        with contextlib.suppress(AssertionError):  # The check below says which line is missing.
            wait_for(
                lambda: not missing_line(example.output, shell.stdout.decode(errors="replace")),
                "the output",
                patience,
            )
        os.killpg(shell.process.pid, signal.SIGINT)
    printed = shell.finish(example.code, patience).out
    line = missing_line(example.output, printed)
    assert line is None, f"{example.place} shows {line!r}, but its commands printed:\n{printed}"
