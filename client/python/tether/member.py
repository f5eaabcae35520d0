"""A process's place in a group."""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

from . import _reports, _specs
from ._callbacks import Callback, Callbacks, running
from ._membership import Membership
from ._outbox import one_try, was_undelivered
from ._rpc.connection import Connection, Options, Patience, request_id
from ._rpc.wire import invalid, request, seconds
from .client import Client
from .errors import Error, ErrorCode
from .group import Group
from .guards import GuardTable, StallGuard
from .locks import Lock
from .resources import Resource
from .spec import Cleanup, Duration, GroupSpec, Word
from .status import Cause, LockMode

# How long a member from outside waits for a daemon to hear that it leaves.
_LEAVE_TIME = 15.0
# How long one that has reported an exception waits for the stop, so that its callbacks run.
_STOP_TIME = 2.0
# How long it then delays leaving, which triggers the stop signal, so that the traceback is printed.
_TRACEBACK_TIME = 2.0
# How often a thread that will not end is named.
_REMINDER_TIME = 5.0
# A beat that follows another more closely than this is not sent.
_BEAT_GAP = 0.005

_live: set["Member"] = set()


class Member:
    """Made by `join`, `try_join`, `open` or `without_group`. Any thread may use it; a fork may not.

    An exception that leaves its `with` block is reported as a failure, unless it is Stopped,
    KeyboardInterrupt or a SystemExit with code 0. Then the member leaves.
    """

    def __init__(self, client: Client, name: str, place: dict[str, Any]) -> None:
        inside = "inside" in place
        # A connection of its own, so that it can cut off its calls and nobody else's.
        self._membership = membership = Membership(
            Connection(client._connection.endpoint),
            request("Join", name=name, request_id=request_id(), **place),
            Patience.ALWAYS if inside else Patience.ONCE_SENT,
        )
        self._client = client
        self._keeper = os.environ.get("TETHER_KEEPER", "") if inside else ""
        self._callbacks = Callbacks(membership)
        self._guards = GuardTable(membership)
        self._threads: set[threading.Thread] = set()
        self._beaten_at = 0.0
        _live.add(self)
        membership.follow()

    @classmethod
    def join(
        cls, client: Client | None = None, group: Group | int | str | None = None, *, name: str = ""
    ) -> Self:
        """Joins the task that this process was started in or, from outside, a live `group`.

        A member from outside is never signalled, and its death fails the group.
        """
        if client is not None and not isinstance(client, Client):
            raise invalid(f"{client!r} is not a tether.Client; write join(group=...)")
        if group is not None:
            outside = str(group.id if isinstance(group, Group) else group)
            return cls(client or Client(), name, {"outside": outside})
        task = _own_task()
        if task is None:
            raise Error(
                ErrorCode.FAILED_PRECONDITION,
                "there is no group to join: this process was not started by tether; "
                "use `tether run`, name a group, or call Member.try_join()",
            )
        return cls(client or Client(), name, {"inside": task})

    @classmethod
    def try_join(cls, *, name: str = "") -> Self | None:
        """As `join()`, but None if this process was not started by tether."""
        return cls.join(name=name) if _own_task() else None

    @classmethod
    def open(
        cls, client: Client | None = None, group: GroupSpec | str = "", *, name: str = ""
    ) -> Self:
        """Joins a new group, from outside. It lasts at least until this member leaves."""
        spec = GroupSpec(name=group) if isinstance(group, str) else group
        client = client or Client()
        fields = _specs.group(spec, client._connection.endpoint.surroundings)
        member = cls(client, name, {"open": fields})
        client._connection.endpoint.warn_of_differences()
        return member

    @classmethod
    def without_group(cls, client: Client | None = None, *, name: str = "") -> Self:
        """A member of no group, which can only take locks."""
        return cls(client or Client(), name, {})

    def __repr__(self) -> str:
        return f"<tether.Member {self.id} of group {self._membership.group or None}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tether.Member is one process; call Member.join() in the other")

    def __enter__(self) -> Self:
        self._membership.check_live()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        membership = self._membership
        if membership.inherited:
            return
        failed = error is not None and _reports.is_failure(error) and bool(membership.group)
        try:
            if error is not None and failed:
                with contextlib.suppress(Error):  # It must not hide the exception.
                    self.fail(error)
                    if self._callbacks.any_held:
                        membership.stop_event.wait(_STOP_TIME)
        finally:
            self._leave(linger=failed and bool(membership.task))

    # Who it is

    @property
    def id(self) -> int:
        return self._membership.id

    @property
    def group(self) -> Group:
        if not self._membership.group:
            raise Error(ErrorCode.FAILED_PRECONDITION, "this member has no group")
        return self._client.group(self._membership.group)

    @property
    def task(self) -> str:
        """Empty for a member from outside."""
        return self._membership.task

    # The stop

    @property
    def stop_event(self) -> threading.Event:
        """Set when the member is told to stop, and when it begins to leave."""
        self._membership.check_process()
        return self._membership.stop_event

    @property
    def stopped(self) -> bool:
        return self.stop_event.is_set()

    @property
    def cause(self) -> Cause | None:
        """Why it was told to stop, as far as is known by now."""
        self._membership.check_process()
        return self._membership.cause

    def wait(self, timeout: Duration | None = None) -> Cause | None:
        """Blocks until the stop, and returns its cause. None if `timeout` passes first."""
        stopped = self.stop_event.wait(None if timeout is None else seconds(timeout, "timeout"))
        return self._membership.stopped().cause if stopped else None

    def throw_if_stopped(self) -> None:
        """Raises Stopped, with the group's real cause if it has one."""
        if self.stopped:
            raise self._membership.stopped()

    def fail(self, reason: str | BaseException, *, out_of_memory: bool = False) -> None:
        """Fails its task or, for a member from outside, its group. Works while no daemon runs."""
        membership = self._membership
        membership.check_live()
        if isinstance(reason, BaseException):
            out_of_memory = out_of_memory or _reports.is_out_of_memory(reason)
            reason = _reports.describe(reason)
        text = _reports.encode(reason)
        message = request(
            "ReportFailure", member=self.id, message=text, out_of_memory=out_of_memory
        )
        if not self._keeper:
            return membership.outbox.send(message)
        try:
            membership.connection.call(message, one_try())
        except Error as error:
            if not was_undelivered(error):
                raise
            oom = b"TETHER_OOM=1\n" if out_of_memory else b""
            _reports.notify(self._keeper, oom + b"TETHER_FAIL=" + text)

    # Signs of life

    def beat(self) -> None:
        """For `heartbeat` and `stall`. It waits for no absent daemon, and suits a tight loop."""
        self._membership.check_live()
        if (now := time.monotonic()) < self._beaten_at + _BEAT_GAP:
            return
        self._beaten_at = now
        # A lost beat does no harm. If the keeper's queue is full, it holds other beats, and a
        # daemon that restarts begins a fresh period.
        with contextlib.suppress(Error):
            if self._keeper:
                _reports.notify(self._keeper, b"WATCHDOG=1", wait=False)
            else:
                message = request("Renew", member=self.id, beat=True)
                self._membership.connection.call(message, one_try())

    def ready(self) -> None:
        """Says that its task is ready, for `Readiness(notify=True)`. Nothing, from outside."""
        self._describe_task("READY=1")

    def set_status(self, text: str) -> None:
        """A line that `tether status` shows for its task. Nothing, from outside."""
        self._describe_task("STATUS=" + " ".join(text.splitlines()))

    def _describe_task(self, line: str) -> None:
        self._membership.check_live()
        if self._keeper:
            _reports.notify(self._keeper, _reports.encode(line))

    def stall_guard(
        self,
        name: str,
        duration: Duration,
        callback: Callable[[], object] | None = None,
        *,
        warn_only: bool = False,
    ) -> StallGuard:
        """For a `with` block: see StallGuard."""
        return StallGuard(self, name, duration, callback, warn_only=warn_only)

    # Threads

    def spawn(self, name: str, function: Callable[[threading.Event], object]) -> threading.Thread:
        """Runs `function(stop_event)` on a thread, which `leave` joins.

        An exception from it is reported as one that leaves the member's `with` block is. Raises
        Stopped after the stop.
        """

        def run() -> None:
            try:
                function(self._membership.stop_event)
            except BaseException as error:
                if _reports.is_failure(error) and not self._membership.inherited:
                    sys.excepthook(type(error), error, error.__traceback__)
                    with contextlib.suppress(Error):
                        self.fail(
                            f"thread {name}: {_reports.describe(error)}",
                            out_of_memory=_reports.is_out_of_memory(error),
                        )

        self._membership.check_live()
        thread = threading.Thread(target=run, name=name, daemon=True)
        with self._membership.mutex:
            self.throw_if_stopped()
            thread.start()
            self._threads = {each for each in self._threads if each.is_alive()} | {thread}
        return thread

    # Resources. Each of these raises Stopped if the group is stopping.

    def add_resource(self, name: str, callback: Callable[[Cause], object]) -> Resource:
        """`callback(cause)` runs once, on a thread of its own, if the member is told to stop."""
        if not callable(callback):
            raise invalid(f"the resource {name!r} needs a function, not {callback!r}")
        return self._add({"name": name, "callback": True}, callback)

    def add_path(self, path: Word, *, name: str = "") -> Resource:
        """The daemon removes it, with all below it, when the group has ended in any way."""
        return self._add(_specs.cleanup(Cleanup(name=name, path=path)))

    def add_shm(self, shm: Word, *, name: str = "") -> Resource:
        """Likewise for POSIX shared memory, such as `SharedMemory.name`."""
        return self._add(_specs.cleanup(Cleanup(name=name, shm=shm)))

    def add_command(
        self, command: Sequence[Word], *, name: str = "", timeout: Duration | None = None
    ) -> Resource:
        """Likewise, the daemon runs it, in the folder and environment that the caller has now."""
        return self._add(_specs.cleanup(Cleanup(name=name, command=command, timeout=timeout)))

    def _add(
        self, resource: _specs.Fields, function: Callable[[Cause], object] | None = None
    ) -> Resource:
        membership = self._membership
        membership.check_live()
        is_command = resource.get("command") is not None
        inherited = membership.connection.endpoint.surroundings
        message = request(
            "AddResource",
            member=self.id,
            resource=resource,
            surroundings=_specs.surroundings(inherited()) if is_command else None,
            request_id=request_id(),
        )
        options = Options(
            patience=Patience.ALWAYS,
            prepare=membership.check_live,
            on_absence=self.throw_if_stopped,
        )
        try:
            added = membership.connection.call(message, options).resource
        except Error as error:
            raise membership.explain(error) from None
        callback = Callback(added.id, added.name, function) if function is not None else None
        handle = Resource(membership, added.id, added.name, self._callbacks, callback)
        if callback and not self._callbacks.add(callback):  # The stop overtook the answer.
            handle.release()
            raise membership.stopped()
        return handle

    # Locks

    def lock(
        self,
        name: str | Resource,
        mode: LockMode = LockMode.WRITE,
        *,
        timeout: Duration | None = None,
    ) -> Lock:
        """Blocks until the lock is held. It covers the names below it, and is reentrant.

        Raises DEADLINE_EXCEEDED after `timeout`, DEADLOCK at once if the wait could never end, and
        Stopped if the member is told to stop while the lock is not free.
        """
        self._membership.check_live()
        text = name.lock_name if isinstance(name, Resource) else name
        return Lock(self._membership, text, mode, timeout)

    def try_lock(
        self, name: str | Resource, mode: LockMode = LockMode.WRITE, *, timeout: Duration = 0
    ) -> Lock | None:
        """As `lock`, but None if `timeout` passes first."""
        try:
            return self.lock(name, mode, timeout=timeout)
        except Error as error:
            if error.code is not ErrorCode.DEADLINE_EXCEEDED:
                raise
            return None

    # The end

    def leave(self) -> None:
        """Stops and joins its threads, waits for claimed callbacks, and ends the membership.

        That frees its locks and withdraws its other callbacks. Paths, shared memory and commands
        stay with the group. If the task is stopping, its signal may come at once. This does nothing
        the second time, or in a forked child.
        """
        if not self._membership.inherited:
            self._leave(linger=False)

    def _leave(self, linger: bool) -> None:
        membership = self._membership
        if self not in _live:
            return
        with membership.mutex:
            membership.leaving = True
            membership.stop_event.set()
        if running.callback or threading.current_thread() in self._threads:
            # The caller is among those that have to finish first.
            return threading.Thread(target=self.leave, name="tether-leave", daemon=True).start()
        try:
            self._join_threads()
            self._callbacks.close()
        finally:
            _live.discard(self)
            if linger:
                timer = threading.Timer(_TRACEBACK_TIME, self._send_leave)
                timer.daemon = True
                timer.start()
            else:
                self._send_leave()

    def _join_threads(self) -> None:
        if any(thread.is_alive() for thread in self._threads):
            self._membership.connection.disconnect()  # This ends their waits for locks.
        for thread in self._threads:
            thread.join(_REMINDER_TIME)
            while thread.is_alive():
                print(f"tether: waiting for the thread {thread.name!r} to end", file=sys.stderr)
                thread.join(_REMINDER_TIME)

    def _send_leave(self) -> None:
        membership = self._membership
        if membership.ended:
            return
        membership.leave_sent = True
        try:
            membership.outbox.send(request("Leave", member=self.id))
            # Inside a task, or with no group, the process's exit does as well as this message.
            if membership.group and not membership.task:
                membership.outbox.wait(_LEAVE_TIME)
        finally:
            membership.end()


def _own_task() -> dict[str, Any] | None:
    group, task = os.environ.get("TETHER_GROUP"), os.environ.get("TETHER_TASK")
    attempt = os.environ.get("TETHER_ATTEMPT", "")
    if not group or not task:
        return None
    return {"task": f"{group}/{task}", "attempt": int(attempt) if attempt.isdecimal() else 0}


@atexit.register
def _leave_all() -> None:
    # Outside a prompt, this is the exception that has ended the program. A task's exit tells of it.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    for member in _live.copy():
        member.__exit__(None, None if member.task else error, None)
