"""Whether a batch's cost grows faster than its count. If it does not, the ratios are 1."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .harness import Bench, Row, Unit

COUNTS = (100_000, 10_000)


def run_batch(bench: Bench, count: int) -> tuple[float, int]:
    """The seconds that it takes, and the peak bytes of `run` and the daemon together."""
    (bench.folder / "items").write_text("".join(f"{number}\n" for number in range(count)))
    bench.run("tether", "daemon", "stop")
    bench.run("tether", "daemon", "start")
    status = ["tether", "daemon", "status", "--json"]
    daemon = json.loads(subprocess.check_output(status, env=bench.env))["pid"]
    # wait4 would count our own memory from before the exec, so the small `time` does the asking.
    measured = ["time", "-f", "%M", "-o", "peak"]
    seconds = bench.run(*measured, "tether", "run", "--name", "batch", "--each", "items", "true")
    fields = Path(f"/proc/{daemon}/status").read_text().split()
    kibibytes = int(fields[fields.index("VmHWM:") + 1]) + int((bench.folder / "peak").read_text())
    bench.run("tether", "rm", "batch")
    return seconds, kibibytes * 1024


def time_per_item(count: int, bench: Bench) -> float:
    return run_batch(bench, count)[0] / count


def memory_per_item(count: int, bench: Bench) -> float:
    return (run_batch(bench, count)[1] - run_batch(bench, 1)[1]) / count


def sizes(cost: Callable[[int, Bench], float]) -> dict[str, Callable[[Bench], float]]:
    return {f"{count:,}": partial(cost, count) for count in COUNTS}


ROWS = [
    Row("batch-time", "`run --each` of `true`, for each item", sizes(time_per_item), rounds=2),
    Row(
        "batch-memory",
        "peak memory of `run` and the daemon for each item, above that of a batch of one",
        sizes(memory_per_item),
        Unit("bytes", 1),
        rounds=2,
    ),
]
