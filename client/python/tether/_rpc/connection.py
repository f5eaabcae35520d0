"""Makes calls to the daemon, and repeats them when the daemon goes away and comes back."""

import enum
import os
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import grpc

from ..errors import Error, ErrorCode
from .channels import Link, gate
from .endpoint import Absent, Endpoint
from .shield import Job, shielded
from .wire import CLASSES, Message

# How long a call without patience waits for a killed daemon to come back, and for one that is
# starting or exiting to get done.
_REVIVAL_TIME = 5.0
_START_TIME = 15.0
_QUIET_TIME = 1.0
_LONGEST_PAUSE = 0.25
# How long a fork lets a call go on: one that is answered promptly, and one that may block.
_RESPITE = 2.0
_SHORT_RESPITE = 0.1


class Patience(enum.Enum):
    """Whether a call waits, for as long as it takes, for a daemon that has gone away.

    One that does replaces a daemon that was killed, but not one that was stopped on purpose.
    """

    NEVER = enum.auto()
    ONCE_SENT = enum.auto()
    ALWAYS = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Options:
    patience: Patience = Patience.NEVER
    blocks: bool = False  # The answer may take long.
    repeatable: bool = True  # It may be sent again when its answer is lost.
    deadline: float | None = None  # By time.monotonic.
    # These two may end the call by raising. The first runs before each try, and may change the
    # request; the second, again and again while no daemon is there.
    prepare: Callable[[], None] = lambda: None
    on_absence: Callable[[], None] = lambda: None


PLAIN = Options()


def request_id() -> str:
    return os.urandom(16).hex()


class Connection:
    """Connects at its first call, and again whenever it must, in a forked child too."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.has_answered = False

    def call(self, request: Message, options: Options = PLAIN) -> Message:
        call = _Call(self, request, options)
        return shielded(call.result, call.abandon)

    def stream(self, request: Message, options: Options) -> Generator[Message, None, None]:
        """The caller keeps the request up to date, since it is sent again after a break."""
        call = _Call(self, request, options)
        try:
            while (answer := shielded(call.next_answer, call.abandon)) is not None:
                yield answer
        finally:
            Job(call.abandon).start()

    def require_scheduling(self) -> None:
        """Raises if the daemon would ignore a start time, or the options of a restart."""
        if not self.call(CLASSES["GetDaemonRequest"]()).can_schedule:
            raise Error(
                ErrorCode.UNIMPLEMENTED,
                "the daemon is too old for this request; `tether daemon stop --keep-tasks` makes "
                "way for a newer one",
            )

    def disconnect(self) -> None:
        """Closes the channel. The calls in flight try again."""
        shielded(lambda: gate().disconnect(self))


class _Closed(Exception):
    """Another thread closed the link before the call had started."""


_FAILURES = (Absent, _Closed, grpc.RpcError, grpc.FutureCancelledError)


class _Call:
    """One call, through all its tries."""

    def __init__(self, connection: Connection, request: Message, options: Options) -> None:
        self._connection = connection
        self._endpoint = connection.endpoint
        self._request = request
        self._options = options
        self._patient = options.patience is Patience.ALWAYS
        self._link: Link | None = None
        self._rpc: Any = None
        self._abandoned = False
        self._tried_at = 0.0
        self._outage_began: float | None = None

    def result(self) -> Message:
        while True:
            try:
                with gate().passage(_SHORT_RESPITE if self._options.blocks else _RESPITE):
                    answer = self._start(stream=False).result()
                self._connection.has_answered = True
                return answer
            except _FAILURES as error:
                failure = error.with_traceback(None)
            self._recover(failure)

    def next_answer(self) -> Message:
        """None at the stream's end."""
        while True:
            try:
                with gate().passage(_RESPITE if self._rpc is None else 0):
                    answer = next(
                        self._start(stream=True) if self._rpc is None else self._rpc, None
                    )
                self._outage_began = None
                self._connection.has_answered = True
                return answer
            except _FAILURES as error:
                failure = error.with_traceback(None)
            self._recover(failure)

    def abandon(self) -> None:
        """Any thread may call it."""
        self._abandoned = True
        if (rpc := self._rpc) is not None:
            rpc.cancel()

    def _check_wanted(self) -> None:
        if self._abandoned:
            self.abandon()
            raise Error(ErrorCode.INTERNAL, "the call was abandoned")

    def _start(self, stream: bool) -> Any:
        self._tried_at = time.monotonic()
        self._link = gate().link(self._connection, self._endpoint.dial)
        # After the link is chosen, so that to set a flag and then disconnect always ends the call.
        self._options.prepare()
        self._check_wanted()
        method = self._request.DESCRIPTOR.name.removesuffix("Request")
        deadline = self._options.deadline
        timeout = None if deadline is None else max(0, deadline - time.monotonic())
        try:
            self._rpc = self._link.start(method, self._request, timeout, stream)
        except ValueError:
            if self._link.closed:
                raise _Closed from None
            raise
        self._check_wanted()
        return self._rpc

    def _recover(self, failure: Exception) -> None:
        """Returns when it is time for the next try. Raises if there is to be none."""
        self._rpc = None
        self._check_wanted()
        if isinstance(failure, _Closed):
            return
        if isinstance(failure, Absent):
            self._summon(failure)
        else:
            self._judge(failure)

    def _judge(self, failure: Any) -> None:
        is_status = isinstance(failure, grpc.RpcError)
        code = failure.code().name if is_status else "CANCELLED"
        details = (is_status and failure.details()) or ""
        # A server that shuts down cancels the calls that it still has.
        if code not in ("UNAVAILABLE", "CANCELLED"):
            raise _refusal(code, details)
        assert self._link is not None
        was_cut_off = self._link.closed
        with gate().passage(_RESPITE):
            if not was_cut_off:
                gate().close(self._link)
        # No patience would mend a wrong address or certificate.
        if self._endpoint.remote and not (self._connection.has_answered or was_cut_off):
            raise self._endpoint.remote.unreachable(details)
        if not self._options.repeatable:
            raise Error(
                ErrorCode.UNAVAILABLE,
                "the daemon went away before it answered, so the request may or may not have been "
                "carried out",
            )
        self._patient = self._options.patience is not Patience.NEVER
        if was_cut_off or time.monotonic() - self._tried_at > _QUIET_TIME:
            self._outage_began = None
        elif not self._patient and self._outage() > _START_TIME:
            problem = f"the daemon at {self._endpoint.address} does not answer: {details}"
            raise Error(ErrorCode.UNAVAILABLE, problem)
        else:
            if self._endpoint.remote:
                self._options.on_absence()
            self._pause()

    def _summon(self, absent: Absent) -> None:
        stays_down = absent.stopped and self._patient
        starts = self._endpoint.can_start and not absent.busy and not stays_down
        if not self._patient and (
            (absent.stopped and not starts)
            or self._outage() > (_START_TIME if starts else _REVIVAL_TIME)
        ):
            problem = "too many clients wait for the daemon" if absent.busy else "no daemon runs"
            raise Error(ErrorCode.UNAVAILABLE, f"{problem} at {self._endpoint.address}")
        if starts:
            try:
                return self._endpoint.start()
            except Error:
                if not self._patient:
                    raise
        self._options.on_absence()
        self._pause()

    def _outage(self) -> float:
        if self._outage_began is None:
            self._outage_began = time.monotonic()
        return time.monotonic() - self._outage_began

    def _pause(self) -> None:
        pause = min(max(self._outage() / 4, 0.001), _LONGEST_PAUSE)
        if self._options.deadline is not None:
            pause = min(pause, self._options.deadline - time.monotonic())
        if pause <= 0:
            raise Error(ErrorCode.DEADLINE_EXCEEDED, "the time ran out while no daemon answered")
        time.sleep(pause)


def _refusal(code: str, details: str) -> Error:
    if code == "UNIMPLEMENTED" and not details:
        details = (
            "the daemon is too old for this request; `tether daemon stop --keep-tasks` makes way "
            "for a newer one"
        )
    name = "DEADLOCK" if code == "ABORTED" else code
    return Error(ErrorCode.__members__.get(name, ErrorCode.INTERNAL), details)
