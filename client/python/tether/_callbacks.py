"""Runs a member's callbacks when it is told to stop."""

import contextlib
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from . import _reports
from ._membership import Membership
from ._rpc.wire import request
from .errors import Error
from .status import Cause

# This much of the time left, or a fifth if that is less, is kept for telling the daemon.
_REPORT_TIME = 0.5


class _Running(threading.local):
    callback = False


# Whether this thread runs a callback, of a resource or of a guard. It then waits for no other.
running = _Running()


@dataclass(eq=False)
class Callback:
    resource: int
    name: str
    function: Callable[[Cause], object]
    claimed: bool = False  # It will run, whatever becomes of its handle.
    returned: bool = False
    reported: bool = False
    done: bool = False  # It has returned, and the daemon knows or will.


class Callbacks:
    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._mutex = membership.mutex
        self._changed = membership.changed
        self._held: dict[Callback, None] = {}  # Oldest first.
        self._claimed: list[Callback] = []  # Newest first.
        membership.on_stop = self._claim

    @property
    def any_held(self) -> bool:
        return bool(self._held)

    def add(self, callback: Callback) -> bool:
        """False if it comes too late."""
        with self._mutex:
            if self._membership.stop_event.is_set():
                return False
            self._held[callback] = None
            return True

    def withdraw(self, callback: Callback) -> bool:
        """False if it has been claimed. It has then run, unless the caller is a callback."""
        with self._mutex:
            self._held.pop(callback, None)
            if callback.claimed and not running.callback:
                self._changed.wait_for(lambda: callback.done)
            return not callback.claimed

    def close(self) -> None:
        """Withdraws those that are held, and waits for those that were claimed."""
        with self._mutex:
            self._held.clear()
            self._changed.wait_for(lambda: all(callback.done for callback in self._claimed))

    def _claim(self) -> None:
        self._claimed = list(reversed(self._held))
        self._held.clear()
        for callback in self._claimed:
            callback.claimed = True
        if self._claimed:
            threading.Thread(target=self._run_all, name="tether-stop", daemon=True).start()

    def _run_all(self) -> None:
        reserve = min(_REPORT_TIME, (self._membership.deadline - time.monotonic()) / 5)
        for index, callback in enumerate(self._claimed):
            name = f"tether-callback {callback.name}"
            threading.Thread(target=self._run, args=(callback,), name=name, daemon=True).start()
            self._await([callback], len(self._claimed) - index, reserve)
        self._await(self._claimed, 1, reserve)
        for callback in self._claimed:
            if not callback.returned:
                self._report(callback, "its callback was still running when the time was up")

    def _await(self, callbacks: list[Callback], shares: int, reserve: float) -> None:
        """Until they have returned, or one share of the time is over. A later answer may cut it."""
        began = time.monotonic()
        with self._mutex:
            while not all(callback.returned for callback in callbacks):
                share = (self._membership.deadline - reserve - began) / shares
                if (left := began + share - time.monotonic()) <= 0:
                    return
                self._changed.wait(left)

    def _run(self, callback: Callback) -> None:
        running.callback = True
        problem = ""
        try:
            callback.function(self._membership.stopped().cause)
        except BaseException as error:
            if _reports.is_failure(error):
                problem = _reports.describe(error)
                with contextlib.suppress(OSError, ValueError):  # stderr may be closed.
                    traceback.print_exc()
        with self._mutex:
            callback.returned = True
            self._changed.notify_all()
        self._report(callback, problem)
        with self._mutex:
            callback.done = True
            self._changed.notify_all()

    def _report(self, callback: Callback, problem: str) -> None:
        with self._mutex:
            if callback.reported or self._membership.ended:
                return
            callback.reported = True
        message = request("ReleaseResource", id=callback.resource, error=_reports.encode(problem))
        with contextlib.suppress(Error):  # The daemon removes it when the member leaves.
            self._membership.outbox.send(message)
