"""What a member must tell the daemon, but need not wait for while there is none."""

import collections
import contextlib
import threading
import time

from ._rpc.connection import Connection, Options, Patience
from ._rpc.wire import Message
from .errors import Error, ErrorCode

_ANSWER_TIME = 10.0


def give_up() -> None:
    raise Error(ErrorCode.UNAVAILABLE, "no daemon runs")


def one_try() -> Options:
    """For a call that ends as soon as it finds no daemon. See `was_undelivered`."""
    deadline = time.monotonic() + _ANSWER_TIME
    return Options(patience=Patience.ALWAYS, deadline=deadline, on_absence=give_up)


def was_undelivered(error: Error) -> bool:
    return error.code in (ErrorCode.UNAVAILABLE, ErrorCode.DEADLINE_EXCEEDED)


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._mutex = threading.RLock()
        self._changed = threading.Condition(self._mutex)
        self._pending: collections.deque[Message] = collections.deque()

    def send(self, request: Message) -> None:
        """Delivers it now if that can be done, and else later, in order. It must be repeatable.

        Raises if the daemon refuses it, unless that is because its subject has gone.
        """
        if self._pending:
            return self.send_later(request)
        try:
            self._connection.call(request, one_try())
        except Error as error:
            if was_undelivered(error):
                self.send_later(request)
            elif error.code is not ErrorCode.NOT_FOUND:
                raise
        except BaseException:
            self.send_later(request)
            raise

    def send_later(self, request: Message) -> None:
        with self._mutex:
            self._pending.append(request)
            if len(self._pending) == 1:
                threading.Thread(target=self._deliver, name="tether-outbox", daemon=True).start()

    def wait(self, timeout: float) -> bool:
        """Returns whether all has been delivered."""
        with self._mutex:
            return self._changed.wait_for(lambda: not self._pending, timeout)

    def _deliver(self) -> None:
        while True:
            with contextlib.suppress(Error):  # Nobody is left to hear of a refusal.
                self._connection.call(self._pending[0], Options(patience=Patience.ALWAYS))
            with self._mutex:
                self._pending.popleft()
                if not self._pending:
                    return self._changed.notify_all()
