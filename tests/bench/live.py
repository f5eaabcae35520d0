"""Many tasks that only sleep."""

import os
import signal
import time
from functools import partial
from pathlib import Path

from . import peers
from .harness import Bench, Row, Unit, until

IDLE = 300
SLEEP = ["sleep", "3600"]
WATCHED_SECONDS = 5


def name_of(process: Path) -> str:
    try:
        return (process / "comm").read_text().strip()
    except OSError:
        return ""


def pss(process: Path, key: str = "Pss:") -> int:
    fields = (process / "smaps_rollup").read_text().split()
    return int(fields[fields.index(key) + 1]) * 1024


def cpu_seconds(processes: list[Path]) -> float:
    threads = [file for process in processes for file in process.glob("task/*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def sleepers(bench: Bench) -> list[Path]:
    return [process for process in bench.processes() if name_of(process) == "sleep"]


def cost_at_rest(bench: Bench) -> dict[str, float]:
    """Of all processes but the tasks' own. pueue's include a shell around each task."""
    until(lambda: len(sleepers(bench)) == IDLE, 0.2)
    time.sleep(3)  # Lets the work of starting die down.
    own = [process for process in bench.processes() if name_of(process) != "sleep"]
    before = cpu_seconds(own)
    time.sleep(WATCHED_SECONDS)
    costs = {"PSS": float(sum(map(pss, own))), "CPU": (cpu_seconds(own) - before) / WATCHED_SECONDS}
    costs["PSS without files"] = sum(pss(process, "Pss_Anon:") for process in own)
    costs["PSS of the largest"] = max(map(pss, own))
    if keepers := [process for process in own if name_of(process) == "tether-keeper"]:
        costs["PSS of a keeper"] = sum(map(pss, keepers)) / len(keepers)
    return costs


def tether(bench: Bench) -> dict[str, float]:
    bench.run("tether", "submit", "-n", str(IDLE), "--", *SLEEP)
    costs = cost_at_rest(bench)
    bench.run("tether", "daemon", "stop")
    return costs


def spooler(bench: Bench) -> dict[str, float]:
    with peers.spooler(bench, IDLE):
        for _ in range(IDLE):
            bench.run("tsp", *SLEEP)
        costs = cost_at_rest(bench)
        for job in range(IDLE):
            bench.run("tsp", "-k", str(job))
        until(lambda: not sleepers(bench))
    return costs


def supervisord(bench: Bench) -> dict[str, float]:
    with peers.supervisord(bench, " ".join(SLEEP), IDLE):
        return cost_at_rest(bench)


def pueue(bench: Bench) -> dict[str, float]:
    with peers.pueue(bench, IDLE):
        for _ in range(IDLE):
            bench.run("pueue", "add", "--immediate", *SLEEP)
        return cost_at_rest(bench)


def growth(count: int, bench: Bench) -> dict[str, float]:
    daemon = os.pidfd_open(bench.ask("daemon", "start")["pid"])
    started = bench.folder / "started"
    started.write_text("")
    task = ["sh", "-c", "echo >> started; exec sleep 3600"]
    began = time.perf_counter()
    bench.run("tether", "submit", "--name", "many", "-n", str(count), "--", *task)
    until(lambda: started.stat().st_size == count)
    costs = {"start": time.perf_counter() - began}
    signal.pidfd_send_signal(daemon, signal.SIGKILL)
    os.close(daemon)
    costs["recovery"] = bench.run("tether", "status")
    costs["stop"] = bench.run("tether", "interrupt", "many")
    bench.run("tether", "rm", "many")
    return {figure: seconds / count for figure, seconds in costs.items()}


ROWS = [
    Row(
        "idle",
        f"{IDLE} idle tasks: all processes of the supervisor",
        {"tether": tether, "task-spooler": spooler, "supervisord": supervisord, "pueue": pueue},
        rounds=2,
        warms_up=False,
        units={
            "PSS": Unit("MiB", 2**-20),
            "PSS without files": Unit("MiB", 2**-20),
            "PSS of the largest": Unit("MiB", 2**-20),
            "CPU": Unit("% core", 100),
            "PSS of a keeper": Unit("kB", 1e-3),
        },
    ),
    Row(
        "live-growth",
        "to start live tasks, to take them over after kill -9, and to stop them, for each task",
        {f"{count:,}": partial(growth, count) for count in (5000, 1000, 100)},
        rounds=3,
        warms_up=False,
    ),
]
