"""What is known about groups, tasks and the daemon.

None is not known, or not yet. Durations are seconds, times are in UTC. An enum's members equal the
words that `tether status` shows, and UNKNOWN stands for a value from a newer daemon.
"""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime


class GroupState(enum.StrEnum):
    UNKNOWN = enum.auto()
    QUEUED = enum.auto()
    RUNNING = enum.auto()
    PAUSED = enum.auto()
    STOPPING = enum.auto()
    SUCCEEDED = enum.auto()
    FAILED = enum.auto()
    INTERRUPTED = enum.auto()

    @property
    def ended(self) -> bool:
        """All processes are gone, the output is on disk and the resources are released."""
        return self in (GroupState.SUCCEEDED, GroupState.FAILED, GroupState.INTERRUPTED)


class TaskState(enum.StrEnum):
    UNKNOWN = enum.auto()
    PENDING = enum.auto()
    RUNNING = enum.auto()
    STOPPING = enum.auto()
    SUCCEEDED = enum.auto()
    FAILED = enum.auto()
    INTERRUPTED = enum.auto()  # It ended after it was told to. This is no error.
    SKIPPED = enum.auto()  # It never started.
    LOST = enum.auto()  # Its keeper was killed, or the machine restarted.


class TaskKind(enum.StrEnum):
    UNKNOWN = enum.auto()
    JOB = enum.auto()  # The group ends when its jobs and setups have.
    SERVICE = enum.auto()  # It runs until it is stopped. To exit unasked is a failure.
    SETUP = enum.auto()  # A job whose end does not end a group that has no other job.


class CauseKind(enum.StrEnum):
    UNKNOWN = enum.auto()
    EXIT = enum.auto()
    SIGNAL = enum.auto()
    OOM = enum.auto()
    SPAWN = enum.auto()
    EARLY_EXIT = enum.auto()
    STALL = enum.auto()
    TIMEOUT = enum.auto()
    REPORTED = enum.auto()
    CLEANUP = enum.auto()
    LOST = enum.auto()
    DEPENDENCY = enum.auto()
    INTERRUPT = enum.auto()


class ResourceKind(enum.StrEnum):
    UNKNOWN = enum.auto()
    PATH = enum.auto()
    SHM = enum.auto()
    COMMAND = enum.auto()
    CALLBACK = enum.auto()


class ResourceState(enum.StrEnum):
    UNKNOWN = enum.auto()
    HELD = enum.auto()
    RELEASING = enum.auto()
    RELEASED = enum.auto()
    FAILED = enum.auto()
    KEPT = enum.auto()


class LockMode(enum.StrEnum):
    UNKNOWN = enum.auto()
    READ = enum.auto()
    WRITE = enum.auto()


class OutputStream(enum.StrEnum):
    UNKNOWN = enum.auto()  # Also of a chunk without data.
    STDOUT = enum.auto()
    STDERR = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Why a group, or a task, did not succeed."""

    kind: CauseKind
    task: str = ""  # The task to blame. Empty if there is none.
    exit_code: int | None = None
    signal: int | None = None
    message: str = ""  # One line. It does not repeat the task's name.
    evidence: tuple[str, ...] = ()
    host: str = ""  # In a group on several nodes: where it happened.
    rank: int | None = None  # Of a replica, or of a rank that a launcher started in `task`.
    host_fault: bool = False  # The host's hardware has failed, and not the program.

    def __str__(self) -> str:
        what = self.message or ("interrupted" if self.kind is CauseKind.INTERRUPT else self.kind)
        task = self.task
        if task and self.rank is not None and not task.endswith(f".{self.rank}"):
            task += f":rank.{self.rank}"
        who = " on ".join(filter(None, (task, self.host)))
        return f"{who}: {what}" if who else str(what)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """An attempt of a group or of a task that was followed by another."""

    attempt: int
    cause: Cause | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class TaskStatus:
    """Its pid, exit code, signal and times are those of its first process."""

    name: str
    index: int
    state: TaskState
    attempt: int
    pid: int | None
    ready: bool
    exit_code: int | None
    signal: int | None
    started_at: datetime | None
    ended_at: datetime | None
    cpu_seconds: float | None
    peak_rss_bytes: int | None
    stragglers: int
    dropped_bytes: int
    failure: Cause | None
    same_failures: int  # How many attempts in a row have ended with that error.
    kind: TaskKind
    victim: bool  # Its last error was one that another's failure brings about.
    status: str | None  # What it last said of itself.
    gpus: tuple[str, ...]
    silent_for: float | None
    item: str | None
    waiting_for: str
    earlier_attempts: tuple[Attempt, ...]
    last_error: str
    rss_bytes: int | None  # These two come only from Group.live_status.
    last_line: str
    host: str = ""  # With GroupStatus.nodes: the one that it runs on.


@dataclass(frozen=True, kw_only=True)
class ResourceStatus:
    id: int
    name: str
    kind: ResourceKind
    state: ResourceState
    error: str  # Why its clean-up failed. Empty if it did not.
    detail: str


@dataclass(frozen=True, kw_only=True)
class MemberStatus:
    id: int
    name: str
    pid: int
    task: str  # Empty for a member from outside.


@dataclass(frozen=True, kw_only=True)
class TaskCounts:
    total: int
    pending: int
    running: int  # Or stopping.
    succeeded: int
    failed: int  # Or lost.
    interrupted: int
    skipped: int
    more_items: bool = False  # The input of its batch is open, or was when the group ended.


@dataclass(frozen=True, kw_only=True)
class Stuck:
    """Samples of a group's processes show that none of them makes progress."""

    task: str  # The task to blame. Empty if there is no such one.
    rank: int | None
    since: datetime  # When the group last moved.
    summary: str  # One line, with the task's name and where it is.
    evidence: tuple[str, ...]  # Where the others are, a sentence each.


@dataclass(frozen=True, kw_only=True)
class SourceFile:
    """A file that a spec was made from."""

    path: str  # An absolute one.
    digest: str = ""  # Any text of at most 128 bytes that changes with the file's content.
    env_file: bool = False  # It is an env file, and not a group file.


@dataclass(frozen=True, kw_only=True)
class NodeStatus:
    """One of the machines that a group runs on."""

    host: str
    first_rank: int
    ranks: int
    state: GroupState | None  # Of the group there.
    error: str  # Why its tasks are missing. Empty if they are not.


@dataclass(frozen=True, kw_only=True)
class GroupStatus:
    """A group at one moment. In a summary, `tasks`, `resources` and `members` are empty."""

    id: int
    name: str
    state: GroupState
    attempt: int
    exit_code: int | None  # What `tether run` exits with.
    created_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    cause: Cause | None  # If it failed or was interrupted. Provisional until the end.
    first_failure: str
    notes: tuple[str, ...]  # How many attempts failed alike, and who crashed while stopping.
    tasks: tuple[TaskStatus, ...]
    resources: tuple[ResourceStatus, ...]
    counts: TaskCounts
    stragglers: int
    dropped_bytes: int
    command: tuple[str, ...]
    parent: int | None
    outcome: GroupState | None  # The final state, which is known a moment before `state` takes it.
    resource_peak: int
    members: tuple[MemberStatus, ...]
    queue: str
    priority: int
    waiting_for: str
    gpus: tuple[str, ...]
    earlier_attempts: tuple[Attempt, ...]
    stored_stacks: int
    batch: bool
    user: str
    restricted: bool  # It is another user's, so its name, command and cause say nothing.
    stuck: Stuck | None = None  # While it looks stuck.
    nodes: tuple[NodeStatus, ...] = ()  # By node rank. Only with `all_nodes`.
    ports: Mapping[str, int] = field(default_factory=dict, hash=False)  # Its free ports.
    file: str = ""  # The first group file that it was made from, if any.
    files: tuple[SourceFile, ...] = ()  # As last submitted or applied. Not in Client.list.
    start_at: datetime | None = None  # While it waits for that time.


class ChangeAction(enum.StrEnum):
    UNKNOWN = enum.auto()
    START = enum.auto()  # The task is new, or was not running.
    RESTART = enum.auto()  # Its spec has changed.
    STOP = enum.auto()  # It is removed.
    SCALE = enum.auto()  # The service gets more replicas or fewer.
    UPDATE = enum.auto()  # Settings of the group as a whole change.


@dataclass(frozen=True, kw_only=True)
class Change:
    task: str  # The name of a TaskSpec. Empty for the group as a whole.
    action: ChangeAction
    reason: str


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What Client.apply or Target.scale has begun to do."""

    id: int | None  # None for a dry run that would start a group.
    submitted: bool  # No group of that name was live, so this is a new one.
    changes: tuple[Change, ...]  # What stops, and then the rest. Empty if nothing differs.


@dataclass(frozen=True, kw_only=True)
class ReadyStatus:
    """How Target.wait_ready has ended."""

    ready: bool
    cause: Cause | None  # Why not, unless the group has succeeded.
    exit_code: int  # What `tether run` exits with for that cause.
    group: GroupStatus  # Without its tasks.


@dataclass(frozen=True, kw_only=True)
class Event:
    seq: int  # Counts from 1 over all groups, without gaps.
    time: datetime
    group: int
    task: str
    type: str  # "group_started", "task_ended" and so on.
    state: str
    message: str


@dataclass(frozen=True, kw_only=True)
class LogChunk:
    """A piece of output. It may begin and end anywhere, even inside a character."""

    task: str
    task_index: int
    attempt: int
    offset: int  # Bytes of both streams before this, from the attempt's start.
    stream: OutputStream
    time: datetime | None
    data: bytes  # Empty in a chunk that only carries `dropped` or `last`.
    dropped: int  # Bytes missing just before: rotated away, or lost to a full disk.
    last: bool  # This attempt has no more output.


@dataclass(frozen=True, kw_only=True)
class Frame:
    function: str
    file: str
    line: int | None


@dataclass(frozen=True, kw_only=True)
class ThreadStack:
    """One thread, or several with equal stacks. Frames are innermost first."""

    ids: tuple[int, ...]
    name: str
    state: str
    wait_channel: str
    native_frames: tuple[Frame, ...]
    python_frames: tuple[Frame, ...]


@dataclass(frozen=True, kw_only=True)
class ProcessStack:
    pid: int
    command: str
    threads: tuple[ThreadStack, ...]
    note: str  # Why frames are missing, if any are.


@dataclass(frozen=True, kw_only=True)
class StackGroup:
    """Tasks whose stacks are equal."""

    tasks: tuple[str, ...]
    processes: tuple[ProcessStack, ...]
    summary: str
    odd: bool  # The other tasks are alike, and these differ from them.


@dataclass(frozen=True, kw_only=True)
class Stacks:
    time: datetime
    reason: str  # The stall or the timeout. Empty if they were taken on request.
    groups: tuple[StackGroup, ...]  # The odd one first.
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ProfilePlace:
    """A line of the program, and the share of its time, from 0 to 1, that a rank spends in it."""

    summary: str
    share: float
    waiting: bool  # It waits there for other ranks.


@dataclass(frozen=True, kw_only=True)
class ProfileStack:
    frames: tuple[int, ...]  # Positions in Profile.frames, outermost first.
    share: float
    waiting: bool


@dataclass(frozen=True, kw_only=True)
class RankProfile:
    """A task, or a rank that a launcher has started in one."""

    task: str
    rank: int | None  # Set if a launcher has started it.
    pid: int
    samples: int
    working: float  # It computes, reads or sleeps.
    waiting: float  # It waits for other ranks.
    starved: float  # The part of `working` in which it had no CPU.
    places: tuple[ProfilePlace, ...]  # The ten commonest, the commonest first.
    stacks: tuple[ProfileStack, ...]


@dataclass(frozen=True, kw_only=True)
class Straggler:
    """The rank that holds the others back."""

    task: str
    rank: int | None
    share: float  # How much more of the time the others wait than it does.
    summary: str  # Where most of its extra time goes.


@dataclass(frozen=True, kw_only=True)
class Profile:
    time: datetime
    duration: float
    ranks: tuple[RankProfile, ...]
    straggler: Straggler | None  # None if no rank is slower by more than the noise of sampling.
    frames: tuple[Frame, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class QueueStatus:
    name: str
    slots: int
    paused: bool
    running: int
    queued: int


@dataclass(frozen=True, kw_only=True)
class ChainLink:
    """One group of Client.restart_chain."""

    id: int
    new_id: int | None  # None if it is left as it is: it is live, or has succeeded.


@dataclass(frozen=True, kw_only=True)
class LockStatus:
    name: str
    mode: LockMode
    fence: int | None  # None while it is waited for.
    member: int
    holder: str
    pid: int
    group: int | None
    task: str
    since: datetime


@dataclass(frozen=True, kw_only=True)
class DaemonStatus:
    pid: int
    address: str
    home: str
    version: str
    started_at: datetime
    live_groups: int
    on_demand: bool
    store_error: str
    gpus: tuple[str, ...]
    no_limits: str  # Why tasks cannot have limits on memory and CPUs. Empty if they can.
    multi_user: bool
    remote_address: str
    metrics_address: str
    caller: str
    caller_is_admin: bool
