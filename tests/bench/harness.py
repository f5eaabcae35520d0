"""Runs the contenders of a row in turns, and compares their medians."""

import contextlib
import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class Bench:
    """A scratch folder with a home for tether, in which commands run."""

    def __init__(self, programs: Path, build: Path, folder: Path) -> None:
        self.programs = programs
        self.build = build  # It has the benchmarks that are written in C++.
        self.folder = folder
        self.env = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "TETHER_HOME": str(folder / "home"),
            "TS_SOCKET": str(folder / "tsp.sock"),
            "SHELL": "/bin/sh",
        }

    def start(self, *argv: str, output: str = "output") -> subprocess.Popen[bytes]:
        with (self.folder / output).open("wb") as file:
            return subprocess.Popen(
                argv,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )

    def finish(self, process: subprocess.Popen[bytes], code: int = 0) -> None:
        # With a timeout, wait() would poll, and so round the time up.
        if process.wait() != code:
            raise RuntimeError(f"{process.args!r} gave {process.returncode}:\n{self.output()}")

    def run(self, *argv: str, code: int = 0) -> float:
        """The seconds that a command takes, from its start to its exit."""
        start = time.perf_counter()
        self.finish(self.start(*argv), code)
        return time.perf_counter() - start

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def ask(self, *arguments: str) -> Any:
        self.run("tether", *arguments, "--json")
        return json.loads(self.output())

    def processes(self) -> list[Path]:
        """The folders in /proc of all that was started here and still runs."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"HOME={self.folder}\0".encode() in (folder / "environ").read_bytes():
                    found.append(folder)
        return found


def until(condition: Callable[[], object], pause: float = 0.005) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError("waited five minutes in vain")
        time.sleep(pause)


@dataclass(frozen=True)
class Unit:
    name: str
    scale: float


MILLISECONDS = Unit("ms", 1e3)
# A cost, or several by their names. Less is better.
Contender = Callable[[Bench], float | Mapping[str, float]]
Costs = dict[str, dict[str, list[float]]]  # By the figure's name, then by the contender's.


@dataclass(frozen=True)
class Row:
    """One piece of work, which each contender does once a round."""

    name: str
    title: str
    contenders: Mapping[str, Contender]  # The first is what the others are compared with.
    unit: Unit = MILLISECONDS
    rounds: int = 30
    warms_up: bool = True
    slow: Sequence[str] = ()  # These take part in three rounds, spread over all.
    units: Mapping[str, Unit] = field(default_factory=dict)  # For figures that have another.
    scene: Callable[[Bench], contextlib.AbstractContextManager[object]] = contextlib.nullcontext


def measure(row: Row, bench: Bench, rounds: int) -> Costs:
    """Interleaves the contenders, in a new order each round, so that noise falls on all alike."""
    costs: Costs = {}
    order = random.Random(0)
    with row.scene(bench):
        for name, contender in row.contenders.items():
            if row.warms_up and name not in row.slow:
                contender(bench)
        for number in range(rounds):
            for name in order.sample(list(row.contenders), len(row.contenders)):
                if name in row.slow and number not in (0, rounds // 2, rounds - 1):
                    continue
                result = row.contenders[name](bench)
                for figure, cost in (
                    result if isinstance(result, Mapping) else {"": result}
                ).items():
                    costs.setdefault(figure, {each: [] for each in row.contenders})[name].append(
                        cost
                    )
    return costs


def report(row: Row, costs: Costs) -> str:
    lines = [f"{row.name}: {row.title}"]
    for figure, by_name in costs.items():
        unit = row.units.get(figure, row.unit)
        first = statistics.median(next(iter(by_name.values())))
        lines.append(
            f"  {figure:<16}{'median ' + unit.name:>14}{'quartiles':>24}{'first / this':>16}"
        )
        for name, values in by_name.items():
            if not values:
                continue
            low, median, high = (
                statistics.quantiles(values, n=4, method="inclusive") if values[1:] else values * 3
            )
            spread = f"{low * unit.scale:.3f} to {high * unit.scale:.3f}"
            ratio = f"{first / median:.3f}" if median else "-"
            lines.append(f"    {name:<14}{median * unit.scale:>14.3f}{spread:>24}{ratio:>16}")
    return "\n".join(lines)
