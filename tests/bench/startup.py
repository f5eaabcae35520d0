"""What it costs to put tether around one command."""

from . import peers
from .harness import Bench, Row, until


def warm(bench: Bench) -> float:
    return bench.run("tether", "run", "--", "true")


def cold(bench: Bench) -> float:
    bench.run("tether", "daemon", "stop")
    return warm(bench)


def parallel(bench: Bench) -> float:
    return bench.run("parallel", "--will-cite", ":::", "true")


def warm_spooler(bench: Bench) -> float:
    return bench.run("tsp", "-f", "true")


def cold_spooler(bench: Bench) -> float:
    bench.run("tsp", "-K")
    until(lambda: not (bench.folder / "tsp.sock").exists())
    return warm_spooler(bench)


def bare(bench: Bench) -> float:
    return bench.run("true")


PEERS = {"parallel": parallel, "bare": bare}
ROWS = [
    Row(
        "warm",
        "`run -- true` with the daemon running",
        {"tether": warm, "task-spooler": warm_spooler} | PEERS,
        scene=peers.spooler,
    ),
    Row(
        "cold",
        "`run -- true` with no daemon running",
        {"tether": cold, "task-spooler": cold_spooler} | PEERS,
        scene=peers.spooler,
    ),
]
