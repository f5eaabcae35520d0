"""Handles to groups and their tasks. They hold nothing, and may outlive their Client."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator, Sequence

from . import _specs
from ._rpc.connection import Connection, Options, Patience, request_id
from ._rpc.endpoint import warn
from ._rpc.wire import Message, invalid, read, request, seconds
from .errors import Error, ErrorCode
from .spec import Duration, ResourceLimit, Surroundings, TaskSpec, TerminalSize, Word
from .status import (
    Event,
    GroupStatus,
    LogChunk,
    OutputStream,
    Plan,
    Profile,
    ReadyStatus,
    Stacks,
    TaskStatus,
)
from .terminal import Terminal

_LARGEST_INPUT = 1 << 20
_BLOCKING = Options(patience=Patience.ONCE_SENT, blocks=True)


class Target:
    """A whole group, one of its tasks, or all the replicas of one."""

    def __init__(self, connection: Connection, group: int, task: str = "") -> None:
        self._connection = connection
        self._id = group
        self._name = f"{group}/{task}" if task else str(group)

    def __repr__(self) -> str:
        return f"<tether.{type(self).__name__} {self._name}>"

    @property
    def group(self) -> "Group":
        return Group(self._connection, self._id)

    def interrupt(
        self, reason: str = "", *, grace: Duration | None = None, force: bool = False
    ) -> None:
        """Begins to stop it; `wait` tells when it is gone. Fine on what has already ended."""
        reason = reason.encode(errors="replace").decode()
        self._connection.call(
            request("Interrupt", target=self._name, reason=reason, grace=grace, force=force)
        )

    def wait(self, timeout: Duration | None = None) -> GroupStatus:
        """Blocks until it has ended, and describes its group. A group that failed is no exception.

        Raises DEADLINE_EXCEEDED if `timeout` passes first.
        """
        return self._with_all_tasks(self._wait("Wait", timeout, "had ended"))

    def wait_ready(self, timeout: Duration | None = None) -> ReadyStatus:
        """Blocks until its services are ready and its setups have succeeded, or never will.

        Raises DEADLINE_EXCEEDED if `timeout` passes first.
        """
        return read(ReadyStatus, self._wait("WaitReady", timeout, "was ready"))

    def scale(self, replicas: int) -> Plan:
        """For a service that has replicas. The highest go first, and the others are not touched."""
        answer = self._connection.call(request("Scale", target=self._name, replicas=replicas))
        return read(Plan, answer, submitted=False)

    def _wait(self, method: str, timeout: Duration | None, what: str) -> Message:
        options = _BLOCKING
        if timeout is not None:
            deadline = time.monotonic() + seconds(timeout, "timeout")
            options = dataclasses.replace(options, deadline=deadline)
        try:
            return self._connection.call(request(method, target=self._name), options)
        except Error as error:
            if error.code is not ErrorCode.DEADLINE_EXCEEDED:
                raise
            raise Error(error.code, f"the time ran out before {self._name} {what}") from None

    def signal(self, number: int, *, all_processes: bool = False, all_nodes: bool = False) -> None:
        """Signals the first process of each running task. Never sent twice."""
        message = request(
            "Signal",
            target=self._name,
            signal=number,
            all_processes=all_processes,
            all_nodes=all_nodes,
        )
        # A channel to a daemon that has gone is found out by a call that may be repeated.
        self._connection.call(request("GetDaemon"))
        self._connection.call(message, Options(repeatable=False))

    def restart(self, *, failed_only: bool = False, max_parallel: int = 0) -> "Group":
        """Starts it again. For a group that has ended, returns the new one that takes its place.

        That one can have another `max_parallel`.
        """
        message = request(
            "Restart",
            target=self._name,
            failed_only=failed_only,
            max_parallel=max_parallel,
            request_id=request_id(),
        )
        if max_parallel:
            self._connection.require_scheduling()
        answer = self._connection.call(message)
        self._connection.endpoint.warn_of_differences()
        warn(answer.warning)
        return Group(self._connection, answer.id)

    def stacks(self, *, all_nodes: bool = False) -> Stacks:
        """What its processes are doing now."""
        message = request("TakeStacks", target=self._name, all_nodes=all_nodes)
        return read(Stacks, self._connection.call(message).stacks)

    def profile(self, duration: Duration = 10, *, all_nodes: bool = False) -> Profile:
        """Samples its processes for that long, and names the rank that holds the others back."""
        message = request("TakeProfile", target=self._name, duration=duration, all_nodes=all_nodes)
        return read(Profile, self._connection.call(message, _BLOCKING).profile)

    def logs(
        self,
        *,
        follow: bool = False,
        tail: int | None = None,
        stream: OutputStream | None = None,
        attempt: int = 0,
        all_attempts: bool = False,
    ) -> Iterator[LogChunk]:
        """Its output in time order, with no gap or repeat however often the daemon restarts."""
        message = request(
            "ReadLogs", target=self._name, follow=follow, tail=tail, stream=stream, attempt=attempt
        )
        message.all_attempts = all_attempts
        reached: dict[tuple[int, int], int] = {}

        def resume() -> None:
            del message.resume[:]
            for (index, attempt), offset in reached.items():
                message.resume.add(task_index=index, attempt=attempt, offset=offset)

        options = Options(patience=Patience.ONCE_SENT if follow else Patience.NEVER, prepare=resume)
        with contextlib.closing(self._connection.stream(message, options)) as answers:
            for answer in answers:
                for chunk in answer.chunks:
                    at = chunk.cursor
                    reached[at.task_index, at.attempt] = at.offset + len(chunk.data)
                    if chunk.data or chunk.dropped or chunk.last:
                        yield read(
                            LogChunk,
                            chunk,
                            task_index=at.task_index,
                            attempt=at.attempt,
                            offset=at.offset,
                        )
                if answer.HasField("group"):
                    return

    def write_input(self, offset: int, data: bytes, *, close: bool = False) -> bool:
        """Writes to the stdin of a task that has `open_stdin`, and blocks until it is taken.

        `offset` is the number of bytes written before, so that none arrives twice. Returns False
        if the task takes no more input.
        """
        for sent in range(0, len(data), _LARGEST_INPUT):
            piece = data[sent : sent + _LARGEST_INPUT]
            message = request("WriteInput", target=self._name, offset=offset + sent, data=piece)
            if self._connection.call(message, _BLOCKING).closed:
                return False
        if close:
            message = request(
                "WriteInput", target=self._name, offset=offset + len(data), close=True
            )
            self._connection.call(message, _BLOCKING)
        return True

    def resize_terminal(self, size: TerminalSize) -> None:
        self._connection.call(request("ResizeTerminal", target=self._name, size=vars(size)))

    def attach(self, size: TerminalSize | None = None) -> Terminal:
        """Joins the terminal of its one live task that has one, and gives that `size`."""
        message = request("AttachTerminal", target=self._name, size=size and vars(size))
        joined = self._connection.call(message)
        return Terminal(self._connection, joined, size, self.group.task(joined.task).logs)

    def surroundings(self) -> Surroundings:
        """Its variables, free ports and folder: for a group, those that all its tasks have."""
        found = self._connection.call(request("GetSurroundings", target=self._name)).surroundings
        entries = (os.fsdecode(entry).partition("=") for entry in reversed(found.environment))
        return Surroundings(
            environment={name: value for name, _, value in entries},
            cwd=os.fsdecode(found.cwd),
            umask=found.umask,
            limits=[
                ResourceLimit(resource=limit.resource, soft=limit.soft, hard=limit.hard)
                for limit in found.limits
            ],
            nice=found.nice if found.HasField("nice") else None,
            cpu_affinity=list(found.cpu_affinity),
        )

    def _with_all_tasks(self, answer: Message) -> GroupStatus:
        first, tasks = answer.group, list(answer.group.tasks)
        while answer.next_page_token:
            answer = self._connection.call(
                request("GetGroup", group=str(self._id), page_token=answer.next_page_token)
            )
            tasks += answer.group.tasks
        return read(GroupStatus, first, tasks=tuple(read(TaskStatus, task) for task in tasks))


class Group(Target):
    @property
    def id(self) -> int:
        return self._id

    def task(self, name: str) -> Target:
        """One task, or all replicas: "rank.2", "rank". Its first use checks that it exists."""
        if not name:
            raise invalid(f"the name of a task in group {self._id} is missing")
        return Target(self._connection, self._id, name)

    def status(self, *, all_nodes: bool = False) -> GroupStatus:
        """With all its tasks. Past 1,000, they are not all seen at the same moment."""
        message = request("GetGroup", group=self._name, all_nodes=all_nodes)
        return self._with_all_tasks(self._connection.call(message))

    def live_status(self, limit: int = 1000) -> GroupStatus:
        """With its first troubled or running tasks, what each uses now, and its last line."""
        message = request(
            "GetGroup", group=self._name, page_size=limit, troubled_only=True, live=True
        )
        return read(GroupStatus, self._connection.call(message).group)

    def summary(self) -> GroupStatus:
        """Without tasks, resources and members, and so as quick for any size of group."""
        answer = self._connection.call(request("GetGroup", group=self._name, page_size=1))
        return read(GroupStatus, answer.group, tasks=(), resources=(), members=())

    def add(self, task: TaskSpec) -> Target:
        """Adds a task, unless the group is stopping or has ended."""
        fields = _specs.task(task)
        endpoint = self._connection.endpoint
        fields["surroundings"] = _specs.surroundings(
            task.surroundings or endpoint.surroundings(_specs.uses_inherited_folder(task))
        )
        message = request("AddTask", group=self._name, task=fields, request_id=request_id())
        added = self.task(self._connection.call(message).task)
        endpoint.warn_of_differences()
        return added

    def add_items(
        self,
        offset: int,
        items: Sequence[Word],
        *,
        last: bool = False,
        error: str = "",
        most_pending: int | None = None,
    ) -> bool:
        """Gives a batch with `more_items` these, after its first `offset`. False if it has ended.

        An `error` goes with `last`, and fails the group once it has run the items that it has.
        With `most_pending`, this blocks until no more tasks than that are pending.
        """
        message = request(
            "AddItems",
            group=self._name,
            offset=offset,
            items=items,
            last=last,
            error=error,
            most_pending=most_pending,
        )
        return not self._connection.call(message, _BLOCKING).ended

    def pause(self) -> None:
        """Freezes every process and the timeouts. Returns once they stand still."""
        self._connection.call(request("Pause", group=self._name))

    def resume(self) -> None:
        self._connection.call(request("Resume", group=self._name))

    def remove(self) -> None:
        """Forgets the group, which must have ended, and deletes its logs."""
        self.summary()
        try:
            self._connection.call(request("Remove", group=self._name))
        except Error as error:
            if error.code is not ErrorCode.NOT_FOUND:  # A try whose answer was lost did the work.
                raise

    def events(self, *, since: int = 0, follow: bool = False) -> Iterator[Event]:
        """Those whose number is greater than `since`. With `follow`, until the group has ended."""
        return read_events(self._connection, self._name, since, follow)

    def stored_stacks(self) -> list[Stacks]:
        """Those that were taken at its stalls and timeouts, oldest first."""
        answer = self._connection.call(request("GetStacks", group=self._name))
        return [read(Stacks, stacks) for stacks in answer.stacks]


def read_events(connection: Connection, group: str, since: int, follow: bool) -> Iterator[Event]:
    message = request("ReadEvents", group=group, since=since, follow=follow)
    options = Options(patience=Patience.ONCE_SENT if follow else Patience.NEVER)
    with contextlib.closing(connection.stream(message, options)) as answers:
        for answer in answers:
            for event in answer.events:
                message.since = event.seq
                yield read(Event, event)
