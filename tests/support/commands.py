"""A command that a test has started, and what came of it."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .waiting import PATIENCE, wait_for

Argument = str | bytes | int | Path


def words(*arguments: Argument) -> list[bytes]:
    return [os.fsencode(str(word) if isinstance(word, int) else word) for word in arguments]


@dataclass(frozen=True)
class Result:
    code: int  # Negative for a death by that signal.
    stdout: bytes
    stderr: bytes

    @property
    def out(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def err(self) -> str:
        return self.stderr.decode(errors="replace")

    @property
    def json(self) -> Any:
        return json.loads(self.stdout.decode())


class Command:
    """Its stdout and stderr go to files, unless `options` for Popen say otherwise."""

    def __init__(self, argv: list[bytes], files: Path, **options: Any) -> None:
        self._stdout = files.with_suffix(".out")
        self._stderr = files.with_suffix(".err")
        self._name = repr(b" ".join(argv)[:300])
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            streams: dict[str, Any] = {
                "stdin": subprocess.DEVNULL,
                "stdout": stdout,
                "stderr": stderr,
            }
            self.process = subprocess.Popen(argv, **(streams | options))

    @property
    def stdout(self) -> bytes:
        return self._stdout.read_bytes()

    @property
    def stderr(self) -> bytes:
        return self._stderr.read_bytes()

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def await_output(self, text: bytes) -> None:
        def has_printed() -> bool:
            running, printed = self.running, text in self.stdout
            assert printed or running, f"ended without printing {text!r}: {self._describe()}"
            return printed

        wait_for(has_printed, f"{self._name} to print {text!r}")

    def finish(self, code: int | None = 0, patience: float = PATIENCE) -> Result:
        """Waits for its end, and checks its exit code unless `code` is None."""
        try:
            actual = self.process.wait(patience)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"does not end: {self._describe()}") from None
        assert code in (None, actual), f"exit code {actual}, not {code}: {self._describe()}"
        return Result(actual, self.stdout, self.stderr)

    def close(self) -> None:
        with self.process:
            self.process.kill()

    def _describe(self) -> str:
        stdout, stderr = (
            text[-2000:].decode(errors="replace") for text in (self.stdout, self.stderr)
        )
        return f"{self._name}\nstdout: {stdout}\nstderr: {stderr}"
