"""Puts exceptions and places into words, and talks to the task's keeper."""

import inspect
import os
import socket
import traceback
from types import FrameType

from .errors import Error, ErrorCode, Stopped

_LONGEST_MESSAGE = 4096
_KEEPER_TIME = 5.0


def encode(text: str) -> bytes:
    """Cut to what the daemon keeps, between two characters."""
    return text.encode(errors="replace")[:_LONGEST_MESSAGE].decode(errors="ignore").encode()


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__package__") in (__package__, f"{__package__}._rpc")


def describe(error: BaseException) -> str:
    """Such as "ValueError: loss is NaN (train.py:31)"."""
    text = " ".join("".join(traceback.format_exception_only(type(error), error)).split())
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not _is_ours(frame)
    ]
    return f"{text} ({os.path.basename(places[-1][0])}:{places[-1][1]})" if places else text


def is_failure(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_failure, error.exceptions))
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return isinstance(error, Exception) and not isinstance(error, Stopped)


def is_out_of_memory(error: BaseException) -> bool:
    # PyTorch's is a RuntimeError.
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def caller() -> str:
    """FILE:LINE of the code that has called into this package."""
    frame = inspect.currentframe()
    while frame and (_is_ours(frame) or frame.f_globals.get("__name__") == "contextlib"):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "the program's exit"


def notify(keeper: str, datagram: bytes, *, wait: bool = True) -> None:
    """Sends lines as sd_notify(3) does. This works while no daemon runs."""
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(_KEEPER_TIME if wait else 0)
            # Only a connected socket can wait for room in the keeper's queue.
            sender.connect("\0" + keeper[1:] if keeper.startswith("@") else keeper)
            sender.send(datagram)
    except OSError as error:
        problem = f"cannot reach the task's keeper at {keeper}: {error.strerror or error}"
        raise Error(ErrorCode.UNAVAILABLE, problem) from None
