"""The process's gRPC channels, and how they get past a fork.

gRPC cannot be forked while it runs: the child lacks its threads and shares its epoll descriptor,
and its own fork handlers give up when a call is in flight, as a member's always is. It does shut
down with its last channel, though, and starts afresh with the next. So before a fork all channels
are closed and gRPC's threads are awaited. The calls that this cuts off are sent again, as after a
restart of the daemon.
"""

import _thread
import atexit
import contextlib
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

import grpc

from ..errors import Error, ErrorCode
from .remote import Remote
from .shield import Job, on_main_thread, on_proxy, shielded
from .wire import CLASSES, Message

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", 64 << 20),
    # In fact the time allowed for a handshake, which keeps gRPC running even once it is closed.
    ("grpc.min_reconnect_backoff_ms", 2000),
    ("grpc.use_local_subchannel_pool", 1),
)
_LOCAL_OPTIONS = (*_OPTIONS, ("grpc.default_authority", "localhost"))
# Pings detect a broken network, which closes no connection.
_REMOTE_OPTIONS = (
    *_OPTIONS,
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)
# As in /proc/PID/task/TID/comm.
_GRPC_THREADS = (b"grpc_", b"event_engine", b"default-executo", b"resolver-execut", b"lifeguard")
_MOST_LISTINGS = 100
# Forks come in bursts, so other threads hold back for a moment after one, but not for ever.
_BURST_GAP = 0.05
_LONGEST_HOLD = 0.5
# How long a fork waits for gRPC to shut down; and, once that was in vain, how long the next does.
_SHUTDOWN_TIME = 5.0
_SHORT_SHUTDOWN_TIME = 0.25
# 1.51 does and 1.83 does not: see `_without_epoll`.
_MAY_KEEP_EPOLL = tuple(map(int, grpc.__version__.split(".")[:2])) < (1, 83)
# The fdinfo of gRPC's idle epoll descriptor: one watch, edge-triggered, for input.
_IDLE_EPOLL = re.compile(rb"ino:\s+\d+\ntfd:\s+\d+ events: 80000019 [^\n]*\n$")

_has_started = threading.Event()


@contextlib.contextmanager
def _without_epoll() -> Iterator[None]:
    """Has gRPC choose poll(2), if this is its first start.

    grpcio 1.51 keeps its epoll descriptor when it shuts down. A child would share it, and each
    process would follow the pointers in the other's events.
    """
    if not _MAY_KEEP_EPOLL or "GRPC_POLL_STRATEGY" in os.environ or _has_started.is_set():
        yield
        return
    os.putenv("GRPC_POLL_STRATEGY", "poll")
    try:
        yield
    finally:
        os.unsetenv("GRPC_POLL_STRATEGY")


class Link:
    """One channel to one daemon."""

    def __init__(self, way: int | Remote) -> None:
        self.closed = False
        self._close_file: Callable[[], object] = lambda: None
        with _without_epoll():
            if isinstance(way, Remote):
                tls = grpc.ssl_channel_credentials(way.authority, way.key, way.certificate)
                self._channel = grpc.secure_channel(f"dns:///{way.address}", tls, _REMOTE_OPTIONS)
            else:
                self._close_file = finalizer = weakref.finalize(self, os.close, way)
                finalizer.atexit = False
                # The pid is for a daemon whose kernel does not tell it.
                agent = ("grpc.primary_user_agent", f"tether-pid/{os.getpid()}")
                self._channel = grpc.insecure_channel(
                    f"unix:/proc/self/fd/{way}", (*_LOCAL_OPTIONS, agent)
                )
        if not _has_started.is_set():
            _has_started.set()
            # With GRPC_ENABLE_FORK_SUPPORT, grpcio has just added a hook that halts its threads,
            # and with them any closing. The newest hook runs first.
            os.register_at_fork(before=lambda: gate().before_fork())

    def start(self, method: str, request: Message, timeout: float | None, stream: bool) -> Any:
        """Raises ValueError if the link has been closed."""
        make = self._channel.unary_stream if stream else self._channel.unary_unary
        rpc = make(
            f"/tether.v1.TetherService/{method}",
            request_serializer=type(request).SerializeToString,
            response_deserializer=CLASSES[f"{method}Response"].FromString,
        )
        # A future, because it can be cancelled.
        return (rpc if stream else rpc.future)(request, timeout=timeout)

    def close(self) -> None:
        self.closed = True
        self._channel.close()
        self._close_file()


@dataclass(eq=False)
class _Use:
    """One thread's use of gRPC."""

    # While it waits to enter: when it has waited too long. Afterwards: when a fork may cut it off.
    until: float


class Gate:
    """Every use of gRPC goes through here, so that a fork can wait until there is none."""

    def __init__(self, usable: bool) -> None:
        self._usable = usable
        self._changed = threading.Condition()
        self._links: dict[Link, weakref.ref[object]] = {}  # With their owners.
        self._waiting: set[_Use] = set()
        self._inside: set[_Use] = set()
        self._forking = threading.Lock()  # Held from before a fork until after it.
        self._forkers: set[int] = set()
        self._is_untouched = True
        self._is_shut = False
        self._is_exiting = False
        self._forked_at = 0.0
        self._interrupted = False
        self._shutdown_time = _SHUTDOWN_TIME
        self._has_used_grpc = False
        self._is_clean = False

    @contextlib.contextmanager
    def passage(self, respite: float) -> Iterator[None]:
        """Holds forks off. After `respite` seconds, a fork closes the links to get its turn."""
        if not self._usable:
            raise Error(
                ErrorCode.FAILED_PRECONDITION,
                "gRPC cannot work in this process, which was forked from one that uses gRPC "
                'for itself; start it with the "spawn" or "forkserver" method',
            )
        self._is_untouched = False
        use = _Use(time.monotonic() + _LONGEST_HOLD)
        try:
            with self._changed:
                self._waiting.add(use)
                while (delay := self._delay(use)) != 0:
                    self._changed.wait(delay)
                use.until = time.monotonic() + respite
                self._inside.add(use)
                self._waiting.remove(use)
            yield
        finally:
            with self._changed:
                self._waiting.discard(use)
                self._inside.discard(use)
                self._changed.notify_all()

    def _delay(self, use: _Use) -> float | None:
        if self._is_shut:
            # The main thread may still have exit handlers to run.
            return 0 if self._is_exiting and (on_proxy() or on_main_thread()) else None
        if on_proxy():
            return 0
        return max(0, min(self._forked_at + _BURST_GAP, use.until) - time.monotonic())

    # These two are for use inside a passage.

    def link(self, owner: object, dial: Callable[[], int | Remote]) -> Link:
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

    def before_fork(self) -> None:
        if threading.get_ident() in self._forkers:  # The hook may be there twice.
            return
        self._forkers.add(threading.get_ident())
        job = self._launch(self._stop_grpc)
        # Python ignores an exception from a fork's hook, and forks. So Ctrl-C is put off.
        ignored = None
        while True:
            try:
                job.wait()
                break
            except KeyboardInterrupt:
                self._interrupted = True
            except BaseException as error:
                ignored = error
        if ignored:
            raise ignored

    def after_fork(self) -> None:
        self._forkers.discard(threading.get_ident())
        interrupted, self._interrupted = self._interrupted, False
        self._launch(lambda: self._reopen(interrupted))

    def before_exit(self) -> None:
        self._is_exiting = self._is_shut = True
        if self._links:
            shielded(self._shut)

    def _launch(self, work: Callable[[], None]) -> Job[None]:
        job = Job(work)
        job.start(here=self._is_untouched)  # To import the package gives a program no thread.
        return job

    def _stop_grpc(self) -> None:
        self._forking.acquire()
        self._is_clean = False
        with self._changed:
            now = time.monotonic()
            overdue = {use for use in self._waiting if use.until < now}
            while overdue & self._waiting and not self._is_shut:
                self._changed.wait(0.001)
            self._is_shut = True
            while self._inside:
                if (respite := max(use.until for use in self._inside) - time.monotonic()) <= 0:
                    break
                self._changed.wait(respite)
        if not self._shut():
            return
        deadline = time.monotonic() + (self._shutdown_time if self._has_used_grpc else 0)
        while (running := _grpc_runs()) and time.monotonic() < deadline:
            time.sleep(0.001)
        if self._has_used_grpc:
            self._shutdown_time = _SHORT_SHUTDOWN_TIME if running else _SHUTDOWN_TIME
        self._has_used_grpc = False
        self._is_clean = not (running or (_MAY_KEEP_EPOLL and _has_left_epoll()))

    def _shut(self) -> bool:
        """Keeps all threads out, and closes all links. Returns whether that was done in time."""
        self._is_shut = True
        deadline = time.monotonic() + _SHUTDOWN_TIME
        while time.monotonic() < deadline:
            self.close(*self._links.copy())
            with self._changed:
                if self._changed.wait_for(lambda: not self._inside, 0.01) and not self._links:
                    return True
        return False

    def _reopen(self, interrupted: bool) -> None:
        with self._changed:
            self._is_shut = self._is_exiting
            self._forked_at = time.monotonic()
            self._changed.notify_all()
        self._forking.release()
        if interrupted:
            time.sleep(_BURST_GAP)  # The main thread must first be out of the hooks.
            _thread.interrupt_main()

    def for_child(self) -> "Gate":
        return Gate(self._usable and self._is_clean)


def _grpc_runs() -> bool:
    # grpcio's own Python thread, which holds a call's mutex while it hands over the last event.
    for innermost in sys._current_frames().values():
        frame: FrameType | None = innermost
        while frame:
            if frame.f_code.co_name == "channel_spin":
                return True
            frame = frame.f_back
    threads = os.listdir("/proc/self/task")
    for _ in range(_MOST_LISTINGS):
        if any(map(_is_grpc_thread, threads)):
            return True
        # gRPC ends its threads from a new one, which an older listing lacks. So a listing counts
        # only if it is still true afterwards.
        listed, threads = threads, os.listdir("/proc/self/task")
        if threads == listed:
            break
    return False


def _has_left_epoll() -> bool:
    """It has, if an old gRPC was first started by the program itself: see `_without_epoll`."""
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{fd}") == "anon_inode:[eventpoll]":
                with open(f"/proc/self/fdinfo/{fd}", "rb") as info:
                    if _IDLE_EPOLL.search(info.read()):
                        return True
    return False


def _is_grpc_thread(thread: str) -> bool:
    try:
        with open(f"/proc/self/task/{thread}/comm", "rb") as name:
            return int(thread) != os.getpid() and name.read().startswith(_GRPC_THREADS)
    except OSError:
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
atexit.register(lambda: gate().before_exit())
