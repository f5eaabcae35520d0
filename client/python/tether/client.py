"""The way to a daemon."""

import builtins
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Literal, Self

from . import _specs
from ._rpc import connection
from ._rpc.endpoint import Endpoint, warn
from ._rpc.wire import invalid, read, request
from .group import Group, Target, read_events
from .spec import Duration, GroupSpec, TaskSpec, Tls
from .status import ChainLink, DaemonStatus, Event, GroupStatus, LockStatus, Plan, QueueStatus

_LARGEST_PAGE = 500


class Client:
    """Connects at its first call, and again whenever it must.

    Any thread may use it, and so may a forked child. It can be pickled, as can its handles.

    `address` is unix:PATH, or HOST:PORT with `tls`. The default is the first of: $TETHER_ADDRESS;
    the daemon of the folder $TETHER_HOME; the system's daemon, if the caller may use it; the user's
    own. With `start_daemon`, that of a home or the user's own is started when none runs.
    """

    def __init__(
        self, address: str = "", *, start_daemon: bool = True, tls: Tls | None = None
    ) -> None:
        self._connection = connection.Connection(Endpoint(address, start_daemon, tls or Tls()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets go of the connection. Groups and members go on, and a later call connects again."""
        self._connection.disconnect()

    @property
    def address(self) -> str:
        """unix:PATH or HOST:PORT, whether or not a daemon is there."""
        return self._connection.endpoint.address

    def submit(
        self,
        spec: GroupSpec,
        *,
        attached: bool = False,
        parent: str = "",
        request_id: str = "",
        more_items: bool = False,
    ) -> Group:
        """Starts a group, exactly once. Returns when it is on disk.

        An `attached` group is interrupted when this process dies. One with a `parent`, GROUP/TASK,
        is stopped with that task, which awaits it. While the group is in the history, another
        submission with its `request_id` returns it and starts nothing. With `more_items`, a batch
        waits for more from `Group.add_items`.
        """
        message = request(
            "Submit",
            spec=_specs.group(spec, self._connection.endpoint.surroundings),
            request_id=request_id or connection.request_id(),
            attached=attached,
            parent=parent,
            more_items=more_items,
        )
        if spec.start_at or spec.delay:
            self._connection.require_scheduling()
        answer = self._connection.call(message)
        self._connection.endpoint.warn_of_differences()
        warn(answer.warning)
        group = Group(self._connection, answer.id)
        if more_items:
            group.add_items(0, [])  # An older daemon, which would wait for no more, refuses this.
        return group

    def apply(self, spec: GroupSpec, *, dry_run: bool = False, keep_others: bool = False) -> Plan:
        """Brings the live group of the spec's name to that spec, or starts it if there is none.

        Only the tasks that have changed restart. Those that the spec lacks are removed, unless
        `keep_others`. Returns when that is on disk; `wait_ready` tells when it has taken effect.
        """
        message = request(
            "Apply",
            spec=_specs.group(spec, self._connection.endpoint.surroundings),
            request_id=connection.request_id(),
            dry_run=dry_run,
            keep_others=keep_others,
        )
        if spec.start_at or spec.delay:
            self._connection.require_scheduling()
        answer = self._connection.call(message)
        if not dry_run:
            self._connection.endpoint.warn_of_differences()
        warn(answer.warning)
        return read(Plan, answer)

    def exec(self, target: Target, task: TaskSpec, *, attached: bool = False) -> Group:
        """Starts `task` with the `surroundings()` of `target`, as a group of its own.

        It never affects the target. It also gets the caller's TERM, and those of its variables that
        the target lacks.
        """
        found = target.surroundings()
        callers = (task.surroundings or self._connection.endpoint.surroundings(False)).environment
        terminal = {name: callers[name] for name in ("TERM", "COLORTERM") if name in callers}
        found.environment = {**callers, **found.environment, **terminal}
        # As an inherited variable, the new group's own would replace it.
        env = {"TETHER_TMPDIR": found.environment["TETHER_TMPDIR"], **task.env}
        task = dataclasses.replace(task, env=env, surroundings=None)
        return self.submit(GroupSpec(tasks=[task], surroundings=found), attached=attached)

    def group(self, id_or_name: int | str) -> Group:
        """A name means the newest group that has it now. An id is checked at its first use."""
        name = str(id_or_name)
        if not name:
            raise invalid("a group's id or name cannot be empty")
        if name.isascii() and name.isdigit():
            return Group(self._connection, int(name))
        answer = self._connection.call(request("GetGroup", group=name, page_size=1))
        return Group(self._connection, answer.group.id)

    def target(self, target: str) -> Target:
        """GROUP or GROUP/TASK."""
        group, slash, task = target.partition("/")
        return self.group(group).task(task) if slash else self.group(group)

    def list(
        self,
        which: Literal["all", "live", "ended"] = "all",
        *,
        limit: int | None = None,
        queue: str = "",
    ) -> builtins.list[GroupStatus]:
        """Summaries, newest first. With `queue`, only those of its groups."""
        message = request("ListGroups", filter=None if which == "all" else which)
        groups: builtins.list[GroupStatus] = []
        while limit is None or len(groups) < limit:
            message.page_size = (
                min(_LARGEST_PAGE, limit - len(groups)) if limit and not queue else 0
            )
            page = self._connection.call(message)
            groups += (read(GroupStatus, each) for each in page.groups if queue in ("", each.queue))
            if not page.next_page_token:
                break
            message.page_token = page.next_page_token
        return groups[:limit]

    def restart_chain(
        self, groups: Iterable[int | str], *, failed_only: bool = False
    ) -> builtins.list[ChainLink]:
        """Submits ended groups again, with all that were to come after them, directly or not.

        The new groups wait for each other as the old ones did, and are returned in that order.
        `failed_only` leaves the groups that have succeeded, and the tasks that have.
        """
        if isinstance(groups, str | int):
            raise invalid(f"groups: needs a list, not {groups!r}")
        message = request(
            "RestartChain",
            # As ids, since a name passes to the new group.
            groups=[str(self.group(each).id) for each in groups],
            failed_only=failed_only,
            request_id=connection.request_id(),
        )
        answer = self._connection.call(message)
        self._connection.endpoint.warn_of_differences()
        for warning in answer.warnings:
            warn(warning)
        return [read(ChainLink, link) for link in answer.links]

    def events(self, *, since: int = 0, follow: bool = False) -> Iterator[Event]:
        """Those of all groups whose number is greater than `since`. With `follow`, for ever."""
        return read_events(self._connection, "", since, follow)

    def queues(self) -> builtins.list[QueueStatus]:
        answer = self._connection.call(request("ListQueues"))
        return [read(QueueStatus, queue) for queue in answer.queues]

    def set_queue(
        self, name: str, *, slots: int | None = None, paused: bool | None = None
    ) -> QueueStatus:
        """Changes a queue, or makes it."""
        message = request("SetQueue", name=name, slots=slots, paused=paused)
        return read(QueueStatus, self._connection.call(message).queue)

    def interrupt_queue(
        self,
        name: str,
        reason: str = "",
        *,
        grace: Duration | None = None,
        force: bool = False,
        all_users: bool = False,
    ) -> builtins.list[Group]:
        """Begins to stop the caller's live groups in a queue, all at once, and returns them.

        An admin can take those of `all_users`.
        """
        message = request(
            "InterruptQueue",
            name=name,
            reason=reason,
            grace=grace,
            force=force,
            all_users=all_users,
        )
        return [Group(self._connection, each) for each in self._connection.call(message).ids]

    def remove_queue(self, name: str) -> QueueStatus:
        """Forgets a queue that has no live group. Returns it as it was."""
        return read(QueueStatus, self._connection.call(request("RemoveQueue", name=name)).queue)

    def locks(self) -> builtins.list[LockStatus]:
        """The holders and waiters, in the order in which they asked."""
        message = request("ListLocks")
        locks: builtins.list[LockStatus] = []
        while True:
            page = self._connection.call(message)
            locks += (read(LockStatus, lock) for lock in page.locks)
            if not page.next_page_token:
                return locks
            message.page_token = page.next_page_token

    def daemon(self) -> DaemonStatus:
        """Describes the daemon, after starting it if need be, as any call would."""
        return read(DaemonStatus, self._connection.call(request("GetDaemon")))
