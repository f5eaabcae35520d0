"""The state that a Member and its handles share: its stream, its lease and its stop."""

import contextlib
import ctypes
import os
import threading
import time
from collections.abc import Callable

from ._outbox import Outbox
from ._rpc.connection import Connection, Options, Patience
from ._rpc.wire import Message, read, read_seconds, request
from .errors import Error, ErrorCode, Stopped
from .status import Cause, CauseKind

_PR_SET_PTRACER = 0x59616D61
# What callbacks get when no daemon says how long they have: half the default grace.
_DEFAULT_TIME_LEFT = 5.0
# How long a refused call waits for the stream to bring the reason.
_STREAM_LAG = 2.0


class Membership:
    def __init__(self, connection: Connection, join: Message, patience: Patience) -> None:
        self.connection = connection
        self.outbox = Outbox(connection)
        self.pid = os.getpid()
        # Guards what follows, and the state of the member's resources and guards.
        self.mutex = threading.RLock()
        # Never in a `with`: Ctrl-C could land in a Condition's __exit__, which is Python code.
        self.changed = threading.Condition(self.mutex)
        self.stop_event = threading.Event()
        self.cause: Cause | None = None  # Set once the daemon has told the member to stop.
        self.deadline = 0.0  # With `cause`: when its time is over, by time.monotonic.
        self.leaving = False  # It has begun to leave, and still holds its locks.
        self.leave_sent = False  # The daemon may free its locks at any moment.
        self.ended = False  # It has left, or the daemon counts it as gone.
        # They run on the stream's thread with `mutex` held, and must not block.
        self.on_stop: Callable[[], None] = lambda: None
        self.on_expired_guard: Callable[[int], None] = lambda serial: None

        check = self._check_following
        options = Options(patience=patience, prepare=check, on_absence=check)
        self._answers = connection.stream(join, options)
        self._first = next(self._answers, None)
        if self._first is None:
            raise Error(ErrorCode.FAILED_PRECONDITION, "the group ended while it was being joined")
        self.id: int = self._first.member
        self.group: int = self._first.group
        self.task: str = self._first.task
        join.member = self.id  # This replaces the place, for when the stream is taken up again.
        self._tracer = 0

    def follow(self) -> None:
        """Called once, when the two handlers are set."""
        first: Message = self._first
        self._take(first)
        threading.Thread(target=self._follow, name="tether-member", daemon=True).start()
        if lease := read_seconds(first.lease):
            threading.Thread(
                target=self._renew, args=(lease,), name="tether-lease", daemon=True
            ).start()

    @property
    def inherited(self) -> bool:
        """This is a forked child. It must touch nothing here, not even a lock."""
        return os.getpid() != self.pid

    @property
    def is_over(self) -> bool:
        """Whether this process must no longer count on what the member held."""
        return self.inherited or self.leave_sent or self.ended

    def check_process(self) -> None:
        if self.inherited:
            raise Error(
                ErrorCode.FAILED_PRECONDITION,
                f"this member is process {self.pid}, and a fork does not inherit it; "
                "call Member.join() in the child",
            )

    def check_live(self) -> None:
        self.check_process()
        with self.mutex:
            if self.ended and self.cause:
                raise Stopped(self.cause)
            if self.ended:
                raise Error(ErrorCode.FAILED_PRECONDITION, "this member has left")

    def stopped(self) -> Stopped:
        """For use once `stop_event` is set."""
        return Stopped(self.cause or Cause(kind=CauseKind.INTERRUPT, message="the member has left"))

    def explain(self, error: Error) -> Error:
        """The stop, if that is why the daemon refused a call."""
        suspect = error.code in (ErrorCode.FAILED_PRECONDITION, ErrorCode.NOT_FOUND)
        if suspect and self.group and self.stop_event.wait(_STREAM_LAG):
            return self.stopped()
        return error

    def end(self) -> None:
        """Ends the stream, the lease, and the calls that check `ended`."""
        with self.mutex:
            self.ended = True
            self.changed.notify_all()
        self.connection.disconnect()

    def _check_following(self) -> None:
        if self.ended:
            raise Error(ErrorCode.STOPPED, "the member has ended")

    def _follow(self) -> None:
        reason = "the daemon no longer counts this process as a member"
        try:
            for answer in self._answers:
                self._take(answer)
        except Error as error:
            reason += f": {error}"
        self._lose(reason)

    def _take(self, answer: Message) -> None:
        if answer.tracer_pid not in (0, self._tracer):
            self._tracer = answer.tracer_pid
            # It fails where there is no Yama, and is not needed there.
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (self._tracer, 0, 0, 0)))
        with self.mutex:
            for serial in answer.expired_guards:
                self.on_expired_guard(serial)
            if answer.HasField("stop"):
                self._stop(read(Cause, answer.stop), read_seconds(answer.time_left))

    def _stop(self, cause: Cause, time_left: float) -> None:
        is_first = self.cause is None
        self.cause = cause
        self.deadline = time.monotonic() + time_left
        # Whoever wakes up needs `mutex` to release anything, and so finds the callbacks claimed.
        self.stop_event.set()
        if is_first:
            self.on_stop()
        self.changed.notify_all()

    def _lose(self, reason: str) -> None:
        with self.mutex:
            if self.ended:
                return
            # This comes first, so that a thread which the stop wakes sees its locks as released.
            self.ended = True
            if self.cause is None and not self.leaving:
                self._stop(Cause(kind=CauseKind.LOST, message=reason), _DEFAULT_TIME_LEFT)
        self.end()

    def _renew(self, lease: float) -> None:
        renewed_at = tried_at = time.monotonic()
        while time.monotonic() < (lapses_at := renewed_at + lease):
            with self.mutex:
                pause = min(tried_at + lease / 3, lapses_at) - time.monotonic()
                if self.changed.wait_for(lambda: self.ended, pause):
                    return
            # The daemon's lease starts later than this, so ours never outlasts it.
            tried_at = time.monotonic()
            options = Options(patience=Patience.ALWAYS, deadline=lapses_at)
            with contextlib.suppress(Error):
                self.connection.call(request("Renew", member=self.id), options)
                renewed_at = tried_at
        self._lose(f"the member's lease could not be renewed for {lease:g} s")
