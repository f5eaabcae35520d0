"""Reads from a DataLoader with workers, and saves for a while when it gets SIGTERM.

It has a plain child too, and its save lasts until that child has had the signal, and then until the
file `go` exists. The argument is how the workers are started.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch

RANK = os.environ.get("RANK", "0")


def train(start_method):
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    child = subprocess.Popen(["sleep", "600"])
    loader = torch.utils.data.DataLoader(
        range(10**9), num_workers=1, multiprocessing_context=start_method
    )
    batches = iter(loader)
    next(batches)
    Path(f"started.{RANK}").write_text(f"{os.getpid()}\n")
    while not stopping:
        time.sleep(0.01)
    assert child.wait() == -signal.SIGTERM
    Path(f"saving.{RANK}").write_text(f"{os.getpid()}\n")
    while not Path("go").exists():
        time.sleep(0.01)
    for _ in range(10):  # More than were fetched ahead, so the worker must still be there.
        next(batches)
    Path(f"saved.{RANK}").touch()


if __name__ == "__main__":
    train(sys.argv[1])
