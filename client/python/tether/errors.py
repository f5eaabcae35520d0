"""How the library reports failure."""

import enum
from typing import Any

from .status import Cause


class ErrorCode(enum.StrEnum):
    INVALID_ARGUMENT = enum.auto()  # The request is malformed.
    NOT_FOUND = enum.auto()  # There is no such group or task.
    ALREADY_EXISTS = enum.auto()  # The name is in use.
    FAILED_PRECONDITION = enum.auto()  # The group, the member or the handle is in the wrong state.
    RESOURCE_EXHAUSTED = enum.auto()  # A limit was passed, or the disk is full.
    PERMISSION_DENIED = enum.auto()  # The caller may not use this daemon.
    DATA_LOSS = enum.auto()  # The daemon's store is damaged.
    UNAVAILABLE = enum.auto()  # No daemon could be reached or started.
    DEADLINE_EXCEEDED = enum.auto()  # The time allowed ran out.
    UNIMPLEMENTED = enum.auto()  # The daemon, or this library, is too old for the request.
    INTERNAL = enum.auto()  # Anything else.
    DEADLOCK = enum.auto()  # To wait for the lock would never end.
    STOPPED = enum.auto()  # The member is to stop: see Stopped.


class Error(Exception):
    """Its text is one line for a person. A request that the daemon refused has changed nothing."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, str(self))


class Stopped(Error):
    """The member is to stop. To let this leave its `with` block is no failure."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(ErrorCode.STOPPED, str(cause))
        self.cause = cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause,)
