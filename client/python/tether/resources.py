"""Handles to what is cleaned up when a group ends."""

from typing import Self

from . import _reports
from ._callbacks import Callback, Callbacks
from ._membership import Membership
from ._rpc.connection import Options, Patience
from ._rpc.wire import request
from .errors import Error, ErrorCode


class Resource:
    """Leaving its `with` block releases it. If the handle is just dropped, it stays registered."""

    def __init__(
        self,
        membership: Membership,
        id: int,
        name: str,
        callbacks: Callbacks,
        callback: Callback | None,
    ) -> None:
        self._membership = membership
        self._id = id
        self._name = name
        self._callbacks = callbacks
        self._callback = callback
        self._ended = ""  # How and where: "released at FILE:LINE".

    def __repr__(self) -> str:
        return f"<tether.Resource {self._id} {self._name!r}, {self._ended or 'held'}>"

    def __enter__(self) -> Self:
        self._check_held()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @property
    def id(self) -> int:
        """Never reused."""
        return self._id

    @property
    def name(self) -> str:
        return self._name

    @property
    def released(self) -> bool:
        """Whether `release` or `keep` has been called."""
        return bool(self._ended)

    @property
    def lock_name(self) -> str:
        """What `Member.lock` locks for this handle."""
        self._check_held()
        return f"resource/{self._id}"

    def release(self) -> None:
        """Runs the clean-up now, and raises if it fails. A callback is withdrawn, not run.

        Once the stop has claimed a callback, this waits until it has run, except from inside a
        callback. It does nothing the second time, or in a forked child.
        """
        if not self._membership.inherited:
            self._end(keep=False)

    def keep(self) -> None:
        """Withdraws the clean-up: the path stays, the command is never run."""
        self._membership.check_process()
        if not self._ended.startswith("kept"):
            self._check_held()
        self._end(keep=True)

    def _check_held(self) -> None:
        if self._ended:
            raise Error(
                ErrorCode.FAILED_PRECONDITION, f"the resource {self._name!r} was {self._ended}"
            )

    def _end(self, keep: bool) -> None:
        with self._membership.mutex:
            is_first = not self._ended
            if is_first:
                self._ended = f"{'kept' if keep else 'released'} at {_reports.caller()}"
        message = request("ReleaseResource", id=self._id, keep=keep)
        if self._callback:
            if self._callbacks.withdraw(self._callback) and is_first and not self._membership.ended:
                self._membership.outbox.send(message)
        elif is_first:
            try:
                options = Options(patience=Patience.ALWAYS, blocks=True)
                problem = self._membership.connection.call(message, options).error
            except BaseException:
                self._ended = ""  # So that it can be tried again.
                raise
            if problem:
                raise Error(ErrorCode.INTERNAL, f"cannot clean up {self._name!r}: {problem}")
