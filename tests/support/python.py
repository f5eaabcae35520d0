"""The Python client, built into a wheel and installed, and the scripts that tests run with it."""

import fcntl
import itertools
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

from .commands import Argument, Command, Result
from .needs import ROOT
from .sandbox import Tether

# Every script begins with this. Its functions match Tether's `announced` and `open_gate`.
PRELUDE = """\
import contextlib, os, signal, sys, threading, time
from pathlib import Path
import tether
from tether import Client, GroupSpec, Member, TaskSpec

def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)

def gate(name="go"):
    until(Path(name).exists)

def announce(name="pid"):
    Path(name).write_text(f"{os.getpid()}\\n")

def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\\n")

@contextlib.contextmanager
def refused(code, *parts):
    try:
        yield
    except tether.Error as error:
        assert error.code == code and all(p in str(error) for p in parts), (error.code, error)
    else:
        raise AssertionError(f"not refused with {code}")

"""


def install(folder: Path) -> Path:
    """Returns the folder that has the package. Of all callers with one `folder`, one does it."""
    site = folder / "site"
    with (folder / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not site.exists():
            wheel = subprocess.check_output([ROOT / "dev", "wheel", folder], text=True).strip()
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
            subprocess.run([*pip, "--target", str(site), wheel], check=True)
    return site


class Python:
    def __init__(self, tether: Tether, interpreter: Path, site: Path) -> None:
        self._tether = tether
        self._numbers = itertools.count()
        self.interpreter = interpreter
        tether.env["PYTHONPATH"] = str(site)

    def command(self, script: str) -> list[Path]:
        """From a file, which tracebacks and multiprocessing need."""
        file = self._tether.folder / f"script{next(self._numbers)}.py"
        file.write_text(PRELUDE + textwrap.dedent(script))
        return [self.interpreter, file]

    def start(self, script: str, **options: Any) -> Command:
        """Outside any group."""
        return self._tether.spawn(*self.command(script), **options)

    def run(self, script: str, code: int = 0, **options: Any) -> Result:
        """A script that succeeds must also be silent on stderr."""
        result = self.start(script, **options).finish(code)
        assert code != 0 or result.err == "", result.err
        return result

    def submit(self, script: str, *options: Argument) -> int:
        """As a task."""
        return self._tether.submit(*options, "--", *self.command(script))

    def output(self, target: int | str) -> list[str]:
        """The lines of its stdout. It must have written no other."""
        result = self._tether("logs", target)
        assert result.err == "", result.err
        return result.out.splitlines()
