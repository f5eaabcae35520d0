"""Where the daemon is, and how one is started."""

import errno
import json
import logging
import os
import re
import shutil
import socket
import struct
import subprocess
import sys

from ..errors import Error, ErrorCode
from ..spec import Surroundings, Tls, inherited_surroundings, working_folder
from .differences import daemon_differences
from .remote import Remote

SYSTEM_SOCKET = "/run/tether/tether.sock"
_START_TIME = 150


class Absent(Exception):
    """No daemon takes connections. One that was stopped on purpose has left no socket behind."""

    def __init__(self, number: int) -> None:
        self.stopped = number == errno.ENOENT
        self.busy = number == errno.EAGAIN


def warn(line: str) -> None:
    """Logs a warning of or about the daemon, unless it is empty."""
    if line:
        logging.getLogger("tether").warning("tether: %s", line)


class Endpoint:
    def __init__(self, address: str, start_daemon: bool, tls: Tls) -> None:
        address = address or os.environ.get("TETHER_ADDRESS", "")
        home = os.environ.get("TETHER_HOME", "")
        self._home = home and os.path.realpath(_absolute(home))
        self._is_ours = False
        # The pid and the gid of the last daemon that was dialled, if it runs as the caller.
        self._own_daemon: tuple[int, int] | None = None
        self._warned_of: tuple[int, int] | None = None
        self.remote = Remote(address, tls) if Remote.is_address(address) else None
        if self.remote:
            self._path = ""
        elif address:
            self._path = _socket_path(address)
        elif not home and os.access(SYSTEM_SOCKET, os.W_OK):
            self._path = SYSTEM_SOCKET
        else:
            self._is_ours = True
            self._path = os.path.join(self._home, "tether.sock")
            if not home or not os.path.exists(self._path):
                # It depends on the path's length, the host, the Slurm job and the namespaces.
                self._path = _socket_path(self._ask("status"))
        self.can_start = start_daemon and self._is_ours

    @property
    def address(self) -> str:
        return self.remote.address if self.remote else f"unix:{self._path}"

    def surroundings(self, needs_folder: bool = True) -> Surroundings:
        """What a task inherits by default. A daemon on another host gets only what is named."""
        return Surroundings() if self.remote else inherited_surroundings(needs_folder)

    def warn_of_differences(self) -> None:
        """For a call that has given the daemon tasks. It warns once for each daemon."""
        if (daemon := self._own_daemon) and daemon != self._warned_of:
            self._warned_of = daemon
            for line in daemon_differences(*daemon, named=not self._is_ours):
                warn(line)

    def dial(self) -> int | Remote:
        """An O_PATH descriptor of the socket, which a daemon listens on. Raises Absent.

        Through /proc/self/fd it names the socket that was checked here and no later one, in a path
        that is short and needs no escaping.
        """
        if self.remote:
            return self.remote
        try:
            file = os.open(self._path, os.O_PATH)
            try:
                self._check_listener(f"/proc/self/fd/{file}")
            except BaseException:
                os.close(file)
                raise
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError) as error:
            raise Absent(error.errno) from None
        except OSError as error:
            problem = f"cannot connect to {self.address}: {error.strerror}"
            if isinstance(error, PermissionError):
                raise _denied(problem) from None
            raise Error(ErrorCode.UNAVAILABLE, problem) from None
        return file

    def start(self) -> None:
        self._path = _socket_path(self._ask("start"))

    def _check_listener(self, path: str) -> None:
        """A submission carries the caller's environment, which must not go to another user."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            probe.connect(path)
            peer = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
        pid, uid, gid = struct.unpack("iII", peer)
        self._own_daemon = (pid, gid) if uid == os.geteuid() else None
        if self._is_ours and uid not in (0, os.geteuid()):
            raise _denied(f"the daemon at {self.address} belongs to another user (uid {uid})")

    def _ask(self, verb: str) -> str:
        """The address that `tether daemon VERB` prints."""
        folders = [*os.get_exec_path(), os.path.dirname(sys.executable), "/usr/local/bin"]
        program = shutil.which("tether", path=os.pathsep.join(filter(None, folders)))
        if program is None:
            raise Error(
                ErrorCode.UNAVAILABLE,
                "cannot find or start a daemon: there is no `tether` program in PATH; "
                "install it, or set TETHER_ADDRESS",
            )
        try:
            result = subprocess.run(
                [program, "daemon", verb, "--json"],
                env={**os.environ, "TETHER_HOME": self._home, "TETHER_ADDRESS": ""},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_START_TIME,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Error(ErrorCode.UNAVAILABLE, f"cannot run {program}: {error}") from None
        try:
            return str(json.loads(result.stdout)["address"])
        except (ValueError, LookupError, TypeError):
            complaint = result.stderr.decode(errors="replace").strip().removeprefix("tether: ")
            raise Error(
                ErrorCode.UNAVAILABLE, complaint or f"`{program} daemon {verb}` names no daemon"
            ) from None


def _absolute(path: str) -> str:
    return path if path.startswith("/") else os.path.join(working_folder(), path)


def _denied(problem: str) -> Error:
    return Error(ErrorCode.PERMISSION_DENIED, f"{problem}; set TETHER_HOME to a folder of your own")


def _socket_path(address: str) -> str:
    if found := re.fullmatch(r"unix:(?://(?=/))?([^\0]+)", address):
        return _absolute(found[1])
    raise Error(
        ErrorCode.INVALID_ARGUMENT,
        f"{address!r} is not a daemon's address; write unix:PATH or HOST:PORT",
    )
