"""Runs the contenders of a row in turns, and compares their medians."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


class Bench:
    """A scratch folder with a home for tether, in which commands run."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs = programs
        self.folder = folder
        self.env = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "TETHER_HOME": str(folder / "home"),
            "SHELL": "/bin/sh",
        }

    def start(self, *argv: str) -> subprocess.Popen[bytes]:
        with (self.folder / "output").open("wb") as output:
            return subprocess.Popen(
                argv,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def finish(self, process: subprocess.Popen[bytes], code: int = 0) -> None:
        # With a timeout, wait() would poll, and so round the time up.
        if process.wait() != code:
            output = (self.folder / "output").read_text(errors="replace")
            raise RuntimeError(f"{process.args!r} gave {process.returncode}, not {code}:\n{output}")

    def run(self, *argv: str) -> float:
        """The seconds that a command takes, from its start to its exit."""
        start = time.perf_counter()
        self.finish(self.start(*argv))
        return time.perf_counter() - start


@dataclass(frozen=True)
class Unit:
    name: str
    scale: float


MILLISECONDS = Unit("ms", 1e3)


@dataclass(frozen=True)
class Row:
    """One piece of work. Each contender does it once and returns a cost: less is better."""

    name: str
    title: str
    contenders: Mapping[str, Callable[[Bench], float]]  # The first is tether.
    unit: Unit = MILLISECONDS
    rounds: int = 30
    warms_up: bool = True


def measure(row: Row, bench: Bench, rounds: int) -> dict[str, list[float]]:
    """Interleaves the contenders, in a new order each round, so that noise falls on all alike."""
    for contender in row.contenders.values() if row.warms_up else []:
        contender(bench)  # Warms the caches.
    costs: dict[str, list[float]] = {name: [] for name in row.contenders}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(costs), len(costs)):
            costs[name].append(row.contenders[name](bench))
    return costs


def report(row: Row, costs: Mapping[str, Sequence[float]]) -> str:
    ours = statistics.median(next(iter(costs.values())))
    lines = [
        f"{row.name}: {row.title}",
        f"  {'':<12}{'median ' + row.unit.name:>12}{'quartiles':>22}{'tether / this':>16}",
    ]
    for name, values in costs.items():
        low, median, high = statistics.quantiles(values, n=4, method="inclusive")
        spread = f"{low * row.unit.scale:.2f} to {high * row.unit.scale:.2f}"
        lines.append(
            f"  {name:<12}{median * row.unit.scale:>12.2f}{spread:>22}{ours / median:>16.2f}"
        )
    return "\n".join(lines)
