"""How late the watchdog fires, and that it keeps quiet when it should."""

import json
import os
import sys
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from .harness import Bench, Row

PERIOD = 0.3
# It notes when it gave its last sign of life, and when the stop signal came.
TASK = """\
trap 'echo $EPOCHREALTIME > signalled; exit' TERM
sleep 60 &
echo $EPOCHREALTIME > alive
echo .
wait
"""

GROUPS = 100
SECONDS = 60
BEATER = """\
import os, socket, time
keeper = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
while not os.path.exists("enough"):
    keeper.sendto(b"WATCHDOG=1", os.environ["NOTIFY_SOCKET"])
    time.sleep(0.5)
"""


def noted(bench: Bench, name: str) -> float:
    return float((bench.folder / name).read_text())


def lateness(until: Callable[[Bench], float]) -> Callable[[Bench], float]:
    def contender(bench: Bench) -> float:
        run = bench.start(
            "tether", "run", "--name", "stall", "--stall", f"{PERIOD}s", "--", "bash", "-c", TASK
        )
        bench.finish(run, code=124)
        return until(bench) - noted(bench, "alive") - PERIOD

    return contender


def stall_event(bench: Bench) -> float:
    bench.run("tether", "events", "stall", "--json")
    events = map(json.loads, bench.output().splitlines())
    [event] = (event for event in events if event["type"] == "stalled")
    return datetime.fromisoformat(event["time"]).timestamp()


def floor(_: Bench) -> float:
    """How late the kernel wakes a sleeper."""
    start = time.perf_counter()
    time.sleep(PERIOD)
    return time.perf_counter() - start - PERIOD


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def beat_under_load(bench: Bench) -> float:
    """The daemon's CPU time. Raises if any group has an alarm."""
    (bench.folder / "enough").unlink(missing_ok=True)
    submit = ["submit", "--heartbeat", "1s", "--stall", "5s"]
    groups = []
    for _ in range(GROUPS):
        bench.run("tether", *submit, "--", sys.executable, "-S", "-c", BEATER)
        groups.append(bench.output().strip())
    daemon = bench.ask("daemon", "status")["pid"]
    load = [
        bench.start("sh", "-c", "while :; do :; done")
        for _ in range(4 * len(os.sched_getaffinity(0)))
    ]
    try:
        before = cpu_seconds(daemon)
        time.sleep(SECONDS)
        used = cpu_seconds(daemon) - before
    finally:
        for process in load:
            process.kill()
            process.wait()
        (bench.folder / "enough").touch()
    bench.run("tether", "wait", *groups)
    return max(used, 1e-9)  # The report divides by it.


ROWS = [
    Row(
        "stall",
        "from the deadline until the stall is declared (tether), and until the task has its signal",
        {
            "tether": lateness(stall_event),
            "signalled": lateness(lambda bench: noted(bench, "signalled")),
            "floor": floor,
        },
    ),
    Row(
        "beats",
        f"{GROUPS} groups beat for {SECONDS} s under load, with no alarm: the daemon's CPU time",
        {"tether": beat_under_load},
        rounds=2,
        warms_up=False,
    ),
]
