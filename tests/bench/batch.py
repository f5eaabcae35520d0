"""Many short tasks."""

import statistics
import time
from functools import partial
from pathlib import Path

from . import peers
from .harness import Bench, Row, Unit, until

ITEMS = 2000
PUEUE_ITEMS = 40  # All of them would take it minutes.


def write_items(bench: Bench, count: int) -> None:
    (bench.folder / "items").write_text("".join(f"{number}\n" for number in range(count)))


def runner(*argv: str, bench: Bench) -> float:
    write_items(bench, ITEMS)
    return bench.run(*argv) / ITEMS


def queue_up(bench: Bench, add: str, wait: str, count: int) -> float:
    script = f"for _ in $(seq {count}); do {add} >/dev/null; done; {wait}"
    return bench.run("sh", "-c", script) / count


def spooler(bench: Bench) -> float:
    with peers.spooler(bench, 2):
        return queue_up(bench, "tsp true", "tsp -w", ITEMS)


def pueue(bench: Bench) -> float:
    with peers.pueue(bench, 2):
        return queue_up(bench, "pueue add true", "pueue wait --quiet", PUEUE_ITEMS)


def run_batch(bench: Bench, count: int) -> tuple[float, int]:
    """The seconds that it takes, and the peak bytes of `run` and the daemon together."""
    write_items(bench, count)
    bench.run("tether", "daemon", "stop")
    daemon = bench.ask("daemon", "start")["pid"]
    # wait4 would count our own memory from before the exec, so the small `time` does the asking.
    measured = ["time", "-f", "%M", "-o", "peak"]
    seconds = bench.run(*measured, "tether", "run", "--name", "batch", "--each", "items", "true")
    fields = Path(f"/proc/{daemon}/status").read_text().split()
    kibibytes = int(fields[fields.index("VmHWM:") + 1]) + int((bench.folder / "peak").read_text())
    bench.run("tether", "rm", "batch")
    return seconds, kibibytes * 1024


def growth(count: int, bench: Bench) -> dict[str, float]:
    seconds, peak = run_batch(bench, count)
    return {"time": seconds / count, "memory": (peak - run_batch(bench, 1)[1]) / count}


def status_times(is_busy: bool, bench: Bench) -> dict[str, float]:
    if is_busy:
        write_items(bench, 100_000)
        bench.run("tether", "submit", "--name", "batch", "--each", "items", "-j2", "true")
        until(lambda: bench.ask("status")[0]["counts"]["succeeded"])
    times = []
    for _ in range(200):
        times.append(bench.run("tether", "status"))
        time.sleep(0.005)
    if is_busy:
        bench.run("tether", "interrupt", "batch")
    return {
        "99th percentile": statistics.quantiles(times, n=100)[98],
        "median": statistics.median(times),
    }


ROWS = [
    Row(
        "batch",
        f"{ITEMS:,} times `true`, two at a time, for each item",
        {
            "tether": lambda b: runner("tether", "run", "--each", "items", "-j2", "true", bench=b),
            "xargs": lambda b: runner("xargs", "-a", "items", "-P2", "-n1", "true", bench=b),
            "task-spooler": spooler,
            "parallel": lambda b: runner(
                "parallel", "--will-cite", "-j2", "-a", "items", "true", bench=b
            ),
            "pueue": pueue,
        },
        rounds=7,
        slow=["parallel", "pueue"],
    ),
    Row(
        "batch-growth",
        "`run --each` of `true`, for each item; memory is the peak of `run` and the daemon",
        {f"{count:,}": partial(growth, count) for count in (100_000, 10_000, 1000)},
        rounds=2,
        warms_up=False,
        units={"memory": Unit("bytes", 1)},
    ),
    Row(
        "busy",
        "`status` while a batch runs flat out",
        {"busy": partial(status_times, True), "idle": partial(status_times, False)},
        rounds=5,
    ),
]
