"""`kill -9` of the daemon at random instants, under a stream of submissions.

`./dev test tests/e2e/test_chaos.py --kills 200` is the long run; `--seed` varies it.
"""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from support import sh, wait_for

# Records that it ran, leaves a leftover, and prints before and after a pause.
SCRIPT = """
    echo "$0 $TETHER_TASK" >> runs
    setsid sleep 600 &
    echo "$0 begins"; sleep "$1"; echo "$0 ends"
    [ "$RANK" != 0 ] || exit "$2"
"""


@dataclass
class Job:
    name: str
    replicas: int
    code: int


def submit_until(stop, tether, command, seed):
    """Every submission must be acknowledged: the client retries by itself."""
    choose = random.Random(seed)
    jobs = []
    for number in itertools.count():
        if stop.is_set():
            return jobs
        job = Job(f"{command}-{number}", choose.randint(1, 3), choose.choice([0, 0, 3, 77]))
        options = ["--name", job.name, "-k", "-n", job.replicas]
        arguments = [*sh(SCRIPT), job.name, f"{choose.uniform(0, 0.1):.3f}", job.code]
        result = tether(
            command, *options, "--", *arguments, code=job.code if command == "run" else 0
        )
        if command == "run":
            check_output(job, result.out)
        jobs.append(job)
        stop.wait(choose.uniform(0, 0.03))


def check_output(job, output):
    prefixes = [f"[rank.{rank}] " for rank in range(job.replicas)] if job.replicas > 1 else [""]
    expected = [f"{prefix}{job.name} {word}" for prefix in prefixes for word in ("begins", "ends")]
    assert sorted(output.splitlines()) == expected


def kill_daemons(tether, kills, seed):
    choose = random.Random(seed)
    for _ in range(kills):
        # Found by its process, not its socket, so that it can also die while it recovers.
        daemons = wait_for(lambda: tether.processes("tetherd"), "a daemon to kill")
        time.sleep(choose.uniform(0, choose.choice([0.02, 0.3])))
        for daemon in daemons:
            daemon.kill()


@pytest.mark.timeout(3600)
def test_nothing_is_lost_doubled_or_left_running(tether, pytestconfig):
    seed, stop = pytestconfig.getoption("seed"), threading.Event()
    with ThreadPoolExecutor() as pool:
        streams = [
            pool.submit(submit_until, stop, tether, command, f"{seed} {command}")
            for command in ("submit", "run")
        ]
        try:
            kill_daemons(tether, pytestconfig.getoption("kills"), seed)
        finally:
            stop.set()
            jobs = [job for stream in streams for job in stream.result()]

    for job in jobs:
        tether("wait", job.name, code=job.code)
        check_output(job, tether("logs", job.name).out)
    assert tether.task_processes() == []
    assert Counter(group["name"] for group in tether.groups()) == Counter(job.name for job in jobs)
    tasks = Counter(f"{job.name} rank.{rank}" for job in jobs for rank in range(job.replicas))
    assert Counter(tether.await_file("runs").splitlines()) == tasks

    events = tether.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    types = Counter(event["type"] for event in events)
    assert (types["group_ended"], types["task_ended"]) == (len(jobs), len(tasks))
