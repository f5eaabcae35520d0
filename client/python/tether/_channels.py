"""The process's gRPC channels, and how they get past a fork.

gRPC cannot be forked while it runs: the child lacks its threads and shares its epoll descriptor,
and its own fork handlers give up when a call is in flight, as a member's always is. It does shut
down with its last channel, though, and starts afresh with the next. So before a fork all channels
are closed and gRPC's threads are awaited. The calls that this cuts off are sent again, as after a
restart of the daemon.
"""

import atexit
import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import grpc

from ._wire import CLASSES, Message
from .errors import Error, ErrorCode

_OPTIONS = (
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.use_local_subchannel_pool", 1),
)
# As in /proc/PID/task/TID/comm.
_GRPC_THREADS = (b"grpc_", b"event_engine", b"default-executo", b"resolver-execut", b"lifeguard")
# Forks come in bursts, so other threads hold back for a moment after one, but not for ever.
_BURST_GAP = 0.05
_LONGEST_HOLD = 0.5
# How long a fork waits for gRPC to shut down; and, once that was in vain, how long the next does.
_SHUTDOWN_TIME = 3.0
_SHORT_SHUTDOWN_TIME = 0.1


class Link:
    """One channel to one daemon."""

    def __init__(self, socket_file: int) -> None:
        self.closed = False
        self._close_file = weakref.finalize(self, os.close, socket_file)
        self._close_file.atexit = False
        self._channel = grpc.insecure_channel(f"unix:/proc/self/fd/{socket_file}", _OPTIONS)

    def start(self, method: str, request: Message, timeout: float | None, stream: bool) -> Any:
        """Raises ValueError if the link has been closed."""
        make = self._channel.unary_stream if stream else self._channel.unary_unary
        rpc = make(
            f"/tether.v1.TetherService/{method}",
            request_serializer=type(request).SerializeToString,
            response_deserializer=CLASSES[f"{method}Response"].FromString,
        )
        # With a future the caller waits in Python, where a signal's exception breaks nothing.
        return (rpc if stream else rpc.future)(request, timeout=timeout)

    def close(self) -> None:
        self.closed = True
        self._channel.close()
        self._close_file()


@dataclass(eq=False)
class _Visit:
    thread: int
    until: float  # For one who waits: when it is overdue. For one inside: when it may be cut off.


class Gate:
    """Every use of gRPC passes through here."""

    def __init__(self, usable: bool) -> None:
        self._usable = usable
        self._changed = threading.Condition()
        self._links: dict[Link, weakref.ref[object]] = {}  # With their owners.
        self._waiting: set[_Visit] = set()
        self._inside: set[_Visit] = set()
        self._shut_by: set[int] = set()
        self._last_fork = (0, 0.0)  # By which thread, and when.
        self._shutdown_time = _SHUTDOWN_TIME
        self._has_used_grpc = False
        self._is_clean = False

    @contextlib.contextmanager
    def passage(self, respite: float) -> Iterator[None]:
        """Holds forks off. After `respite` seconds, a fork closes the links to get its turn."""
        if not self._usable:
            raise Error(
                ErrorCode.FAILED_PRECONDITION,
                "gRPC cannot work in this process, which was forked while its parent had a gRPC "
                'channel or server of its own; start it with the "spawn" or "forkserver" method',
            )
        visit = _Visit(threading.get_ident(), time.monotonic() + _LONGEST_HOLD)
        try:
            with self._changed:
                self._waiting.add(visit)
                while (delay := self._delay(visit)) != 0:
                    self._changed.wait(delay)
                visit.until = time.monotonic() + respite
                self._inside.add(visit)
                self._waiting.remove(visit)
            yield
        finally:
            with self._changed:
                self._waiting.discard(visit)
                self._inside.discard(visit)
                self._changed.notify_all()

    def _delay(self, visit: _Visit) -> float | None:
        if self._shut_by:
            return 0 if visit.thread in self._shut_by else None
        forker, forked_at = self._last_fork
        if visit.thread == forker:
            return 0
        return max(0, min(forked_at + _BURST_GAP, visit.until) - time.monotonic())

    # These two are for use inside a passage.

    def link(self, owner: object, dial: Callable[[], int]) -> Link:
        for link in self._owned_by(owner):
            if not link.closed:
                return link
        link = Link(dial())
        with self._changed:
            self._has_used_grpc = True
            self._links[link] = weakref.ref(owner)
        # Not by a finalizer, which might run on the very thread of gRPC's that closing waits for.
        self.close(*self._owned_by(None))
        return link

    def close(self, *links: Link) -> None:
        for link in links:
            link.close()
            with self._changed:
                self._links.pop(link, None)

    def disconnect(self, owner: object) -> None:
        if self._owned_by(owner):
            with self.passage(_SHUTDOWN_TIME):
                self.close(*self._owned_by(owner))

    def _owned_by(self, owner: object) -> list[Link]:
        with self._changed:
            return [link for link, its_owner in self._links.items() if its_owner() is owner]

    def shut(self, gently: bool) -> bool:
        """Keeps other threads out, and closes all links. Returns whether that was possible."""
        me = threading.get_ident()
        with self._changed:
            if any(visit.thread == me for visit in self._inside):
                return False  # A signal's handler has interrupted a call.
            now = time.monotonic()
            overdue = {visit for visit in self._waiting if visit.until < now and visit.thread != me}
            while gently and not self._shut_by and overdue & self._waiting:
                self._changed.wait(0.001)
            self._shut_by.add(me)
            while gently and self._inside:
                if (respite := max(visit.until for visit in self._inside) - time.monotonic()) <= 0:
                    break
                self._changed.wait(respite)
        deadline = time.monotonic() + _SHUTDOWN_TIME
        while time.monotonic() < deadline:
            self.close(*self._links.copy())
            with self._changed:
                if self._changed.wait_for(lambda: not self._inside, 0.01) and not self._links:
                    return True
        return False

    def before_fork(self) -> None:
        self._is_clean = False
        if not self.shut(gently=True):
            return
        deadline = time.monotonic() + (self._shutdown_time if self._has_used_grpc else 0)
        while (running := _grpc_runs()) and time.monotonic() < deadline:
            time.sleep(0.001)
        if self._has_used_grpc:
            self._shutdown_time = _SHORT_SHUTDOWN_TIME if running else _SHUTDOWN_TIME
        self._has_used_grpc = False
        self._is_clean = not running

    def after_fork(self) -> None:
        with self._changed:
            self._shut_by.discard(threading.get_ident())
            self._last_fork = (threading.get_ident(), time.monotonic())
            self._changed.notify_all()

    def for_child(self) -> "Gate":
        return Gate(self._usable and self._is_clean)


def _grpc_runs() -> bool:
    if any(thread.name.endswith("(channel_spin)") for thread in threading.enumerate()):
        return True
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as name:
            if int(thread) != os.getpid() and name.read().startswith(_GRPC_THREADS):
                return True
    return False


# The last is this process's. Those of its ancestors are kept from being finalized.
_gates = [Gate(usable=True)]


def gate() -> Gate:
    return _gates[-1]


os.register_at_fork(
    before=lambda: gate().before_fork(),
    after_in_parent=lambda: gate().after_fork(),
    after_in_child=lambda: _gates.append(gate().for_child()),
)
# No thread may be inside gRPC while the interpreter is taken down.
atexit.register(lambda: gate().shut(gently=False))
