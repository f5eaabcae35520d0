"""One test's own tether: a scratch folder, a home, and every process started there."""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .commands import Argument, Command, Result, words
from .needs import PROGRAMS
from .processes import Process, all_marked, marked
from .waiting import PATIENCE, wait_for

NOBODY = 65534
SANITIZER_VARIABLES = ("ASAN_OPTIONS", "UBSAN_OPTIONS")


def _loading(kernel: Any, then: Any) -> Callable[[], None]:
    def prepare_child() -> None:
        kernel.load()
        if then:
            then()

    return prepare_child


class Tether:
    """Call it as you would the command: `tether("status", 7, code=1)`."""

    def __init__(self) -> None:
        # The marker is in the home's path, so it reaches whatever tether tells of that path.
        self.marker = f"tether-e2e-{secrets.token_hex(6)}"
        self.scratch = Path(tempfile.gettempdir(), self.marker).resolve()
        self.folder = self.scratch / "work"  # Where commands run.
        for folder in (self.scratch, self.folder, self.scratch / "output"):
            folder.mkdir(0o700)
        self.env = {name: os.environ[name] for name in SANITIZER_VARIABLES if name in os.environ}
        self.env |= {"HOME": str(self.scratch), "TETHER_HOME": str(self.scratch / "home")}
        self.env |= {"LANG": "C.UTF-8", "TERM": "xterm"}
        self.prefix: list[Argument] = []  # Put before every command.
        self.kernel: Any = None  # A filter from support.kernels, for every command.
        self.use_programs(PROGRAMS)
        self._commands: list[Command] = []
        self._numbers = itertools.count()
        self._closed = False

    # Setting the scene

    @property
    def home(self) -> Path:
        return Path(self.env["TETHER_HOME"])

    def use_programs(self, folder: Path) -> None:
        self.programs = folder
        self.env["PATH"] = f"{folder}:/usr/bin:/bin"

    def copy_programs(self) -> None:
        self.use_programs(shutil.copytree(PROGRAMS, self.scratch / "bin"))

    def drop_privileges(self) -> None:
        """From now on commands run as an ordinary user."""
        if os.geteuid() != 0:
            return
        self.copy_programs()
        for folder in (self.scratch, self.folder):
            os.chown(folder, NOBODY, NOBODY)
        self.prefix += ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]

    def configure(self, toml: str) -> None:
        """Writes tetherd.toml, for the next daemon."""
        self.home.mkdir(0o700, exist_ok=True)
        (self.home / "tetherd.toml").write_text(toml)

    def open_gate(self, name: str = "go") -> None:
        (self.folder / name).touch()

    # Commands

    def spawn(
        self, *argv: Argument, env: Mapping[str, str | None] | None = None, **options: Any
    ) -> Command:
        """Starts any program. `env` adds variables, or with None removes them."""
        variables = self.env | dict(env or {})
        options["env"] = {name: value for name, value in variables.items() if value is not None}
        options = {"cwd": self.folder, "start_new_session": True} | options
        if self.kernel:
            options["preexec_fn"] = _loading(self.kernel, options.get("preexec_fn"))
        files = self.scratch / "output" / str(next(self._numbers))
        command = Command(words(*self.prefix, *argv), files, **options)
        self._commands.append(command)
        return command

    def start(self, *arguments: Argument, via: Sequence[Argument] = (), **options: Any) -> Command:
        """Starts `tether`, through a wrapper such as `nohup` if `via` names one."""
        return self.spawn(*via, self.programs / "tether", *arguments, **options)

    def __call__(
        self, *arguments: Argument, code: int | None = 0, patience: float = PATIENCE, **options: Any
    ) -> Result:
        return self.start(*arguments, **options).finish(code, patience)

    def shell(self, script: str, code: int | None = 0) -> Result:
        return self.spawn("bash", "-c", script).finish(code)

    # Groups

    def submit(self, *arguments: Argument, **options: Any) -> int:
        return int(self("submit", *arguments, **options).out)

    def status(self, group: int | str) -> Any:
        return self("status", group, "--json").json

    def groups(self) -> Any:
        return self("status", "--all", "--json").json

    def task_states(self, group: int | str) -> dict[str, str]:
        return {task["name"]: task["state"] for task in self.status(group)["tasks"]}

    def events(self, *arguments: Argument) -> list[Any]:
        return [
            json.loads(line) for line in self("events", "--json", *arguments).stdout.splitlines()
        ]

    def await_state(self, group: int | str, state: str) -> None:
        wait_for(lambda: bool(self.status(group)["state"] == state), f"{group} to be {state}")

    def wait(self, group: int | str, code: int | None = 0) -> Any:
        """The group's status once it has ended."""
        self("wait", group, code=code)
        return self.status(group)

    # Processes

    def process(self, pid: int) -> Process:
        # A process shows no environment for a moment while it calls exec.
        return wait_for(lambda: marked(pid, self.marker), f"{pid} to be a process of this test", 5)

    def await_file(self, name: str) -> str:
        """The content of a file in `folder`, once it ends a line."""

        def content() -> str | None:
            file = self.folder / name
            return text if file.exists() and (text := file.read_text()).endswith("\n") else None

        return wait_for(content, f"a line in the file {name}")

    def announced(self, name: str = "pid") -> Process:
        """The process that runs `announce(name)`, once it has."""
        return self.process(int(self.await_file(name)))

    def processes(self, name: str | None = None) -> list[Process]:
        return [process for process in all_marked(self.marker) if name in (None, process.name)]

    def task_processes(self) -> list[Process]:
        return [found for found in self.processes() if b"TETHER_TASK=" in found.read("environ")]

    # The daemon

    def daemon(self) -> Process:
        return self.process(self("daemon", "status", "--json").json["pid"])

    def has_daemon(self) -> bool:
        return self("daemon", "status", code=None).code == 0

    def start_daemon(self, via: Sequence[Argument] = (), **options: Any) -> Process:
        """Starts `tetherd` as a service manager would, so nothing brings it back when it dies."""
        command = self.spawn(*via, self.programs / "tetherd", **options)

        def is_serving() -> bool:
            assert command.running, f"tetherd has exited: {command.stderr!r}"
            return self.has_daemon()

        wait_for(is_serving, "tetherd to serve")
        return self.daemon()

    # The end

    def close(self) -> None:
        """Stops the daemon, and fails if any process outlives it."""
        if self._closed:
            return
        self._closed = True
        try:
            self("daemon", "stop", code=None)
            for command in self._commands:
                command.close()
            with contextlib.suppress(AssertionError):
                wait_for(lambda: not self.processes(), "all to exit", PATIENCE / 4)
            assert not (left := self.processes()), f"left behind: {left}"
        finally:
            wait_for(lambda: not self._kill_all(), "what was left behind to die")
            shutil.rmtree(self.scratch)

    def _kill_all(self) -> list[Process]:
        found = self.processes()
        for process in found:
            with contextlib.suppress(ProcessLookupError):
                process.signal(signal.SIGKILL)
        return found
