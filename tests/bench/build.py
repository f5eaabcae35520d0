"""The time that a newcomer waits for the programs."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from .harness import Bench, Row, Unit

ROOT = Path(__file__).resolve().parents[2]


def cold_build(bench: Bench) -> float:
    """Of a copy of the sources, with an empty compiler cache. The packages are there already."""
    copy = bench.folder / "sources"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*"))
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    variables = os.environ | {"CCACHE_DIR": str(copy / "ccache")}
    start = time.perf_counter()
    subprocess.run(
        ["taskset", "-c", cpus, copy / "dev", "build"],
        env=variables,
        check=True,
        capture_output=True,
    )
    seconds = time.perf_counter() - start
    shutil.rmtree(copy)
    return seconds


ROWS = [
    Row(
        "build",
        "a cold `./dev build` on two cores",
        {"tether": cold_build},
        Unit("s", 1),
        rounds=1,
        warms_up=False,
    )
]
