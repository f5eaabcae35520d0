"""Finds a test's processes by a marker in their environment, and holds them by pidfd.

A test signals nothing else, so neither a reused pid nor a like name can make it hit a stranger.
"""

import contextlib
import os
import select
import signal
import weakref
from pathlib import Path

from .waiting import PATIENCE


class Process:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._pidfd = os.pidfd_open(pid)
        weakref.finalize(self, os.close, self._pidfd)

    def __repr__(self) -> str:
        command = self.read("cmdline").replace(b"\0", b" ")[:200]
        return f"<{self.pid} {self.name} {command!r}>"

    def read(self, name: str) -> bytes:
        """Its file of that name in /proc; nothing once it has gone."""
        try:
            content = Path(f"/proc/{self.pid}/{name}").read_bytes()
        except OSError:
            return b""
        return content if self.alive else b""

    def field(self, name: str) -> str:
        """The first word of that line in its /proc status."""
        for line in self.read("status").decode(errors="replace").splitlines():
            if line.startswith(f"{name}:"):
                return line.split()[1]
        return ""

    @property
    def name(self) -> str:
        return self.field("Name")

    @property
    def alive(self) -> bool:
        return not self._exits_within(0)

    @property
    def stopped(self) -> bool:
        return self.field("State") == "T"

    @property
    def parent(self) -> int:
        return int(self.field("PPid"))

    @property
    def peak_memory(self) -> int:
        return int(self.field("VmHWM")) * 1024

    def signal(self, number: int) -> None:
        signal.pidfd_send_signal(self._pidfd, number)

    def kill(self) -> None:
        """Returns when it has gone."""
        with contextlib.suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        self.await_exit()

    def await_exit(self) -> None:
        assert self._exits_within(PATIENCE), f"{self} does not exit"

    def _exits_within(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._pidfd, select.POLLIN)
        return bool(poll.poll(seconds * 1000))


def marked(pid: int, marker: str) -> Process | None:
    """That process, if it lives and its environment has the marker."""
    try:
        process = Process(pid)
    except OSError:
        return None
    return process if marker.encode() in process.read("environ") else None


def all_marked(marker: str) -> list[Process]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [process for pid in pids if (process := marked(pid, marker))]
