"""What tether's speed must be, and the table that says whether it is."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from .harness import Costs


@dataclass(frozen=True)
class Target:
    """A bound on the median of a row's first contender, or on its ratio to that of `against`."""

    title: str
    row: str
    most: float
    against: str = ""
    figure: str = ""
    unit: str = "times"
    scale: float = 1

    def value(self, costs: Costs) -> float:
        by_name = costs[self.figure]
        own = statistics.median(next(iter(by_name.values())))
        return own / statistics.median(by_name[self.against]) if self.against else own * self.scale


TARGETS = [
    Target("a warm command, against task-spooler", "warm", 2.5, "task-spooler"),
    Target("a failure, against GNU parallel", "failure", 0.6, "parallel"),
    Target("an item of a batch, against xargs", "batch", 1, "xargs"),
    Target("output to a log, against pueue", "output", 1.5, "pueue"),
    Target("memory of idle tasks, against supervisord", "idle", 1, "supervisord", "PSS"),
    Target("a lock, against a bare round trip", "lock", 3, "round trip"),
    Target("why on 100,000 items, against 10", "large", 3, "10", "why"),
    Target("memory of status --json on them", "large", 60, "", "its memory", "MB", 1e-6),
    Target("logs of an item of them, against 10,000", "large", 1.2, "10,000", "logs, an item"),
    Target("rm of them", "large", 100, "", "rm", "ms", 1e3),
    Target("status after that", "large", 100, "", "status after rm", "ms", 1e3),
    Target("a cold build", "build", 360, unit="s"),
]
ROW_NAMES = list(dict.fromkeys(target.row for target in TARGETS))


def table(results: Mapping[str, Mapping[str, Costs]]) -> str:
    """`results` has the rows that were run, for each set of programs. Empty without targets."""
    lines = []
    for target in TARGETS:
        cells = ""
        for rows in results.values():
            cell = ""
            if target.row in rows:
                value = target.value(rows[target.row])
                cell = f"{value:.3g} {'holds' if value <= target.most else 'MISSED'}"
            cells += f"{cell:>16}"
        if cells.strip():
            lines.append(f"{target.title:<44}{f'{target.most:g} {target.unit}':>12}{cells}")
    heading = f"{'target':<44}{'at most':>12}" + "".join(f"{name:>16}" for name in results)
    return "\n".join([heading, *lines]) if lines else ""
