"""Questions about a batch that has ended, and its removal, by the size of the batch."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from functools import partial

from .batch import write_items
from .harness import Bench, Row, Unit

SIZES = (100_000, 10_000, 10)


@contextlib.contextmanager
def ended_batches(bench: Bench) -> Iterator[None]:
    """A home for each size. Every item prints a line, and the first one fails."""
    for count in SIZES:
        write_items(bench, count)
        bench.run("tether", "run", "--name", "batch", "--each", "items", "-k", "expr", code=1)
        bench.run("tether", "daemon", "stop")
        (bench.folder / "home").rename(bench.folder / f"home-{count}")
    yield


def questions(count: int, bench: Bench) -> dict[str, float]:
    """With a new daemon on a copy of that home, so that no answer is in its memory."""
    home = bench.folder / "home"
    shutil.copytree(bench.folder / f"home-{count}", home)
    os.sync()
    bench.run("tether", "status")
    costs = {"why": bench.run("tether", "why", "batch")}
    measured = ["time", "-f", "%M", "-o", "peak"]
    costs["status --json"] = bench.run(*measured, "tether", "status", "batch", "--json")
    costs["its memory"] = int((bench.folder / "peak").read_text()) * 1024
    costs["logs, an item"] = bench.run("tether", "logs", "batch") / count
    if len(bench.output().splitlines()) != count:
        raise RuntimeError(f"the log of {count} items has not that many lines")
    costs["rm"] = bench.run("tether", "rm", "batch")
    costs["status after rm"] = max(bench.run("tether", "status") for _ in range(20))
    bench.run("tether", "daemon", "stop")
    shutil.rmtree(home)
    return costs


ROWS = [
    Row(
        "large",
        "commands on an ended batch of so many items; `status after rm` is the slowest of 20",
        {f"{count:,}": partial(questions, count) for count in SIZES},
        rounds=7,
        warms_up=False,
        units={"its memory": Unit("MB", 1e-6), "logs, an item": Unit("µs", 1e6)},
        scene=ended_batches,
    )
]
