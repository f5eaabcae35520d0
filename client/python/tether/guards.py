"""Stall guards: named scopes with a deadline, kept in memory that the daemon reads."""

import ctypes
import fcntl
import itertools
import mmap
import os
import struct
import threading
import time
import weakref
from collections.abc import Callable
from typing import Protocol, Self

from ._callbacks import running
from ._membership import Membership
from ._rpc.wire import fill, invalid, request, seconds
from .errors import Error, ErrorCode
from .spec import Duration

# The layout is that of WatchGuardsRequest in members.proto.
_SLOTS = 1024
_SLOT_SIZE = 128
_NAME_SIZE = 96
_AFTER_DEADLINE = struct.Struct(f"=qQII{_NAME_SIZE}s")
_ONLY_WARN = 1
# Builds of Python for old C libraries, such as conda-forge's, lack these and os.memfd_create.
_CLOEXEC_AND_SEALING = 1 | 2
_F_ADD_SEALS = 1033
_SEAL_SHRINK_AND_GROW = 2 | 4


class _Member(Protocol):
    """What a guard needs of a tether.Member, whose module imports this one."""

    _guards: "GuardTable"


class StallGuard:
    """A `with` block that must end within `duration`, or the member has stalled.

    The daemon takes stacks and stops the group; with `warn_only` it only records the stall. It
    sees the deadline pass even if the process is frozen or the GIL is held. `callback` runs once,
    on a thread of its own, if the block is still running when the news arrives.

    Guards nest and work on any thread. One object may be entered again after its block has ended.
    """

    def __init__(
        self,
        member: _Member,
        name: str,
        duration: Duration,
        callback: Callable[[], object] | None = None,
        *,
        warn_only: bool = False,
    ) -> None:
        self._nanoseconds = round(seconds(duration, "duration") * 1e9)
        if self._nanoseconds == 0:
            raise invalid(f"the stall guard {name!r} needs a duration of more than 0")
        self._table = member._guards
        self._name = name.encode(errors="replace")[:_NAME_SIZE].decode(errors="ignore").encode()
        self._flags = _ONLY_WARN if warn_only else 0
        self._callback = callback
        self._place: tuple[int, int] | None = None  # Its slot and serial number, while it is armed.
        self._expired = False
        self._callback_thread: threading.Thread | None = None

    @property
    def expired(self) -> bool:
        """Whether the daemon has said so, since the block was last entered."""
        return self._expired

    def __enter__(self) -> Self:
        if self._place:
            raise Error(
                ErrorCode.FAILED_PRECONDITION,
                f"the stall guard {self._name.decode()!r} is armed already; make another to nest",
            )
        self._expired = False
        self._place = self._table.arm(self._name, self._nanoseconds, self._flags, self._expire)
        return self

    def __exit__(self, *_: object) -> None:
        place, self._place = self._place, None
        if place and self._table.disarm(*place):
            thread, self._callback_thread = self._callback_thread, None
            if thread and not running.callback:
                thread.join()

    def _expire(self) -> None:
        self._expired = True
        if self._callback:
            self._callback_thread = threading.Thread(
                target=_run, args=(self._callback,), name="tether-guard", daemon=True
            )
            self._callback_thread.start()


def _run(callback: Callable[[], object]) -> None:
    running.callback = True
    callback()


class GuardTable:
    """A member's guards. The memory is made when the first one is armed."""

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._mutex = membership.mutex
        self._memory: memoryview | None = None  # Of 64-bit words.
        self._free: list[int] = []
        self._serials = itertools.count(1)
        self._on_expiry: dict[int, Callable[[], None]] = {}
        # One object for all calls, so that one which is delivered late says nothing out of date.
        self._watch = request("WatchGuards", member=membership.id)
        self._shortest = self._announced = 1 << 63
        membership.on_expired_guard = self._expire

    def arm(
        self, name: bytes, nanoseconds: int, flags: int, on_expiry: Callable[[], None]
    ) -> tuple[int, int]:
        self._membership.check_live()
        if nanoseconds < self._announced:
            self._announce(nanoseconds)
        assert self._memory is not None
        with self._mutex:
            if not self._free:
                raise Error(
                    ErrorCode.RESOURCE_EXHAUSTED,
                    f"cannot arm the stall guard {name.decode()!r}: a member has at most "
                    f"{_SLOTS:,} at once",
                )
            slot, serial = self._free.pop(), next(self._serials)
            self._on_expiry[serial] = on_expiry
        offset = slot * _SLOT_SIZE
        thread = threading.current_thread().native_id or 0
        _AFTER_DEADLINE.pack_into(
            self._memory, offset + 8, nanoseconds, serial, flags, thread, name
        )
        self._memory[offset // 8] = time.monotonic_ns() + nanoseconds
        return slot, serial

    def disarm(self, slot: int, serial: int) -> bool:
        """False in a forked child, which shares the memory and must not write to it."""
        if self._membership.inherited or self._memory is None:
            return False
        self._memory[slot * _SLOT_SIZE // 8] = 0
        with self._mutex:
            self._on_expiry.pop(serial, None)
            self._free.append(slot)
        return True

    def _expire(self, serial: int) -> None:
        if on_expiry := self._on_expiry.pop(serial, None):
            on_expiry()

    def _announce(self, nanoseconds: int) -> None:
        # Rounded down to a power of two, so that guards which shrink make few calls.
        shortest = 1 << (nanoseconds.bit_length() - 1)
        with self._mutex:
            if self._memory is None:
                self._memory = self._make_memory()
            self._shortest = min(self._shortest, shortest)
            fill(self._watch, {"shortest": self._shortest / 1e9})
        self._membership.outbox.send(self._watch)
        self._announced = min(self._announced, shortest)

    def _make_memory(self) -> memoryview:
        fd = ctypes.CDLL(None, use_errno=True).memfd_create(b"tether-guards", _CLOEXEC_AND_SEALING)
        if fd < 0:
            problem = f"cannot make the table of stall guards: {os.strerror(ctypes.get_errno())}"
            raise Error(ErrorCode.RESOURCE_EXHAUSTED, problem)
        weakref.finalize(self, os.close, fd).atexit = False
        os.ftruncate(fd, _SLOTS * _SLOT_SIZE)
        fcntl.fcntl(fd, _F_ADD_SEALS, _SEAL_SHRINK_AND_GROW)
        self._watch.fd = fd
        self._free = list(reversed(range(_SLOTS)))
        return memoryview(mmap.mmap(fd, _SLOTS * _SLOT_SIZE)).cast("q")
