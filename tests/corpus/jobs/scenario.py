"""What a job does at its tenth step, on which rank and for how long, as the environment says."""

import contextlib
import logging
import os
import sys
import threading
import time
from pathlib import Path

RANK = int(os.environ.get("RANK", 0))
SIZE = int(os.environ.get("WORLD_SIZE", 1))
ACTION = os.environ["CORPUS_ACTION"]
PHASE = float(os.environ["CORPUS_PHASE"])
SERVER = os.environ["CORPUS_SERVER"]
IS_ACTOR = os.environ["CORPUS_RANK"] in (str(RANK), "all")
STEPS = 10  # Ordinary steps before the action, and again after the phase.


def note(name, value):
    """Writes a number for the runner. Of several ranks, the first to write it counts."""
    with contextlib.suppress(FileExistsError), open(name, "x") as file:
        print(value, file=file)


def begin():
    """Notes that the hang or the long phase begins now, and returns when the phase ends."""
    note("began", time.time())
    return time.monotonic() + PHASE


def start_monitor():
    """Starts the thread that keeps logging, whatever the main thread does."""
    kind = os.environ["CORPUS_MONITOR"]
    if kind == "none":
        return
    handlers = [logging.StreamHandler(sys.stdout)]
    if kind == "file":
        handlers.append(logging.FileHandler(f"monitor.{RANK}.log"))
    log = logging.Logger("monitor")
    for handler in handlers:
        log.addHandler(handler)

    def monitor():
        while True:
            pages = Path("/proc/self/statm").read_text().split()[1]
            log.info("%s rank %d uses %s pages", time.strftime("%X"), RANK, pages)
            time.sleep(1)

    threading.Thread(target=monitor, name="monitor", daemon=True).start()


class Schedule:
    """Calls the action at its step, and says when the job has done enough."""

    def __init__(self, *namespaces):
        self.action = next((each[ACTION] for each in namespaces if ACTION in each), None)
        self.step = 0
        self.end = None
        self.steps_after = 0
        start_monitor()

    def advance(self):
        self.step += 1
        if self.step == STEPS and IS_ACTOR:
            self.end = begin()
            if ACTION != "steady":
                self.action(self.end)
        if self.end and time.monotonic() > self.end:
            self.steps_after += 1
            if self.steps_after == 1:
                seconds = time.monotonic() - self.end + PHASE
                note("seconds_per_step", seconds / max(self.step - STEPS, 1))

    @property
    def is_done(self):
        return self.steps_after > STEPS
