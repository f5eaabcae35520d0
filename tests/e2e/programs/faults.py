"""Gives one process of a job a fault: PROGRAM FAULT RANK."""

import atexit
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

FAULT = sys.argv[1]
RANK = int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)
IS_CULPRIT = int(sys.argv[2]) == RANK


def load_batch(step: int) -> bool:
    """False when there is no more data."""
    if step < 3 or not IS_CULPRIT:
        return True
    Path("culprit").write_text(f"{os.getpid()}\n")
    if FAULT in ("hang", "peers-time-out"):
        time.sleep(3600)
    elif FAULT == "segfault":
        ctypes.string_at(0)
    elif FAULT == "sigkill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif FAULT == "oom":
        bytearray(2**60)
    elif FAULT in ("exit-0", "late-exit-0"):
        return False
    elif FAULT == "reported":
        close_sockets()
        subprocess.run(["tether", "fail", "shard 7 is corrupt"], check=False)
        time.sleep(3600)
    elif FAULT == "setsid":
        subprocess.Popen(["sleep", "3600"], start_new_session=True)
    elif FAULT == "still-exiting":
        atexit.register(time.sleep, 3600)
        atexit.register(close_sockets)
    raise ValueError("loss is NaN")


def close_sockets() -> None:
    for fd in filter(Path.is_socket, Path("/proc/self/fd").iterdir()):
        with contextlib.suppress(OSError), socket.fromfd(int(fd.name), socket.AF_INET, 0) as copy:
            if not copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                copy.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def clean_up() -> Iterator[None]:
    try:
        yield
    finally:
        if IS_CULPRIT and FAULT.startswith("late"):
            close_sockets()
            time.sleep(2)
