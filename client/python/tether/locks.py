"""Read/write locks on names with "/" between their parts."""

import contextlib
import itertools
import threading
import time
from typing import Self

from . import _reports
from ._membership import Membership
from ._rpc.connection import Options, Patience
from ._rpc.wire import Message, fill, request, seconds
from .errors import Error, ErrorCode
from .spec import Duration
from .status import LockMode

# How long after a lock's timeout the daemon's answer may come.
_ANSWER_TIME = 10.0
_numbers = itertools.count(1)


class _Thread(threading.local):
    def __init__(self) -> None:
        # Not threading.get_ident: a new thread could get an old one's, and with it its locks.
        self.number = next(_numbers)


_thread = _Thread()


class Lock:
    """A lock that is held: until `release`, the end of its `with` block, or the member's end."""

    def __init__(
        self, membership: Membership, name: str, mode: LockMode, timeout: Duration | None
    ) -> None:
        self._membership = membership
        self._name = name
        self._released_at = ""
        ticket = next(_numbers)
        self._release = request("ReleaseLock", member=membership.id, ticket=ticket)
        acquire = request(
            "AcquireLock",
            member=membership.id,
            ticket=ticket,
            thread=_thread.number,
            name=name,
            mode=mode,
        )
        wait = _Wait(membership, acquire, timeout)
        try:
            self._fence = wait.run()
        except BaseException:
            if wait.may_be_granted:
                with contextlib.suppress(Error):
                    membership.outbox.send(self._release)
            raise

    def __repr__(self) -> str:
        return f"<tether.Lock {self._name!r}, {'released' if self.released else 'held'}>"

    def __enter__(self) -> Self:
        self._check_held()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @property
    def name(self) -> str:
        return self._name

    @property
    def fence(self) -> int:
        """Greater than that of every earlier grant, across restarts of daemon and machine."""
        self._check_held()
        return self._fence

    @property
    def released(self) -> bool:
        """Also true once the member has left or is lost, and in a forked child."""
        return bool(self._released_at) or self._membership.is_over

    def release(self) -> None:
        """Any thread may call it. It does nothing the second time, or in a forked child."""
        if self._membership.inherited or self._released_at:
            return
        self._released_at = _reports.caller()
        if not self._membership.ended:
            self._membership.outbox.send(self._release)

    def _check_held(self) -> None:
        if self._released_at:
            raise Error(
                ErrorCode.FAILED_PRECONDITION,
                f"the lock on {self._name!r} was released at {self._released_at}",
            )
        self._membership.check_live()


class _Wait:
    """The wait for one lock, which the stop and the timeout end even while no daemon runs."""

    def __init__(self, membership: Membership, acquire: Message, timeout: Duration | None) -> None:
        self._membership = membership
        self._acquire = acquire
        self._deadline = None if timeout is None else time.monotonic() + seconds(timeout, "timeout")
        self.may_be_granted = False

    def run(self) -> int:
        membership = self._membership
        # A release that has yet to arrive could make this wait look like a deadlock.
        while not membership.outbox.wait(0.5):
            self._on_absence()
        options = Options(
            patience=Patience.ALWAYS,
            blocks=True,
            deadline=self._deadline and self._deadline + _ANSWER_TIME,
            prepare=self._prepare,
            on_absence=self._on_absence,
        )
        try:
            return int(membership.connection.call(self._acquire, options).fence)
        except Error as error:
            if error.code is ErrorCode.DEADLINE_EXCEEDED and membership.leaving:
                raise membership.stopped() from None
            raise membership.explain(error) from None

    def _prepare(self) -> None:
        self._membership.check_live()
        if self._membership.leaving:
            fill(self._acquire, {"timeout": 0})
        elif self._deadline is not None:
            fill(self._acquire, {"timeout": max(0, self._deadline - time.monotonic())})
        self.may_be_granted = True

    def _on_absence(self) -> None:
        if self._membership.stop_event.is_set():
            raise self._membership.stopped()
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise Error(
                ErrorCode.DEADLINE_EXCEEDED,
                f"the time to lock {self._acquire.name!r} ran out while no daemon answered",
            )
