"""Small commands for tasks to run."""

import sys
import textwrap


def sh(script: str) -> list[str]:
    return ["sh", "-c", textwrap.dedent(script)]


def py(script: str) -> list[str]:
    return [sys.executable, "-S", "-c", textwrap.dedent(script)]


def gate(name: str = "go") -> str:
    """Shell code that waits until the file exists. `Tether.open_gate` makes it."""
    return f"until [ -e {name} ]; do sleep 0.02; done"


def announce(name: str = "pid") -> str:
    """Shell code that says "I have got this far" and who it is, for `Tether.announced`."""
    return f"echo $$ > {name}"
