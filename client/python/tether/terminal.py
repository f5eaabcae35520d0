"""A task's terminal, joined from outside."""

import secrets
import threading
from collections.abc import Callable, Iterator

from ._rpc.connection import Connection, Options, Patience
from ._rpc.wire import Message, request
from .errors import Error, ErrorCode
from .spec import TerminalSize
from .status import LogChunk

_KEYS_IN_ONE_CALL = 1 << 20
_TYPING = Options(patience=Patience.ALWAYS, blocks=True)


class Terminal:
    """Made by `Target.attach`. Any number may be joined to one task, which notices none of them.

    A restart of the daemon loses and repeats no output and no key, and after a restart of the task
    it is joined to the next attempt.
    """

    def __init__(
        self,
        connection: Connection,
        joined: Message,
        size: TerminalSize | None,
        logs: Callable[..., Iterator[LogChunk]],
    ) -> None:
        self._connection = connection
        self._task: str = joined.task
        self._name = f"{joined.id}/{joined.task}"
        self._size = size
        # A task that has written nothing may have yet to start, and so not have got the size.
        self._sized_attempt: int = joined.end.attempt if joined.end.offset else 0
        self._logs = logs
        self._writer = secrets.randbits(64)
        self._keys_sent = 0
        self._typing = threading.Lock()

    def __repr__(self) -> str:
        return f"<tether.Terminal {self._name}>"

    @property
    def task(self) -> str:
        return self._task

    def read(self, *, tail: int = 24) -> Iterator[bytes]:
        """Its last `tail` lines, and then all further output, until the task has ended."""
        for chunk in self._logs(follow=True, tail=tail):
            if chunk.attempt != self._sized_attempt:
                self._sized_attempt = chunk.attempt
                self._resize_again()
            if chunk.data:
                yield chunk.data

    def type(self, keys: bytes | str) -> bool:
        """Blocks until the terminal has taken them.

        Returns False if they went nowhere, because the task has ended or waits to be started.
        """
        data = keys.encode() if isinstance(keys, str) else keys
        with self._typing:
            for at in range(0, len(data), _KEYS_IN_ONE_CALL):
                message = request(
                    "WriteKeys",
                    target=self._name,
                    writer=self._writer,
                    offset=self._keys_sent,
                    data=data[at : at + _KEYS_IN_ONE_CALL],
                )
                # Even if the call fails, some may arrive. Later keys are no repeat of those.
                self._keys_sent += len(message.data)
                if self._connection.call(message, _TYPING).dropped:
                    return False
        return True

    def resize(self, size: TerminalSize) -> None:
        """While `read` goes on, the task's later attempts get this size too."""
        self._size = size
        self._connection.call(request("ResizeTerminal", target=self._name, size=vars(size)))

    def _resize_again(self) -> None:
        try:
            if self._size:
                self.resize(self._size)
        except Error as error:
            if error.code is not ErrorCode.UNAVAILABLE:
                raise
