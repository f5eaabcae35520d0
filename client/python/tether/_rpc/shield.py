"""Keeps grpcio's code off the main thread.

A signal's handler may raise between any two instructions there, as Ctrl-C's does, and grpcio is
then left with a mutex held for good. So a proxy thread does the work, and the main thread only
waits, in primitives that are written in C.
"""

import _thread
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Generic, TypeVar, cast

T = TypeVar("T")

_Inbox = queue.SimpleQueue["Job[object]"]
_idle: list[_Inbox] = []
_proxies: set[int] = set()


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def on_proxy() -> bool:
    return threading.get_ident() in _proxies


class Job(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._value: T | None = None
        self._error: BaseException | None = None
        self._done = False
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()

    def start(self, here: bool = False) -> None:
        if here or sys.is_finalizing():  # Other threads run no more by then.
            self.run()
            return self.finish()
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            _thread.start_new_thread(_serve, (inbox,))
        inbox.put(cast("Job[object]", self))

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether it is done. It may be called again after an interruption."""
        try:
            if not self._done:
                self._bell.get(timeout=timeout)
        except queue.Empty:
            return False
        return True

    def result(self) -> T:
        # A signal that another thread takes does not wake this one.
        while not self.wait(0.2):
            pass
        if self._error:
            raise self._error
        return cast(T, self._value)

    def run(self) -> None:
        try:
            self._value = self._work()
        except BaseException as error:
            self._error = error

    def finish(self) -> None:
        self._done = True
        self._bell.put(None)


def shielded(work: Callable[[], T], cancel: Callable[[], None] | None = None) -> T:
    """Returns `work()`. If the wait for it is interrupted, `cancel` has a second to end it."""
    if not on_main_thread():
        return work()
    job = Job(work)
    try:
        job.start()
        return job.result()
    except BaseException:
        if cancel and not job.wait(0):
            Job(cancel).start()
            job.wait(1)
        raise


def _serve(inbox: _Inbox) -> None:
    _proxies.add(threading.get_ident())
    while True:
        job = inbox.get()
        job.run()
        _idle.append(inbox)
        job.finish()
        del job


def _forget_proxies() -> None:
    _idle.clear()
    _proxies.clear()


os.register_at_fork(after_in_child=_forget_proxies)
