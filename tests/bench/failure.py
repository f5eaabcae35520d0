"""The time from one task's failure until its siblings are gone and the runner has returned."""

import os
import select
import signal
import time
from collections.abc import Callable
from pathlib import Path

from .harness import Bench, Row

SIBLINGS = 8
RANKS = [str(rank) for rank in range(SIBLINGS + 1)]
# Task 0 fails when it reads a line from the pipe. The others sleep.
TASK = """\
echo $$ > "pid.${1:-$RANK}"
if [ "${1:-$RANK}" = 0 ]; then read -r _ < trigger; exit 1; fi
exec sleep 60
"""


def await_task(file: Path) -> int:
    """A pidfd for the task that writes the file."""
    deadline = time.monotonic() + 30
    while not (file.exists() and (pid := file.read_text()).endswith("\n")):
        if time.monotonic() > deadline:
            raise RuntimeError(f"no task wrote {file}")
        time.sleep(0.005)
    file.unlink()
    return os.pidfd_open(int(pid))


def time_failure(bench: Bench, start_tasks: Callable[[], Callable[[], None]]) -> float:
    """`start_tasks` returns a function that waits for the runner."""
    (bench.folder / "task.sh").write_text(TASK)
    trigger = bench.folder / "trigger"
    if not trigger.exists():
        os.mkfifo(trigger)
    await_runner = start_tasks()
    tasks = [await_task(bench.folder / f"pid.{rank}") for rank in RANKS]
    with trigger.open("wb", buffering=0) as pipe:
        time.sleep(0.05)  # Lets the work of starting die down.
        start = time.perf_counter()
        pipe.write(b"\n")
        await_runner()
        for task in tasks:
            select.select([task], [], [])
        seconds = time.perf_counter() - start
    for task in tasks:
        os.close(task)
    return seconds


def runner(*argv: str) -> Callable[[Bench], float]:
    def contender(bench: Bench) -> float:
        def start_tasks() -> Callable[[], None]:
            process = bench.start(*argv)
            return lambda: bench.finish(process, code=1)

        return time_failure(bench, start_tasks)

    return contender


def floor(bench: Bench) -> float:
    """The least that any runner must do: wait for one child, signal the others, wait for them."""

    def start_tasks() -> Callable[[], None]:
        culprit, *siblings = (bench.start("sh", "task.sh", rank) for rank in RANKS)

        def stop() -> None:
            bench.finish(culprit, code=1)
            for sibling in siblings:
                sibling.terminate()
            for sibling in siblings:
                bench.finish(sibling, code=-signal.SIGTERM)

        return stop

    return time_failure(bench, start_tasks)


COUNT = str(len(RANKS))
PARALLEL = ["parallel", "--will-cite", "-j", COUNT, "--halt", "now,fail=1"]
TORCHRUN = [
    "torchrun",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--no-python",
    "--nproc-per-node",
    COUNT,
]
ROWS = [
    Row(
        "failure",
        f"one task fails, until {SIBLINGS} siblings are gone and the runner has returned",
        {
            "tether": runner("tether", "run", "-n", COUNT, "--", "sh", "task.sh"),
            "parallel": runner(*PARALLEL, "exec sh task.sh", ":::", *RANKS),
            "floor": floor,
            "torchrun": runner(*TORCHRUN, "sh", "task.sh"),
        },
        slow=["torchrun"],
    )
]
