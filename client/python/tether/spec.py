"""What to run. docs/python.md and the comments in proto/tether/v1/spec.proto give the details."""

import contextlib
import dataclasses
import enum
import os
import re
import resource
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from . import errors
from .status import SourceFile, TaskKind

# An argument, a variable or a path: any bytes but NUL. Text is encoded as by os.fsencode.
Word = str | bytes | os.PathLike[str] | os.PathLike[bytes]
# A number is seconds.
Duration = float | timedelta

_UNLIMITED = 2**64 - 1
_LIMIT_COUNT = 16  # RLIM_NLIMITS, which the resource module lacks.


class Restart(enum.StrEnum):
    """When a task is started again. An interrupt never leads to a restart."""

    NEVER = enum.auto()
    ON_FAILURE = enum.auto()
    ALWAYS = enum.auto()


class StopScope(enum.StrEnum):
    """Which of a task's processes get its stop signal at once."""

    ALL = enum.auto()
    MAIN = enum.auto()  # The first process. The rest get it when that has exited.
    AUTO = enum.auto()  # All but a data loader's workers, which get it when their trainer has gone.


class OnStall(enum.StrEnum):
    STOP = enum.auto()
    WARN = enum.auto()


class WhenStuck(enum.StrEnum):
    """What happens when samples of a group's processes show no progress."""

    WARN = enum.auto()
    STOP = enum.auto()  # As `--stall auto`.
    OFF = enum.auto()


@dataclass(kw_only=True)
class ResourceLimit:
    """One limit of setrlimit(2)."""

    resource: int  # An RLIMIT_ constant.
    soft: int = _UNLIMITED
    hard: int = _UNLIMITED


@dataclass(kw_only=True)
class Surroundings:
    """What a process inherits from whoever starts it."""

    environment: Mapping[str, Word] = dataclasses.field(default_factory=dict)
    cwd: Word = "/"
    umask: int | None = None  # Default: 0o022.
    limits: Sequence[ResourceLimit] = ()
    nice: int | None = None
    cpu_affinity: Sequence[int] = ()  # Empty: any.
    declared: Sequence[str] = ()  # Names of the variables that Client.apply compares.
    templates: Sequence[str] = ()  # Names of those that are expanded, as in TaskSpec.

    @classmethod
    def current(cls) -> Self:
        """Those of the calling thread. The folder is $PWD if that leads there, with its links."""
        return cls._current(working_folder())

    @classmethod
    def _current(cls, cwd: str) -> Self:
        # os.umask can only tell by changing it, which other threads would see.
        umask = re.search(rb"\nUmask:\s*(\d+)", Path("/proc/self/status").read_bytes())
        limits = enumerate(map(resource.getrlimit, range(_LIMIT_COUNT)))
        return cls(
            environment={name: value for name, value in os.environ.items() if name},
            cwd=cwd,
            umask=int(umask[1], 8) if umask else None,
            limits=[
                ResourceLimit(resource=number, soft=soft & _UNLIMITED, hard=hard & _UNLIMITED)
                for number, (soft, hard) in limits
            ],
            nice=os.getpriority(os.PRIO_PROCESS, 0),
            cpu_affinity=sorted(os.sched_getaffinity(0)),
        )


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM files, for a daemon on another host."""

    authority: str | os.PathLike[str] = ""  # Default: $TETHER_TLS_AUTHORITY.
    certificate: str | os.PathLike[str] = ""  # Default: $TETHER_TLS_CERTIFICATE.
    key: str | os.PathLike[str] = ""  # Default: $TETHER_TLS_KEY.


def working_folder() -> str:
    try:
        real = os.getcwd()
    except OSError:
        raise errors.Error(
            errors.ErrorCode.FAILED_PRECONDITION,
            "cannot tell the working folder: it has been removed; change to one that exists",
        ) from None
    given = os.environ.get("PWD", "")
    # A path through /proc/self leads elsewhere for another process.
    is_plain = given.startswith("/") and not re.search(r"^/proc/|/\.\.?(/|$)", given)
    with contextlib.suppress(OSError):
        if is_plain and os.path.samefile(given, "."):
            return given
    return real


def inherited_surroundings(needs_folder: bool) -> Surroundings:
    """Surroundings.current(), but unless `needs_folder`, "/" stands for a folder that is gone."""
    try:
        return Surroundings.current()
    except errors.Error:
        if needs_folder:
            raise
        return Surroundings._current("/")


@dataclass(kw_only=True)
class TerminalSize:
    rows: int = 24
    columns: int = 80


@dataclass(kw_only=True)
class Readiness:
    """How to tell that a task is ready. All that are set must hold."""

    notify: bool = False  # It has called Member.ready, or sent READY=1.
    port: int | str = ""  # It listens on this TCP port, or on the one in this variable.
    http: str = ""  # With `port`: a GET of this path gets 200 to 399.
    log: str = ""  # A line of its output matches this RE2 pattern.
    command: Sequence[Word] = ()  # This exits with 0.


@dataclass(kw_only=True)
class Liveness:
    """How to tell that a task still answers, once it is ready. The tests are those of Readiness."""

    port: int | str = ""
    http: str = ""
    command: Sequence[Word] = ()
    every: Duration | None = None  # The time between tries. Default: 10 s.
    failures: int = 0  # After so many in a row, it has its stacks taken and fails. 0: 3.


@dataclass(kw_only=True)
class Cleanup:
    """Something to clean up when a group ends. Exactly one of `path`, `shm` and `command`."""

    name: str = ""  # Default: made from what it is.
    path: Word = ""  # Removed, with all below it.
    shm: Word = ""  # The name of POSIX shared memory, which is unlinked.
    command: Sequence[Word] = ()
    timeout: Duration | None = None  # For a command. Default: the daemon's limit.


@dataclass(kw_only=True)
class TaskSpec:
    """One command, or several copies of it."""

    name: str = ""  # Default: "main"; "rank" with replicas; "job" with items.
    command: Sequence[Word] = ()  # No shell reads it.
    replicas: int = 0  # Copies named NAME.0 and so on, with the variables that torchrun sets.
    env: Mapping[str, Word] = dataclasses.field(default_factory=dict)
    cwd: Word = ""
    timeout: Duration | None = None
    grace: Duration | None = None  # From the request to stop until SIGKILL. Default: 10 s.
    stop_signal: int = 0  # 0: SIGTERM.
    terminal: TerminalSize | None = None
    open_stdin: bool = False  # Feed stdin from Target.write_input.
    surroundings: Surroundings | None = None  # Default: the group's, or the caller's in Group.add.
    kind: TaskKind = TaskKind.JOB
    after: Sequence[str] = ()  # Names of other TaskSpecs.
    ready: Readiness | None = None  # Default: ready once it has started.
    ready_timeout: Duration | None = None  # Default: 60 s.
    heartbeat: Duration | None = None
    restart: Restart = Restart.NEVER
    max_restarts: int | None = None  # In a row. Default: no limit.
    restart_delay: Duration | None = None  # Default: 100 ms. It doubles.
    healthy_after: Duration | None = None  # Restarts are then counted afresh. Default: 60 s.
    stop_scope: StopScope = StopScope.AUTO
    gpus: int = 0  # For each copy.
    items: Sequence[Word] = ()  # A task for each. It replaces "{}" in the command, or is appended.
    memory: int = 0  # In bytes. This and the next two need a daemon with a cgroup.
    cpus: float = 0
    max_processes: int = 0
    numa_binding: str = ""  # "node", "socket", "exclusive" or "core-complex".
    again_on: Sequence[int] = ()  # Exit codes that mean "run me again", and spend no restart.
    templates: Sequence[str] = ()  # In these values of `env`, ${NAME} and $$ expand at each start.
    stdin_replica: int = 0  # With `open_stdin`: which replica or item on this node is fed.
    watch: Sequence[Word] = ()  # It is restarted when a file changes that such a pattern matches.
    live: Liveness | None = None
    columns: bool = False  # Each item goes on with columns for "{1}" and so on, each after a NUL.
    timeout_percent: float = 0  # Of the median time of its items or replicas that have succeeded.


@dataclass(kw_only=True)
class Rendezvous:
    """Makes a group one node's share of a group that spans machines. It has one job."""

    url: str  # etcd://HOST:PORT/JOB, or etcds:// for TLS. Or HOST:PORT, with `job_key`.
    nodes: int
    node_rank: int | None = None  # Default: a free one, in the order of arrival.
    timeout: Duration | None = None  # For all nodes to arrive. Default: 10 minutes.
    lease: Duration | None = None  # A node is lost after this long. Default: 30 seconds.
    host: str = ""  # Its name in messages. Default: its host name.
    address: str = ""  # Where the others reach it. Default: from where it reaches etcd.
    authority: str = ""  # These three are PEM text, for etcds://.
    certificate: str = ""
    key: str = ""
    job_key: str = ""  # The nodes' secret. With it, the node that is HOST runs a private etcd.
    hosts_etcd: bool | None = None  # Whether this node is that one. Default: by its addresses.
    user: str = ""  # These two are for an outside etcd that has users.
    password: str = ""
    min_nodes: int = 0  # It starts, and restarts, with as few nodes as this. Default: `nodes`.


@dataclass(kw_only=True)
class GroupSpec:
    """A set of tasks that start together and end together."""

    name: str = ""
    tasks: Sequence[TaskSpec] = ()
    keep_going: bool = False  # Let the other tasks run on when one fails.
    timeout: Duration | None = None
    max_parallel: int = 0  # 0: all at once.
    log_dir: Word = ""
    surroundings: Surroundings | None = None  # Default: the caller's, if the daemon is local.
    stall: Duration | None = None  # No output and no heartbeat from any task for this long.
    on_stall: OnStall = OnStall.STOP
    settle: Duration | None = None  # How long a victim's failure holds the stop back. Default: 5 s.
    max_restarts: int = 0
    max_same_failures: int = 0  # So many like errors in a row end restarts and retries.
    queue: str = ""
    priority: int = 0
    after: Sequence[int | str] = ()  # Ids or names of groups that must succeed first.
    free_ports: Sequence[str] = ()  # Names of variables, which are set to free TCP ports.
    cleanups: Sequence[Cleanup] = ()  # Run at the end, the last one first.
    rendezvous: Rendezvous | None = None
    when_stuck: WhenStuck = WhenStuck.WARN
    stall_floor: Duration | None = None  # The least wait before WhenStuck.STOP. Default: 5 minutes.
    stall_match: str = ""  # In RE2's syntax. For `stall`, only lines that match count.
    files: Sequence[SourceFile] = ()  # What it was made from. The daemon only keeps the list.
    min_free_memory: int = 0  # A task starts only while so many bytes are free.
    start_at: datetime | None = None  # Start no sooner. Without a time zone, it is local time.
    delay: Duration | None = None  # The same, counted from the submission.
