"""What the C++ library's calls cost. library_bench.cc makes them."""

import contextlib
from collections.abc import Callable, Iterator

from .harness import Bench, Row, Unit


def timed(*operation: str) -> Callable[[Bench], float]:
    def contender(bench: Bench) -> float:
        bench.run(str(bench.build / "tests/bench/library_bench"), *operation)
        return float(bench.output())

    return contender


@contextlib.contextmanager
def long_history(bench: Bench) -> Iterator[None]:
    """A second home, in which so many groups have really run."""
    usual = bench.env["TETHER_HOME"]
    bench.env["TETHER_HOME"] = str(bench.folder / "old")
    try:
        timed("submit", "4", "100000")(bench)
        yield
    finally:
        bench.env["TETHER_HOME"] = str(bench.folder / "old")
        bench.run("tether", "daemon", "stop")
        bench.env["TETHER_HOME"] = usual


def in_home(name: str) -> Callable[[Bench], dict[str, float]]:
    def contender(bench: Bench) -> dict[str, float]:
        bench.env["TETHER_HOME"] = str(bench.folder / name)
        bench.run("tether", "daemon", "stop")
        costs = {"daemon start": bench.run("tether", "daemon", "start")}
        bench.run("tether", "status")
        costs["status"] = bench.run("tether", "status")
        costs["submit"] = bench.run("tether", "submit", "--name", "new", "true")
        bench.run("tether", "wait", "new")
        bench.run("tether", "rm", "new")
        return costs

    return contender


ROWS = [
    Row(
        "submit",
        "groups of `true`, each on disk before its answer, until all have ended, for each group",
        {
            "16 clients": timed("submit", "16", "800"),
            "1 client": timed("submit", "1", "800"),
            "tasks alone": lambda bench: bench.run("tether", "run", "-n", "800", "true") / 800,
        },
        rounds=7,
    ),
    Row(
        "history",
        "with 100,000 ended groups, and with none",
        {"100,000": in_home("old"), "none": in_home("home")},
        scene=long_history,
    ),
    Row(
        "lock",
        "an uncontended lock and unlock",
        {"tether": timed("lock"), "round trip": timed("round-trip")},
        Unit("µs", 1e6),
        rounds=15,
    ),
    Row(
        "guard",
        "arming and disarming a StallGuard (at most 100 ns)",
        {"tether": timed("guard"), "timerfd": timed("timerfd")},
        Unit("ns", 1e9),
        rounds=15,
    ),
]
