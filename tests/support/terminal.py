"""A program on a pseudo-terminal, with the test at the keyboard."""

import contextlib
import os
import re
import termios
from typing import Any

from .commands import Argument
from .sandbox import Tether
from .waiting import wait_for

CTRL_C = b"\x03"
CTRL_D = b"\x04"
CTRL_Z = b"\x1a"
PROMPT = b"prompt> "


class Terminal:
    def __init__(self, tether: Tether, *argv: Argument, **options: Any) -> None:
        master, slave = os.openpty()
        os.set_blocking(master, False)
        self._master = os.fdopen(master, "r+b", buffering=0)
        self._slave = os.fdopen(slave, "r+b", buffering=0)
        self._expected = 0
        self.screen = b""  # All that has been read so far.
        self.resize(24, 80)
        self.first_modes = self.modes()
        streams: dict[str, Any] = {"stdin": slave, "stdout": slave, "stderr": slave}
        self.command = tether.spawn(
            "setsid", "--ctty", *argv, start_new_session=False, **(streams | options)
        )

    @classmethod
    def with_shell(cls, tether: Tether) -> "Terminal":
        """An interactive Bash, with job control, at its prompt."""
        variables = {"PS1": PROMPT.decode(), "HISTFILE": ""}
        terminal = cls(tether, "bash", "--norc", "--noediting", "-i", env=variables)
        terminal.expect(PROMPT)
        return terminal

    def type(self, keys: bytes) -> None:
        self._master.write(keys)

    def expect(self, pattern: bytes) -> re.Match[bytes]:
        """Waits for the pattern to show, after whatever was last expected."""
        regex = re.compile(pattern)
        try:
            match = wait_for(lambda: regex.search(self._read(), self._expected), repr(pattern))
        except AssertionError as error:
            raise AssertionError(f"{error}; the screen has {self.screen[-2000:]!r}") from None
        self._expected = match.end()
        return match

    def finish(self, code: int | None = 0) -> bytes:
        """Waits for the program's end, and returns all that it showed."""

        def has_ended() -> bool:
            self._read()
            return not self.command.running

        wait_for(has_ended, "the program on the terminal to end")
        actual = self.command.finish(None).code
        assert code in (None, actual), f"exit code {actual}, not {code}: {self._read()[-2000:]!r}"
        return self._read()

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self._master.fileno(), (rows, columns))

    def modes(self) -> list[Any]:
        return termios.tcgetattr(self._master)

    def hang_up(self) -> None:
        self._master.close()
        self._slave.close()

    def _read(self) -> bytes:
        with contextlib.suppress(OSError):
            while data := self._master.read(65536):
                self.screen += data
        return self.screen


class Tmux:
    """A real terminal emulator, whose screen can be read."""

    def __init__(self, tether: Tether, command: str) -> None:
        self._tether = tether
        self("new-session", "-d", "-x", 100, "-y", 20, command)

    def __call__(self, *arguments: Argument) -> str:
        own: list[Argument] = ["tmux", "-u", "-f", "/dev/null", "-S", self._tether.folder / "tmux"]
        return self._tether.spawn(*own, *arguments).finish().out

    def expect(self, text: str) -> str:
        """Waits for the text to be on the screen, and returns all that is."""
        return wait_for(
            lambda: screen if text in (screen := self("capture-pane", "-p")) else None, text
        )
