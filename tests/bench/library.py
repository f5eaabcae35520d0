"""What the C++ library's locks and stall guards cost. library_bench.cc does the timing."""

from collections.abc import Callable

from .harness import Bench, Row, Unit


def timed(operation: str) -> Callable[[Bench], float]:
    def contender(bench: Bench) -> float:
        bench.run(str(bench.programs.parent / "tests/bench/library_bench"), operation)
        return float((bench.folder / "output").read_text())

    return contender


ROWS = [
    Row(
        "lock",
        "an uncontended lock and unlock (at most 6 bare gRPC round trips)",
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
