"""A task that prints as fast as it can, and the reading of its log."""

import contextlib
from collections.abc import Iterator

from . import peers
from .harness import Bench, Row, until

SIZE = 500_000_000
# For the peers that tell of a task's end only late, it times itself.
LOUD = "date +%s.%N > began; cat lines; date +%s.%N > ended"


@contextlib.contextmanager
def lines(bench: Bench) -> Iterator[None]:
    bench.run("sh", "-c", f"yes {'x' * 99} | head -c {SIZE} > lines; sync lines")
    (bench.folder / "loud.sh").write_text(LOUD)
    yield


def tether(bench: Bench) -> float:
    seconds = bench.run("sh", "-c", "tether wait $(tether submit --name loud -- cat lines)")
    bench.run("tether", "rm", "loud")
    return seconds


def pipe(bench: Bench) -> float:
    seconds = bench.run("sh", "-c", "cat lines | cat > copy")
    (bench.folder / "copy").unlink()
    return seconds


def own_timing(bench: Bench) -> float:
    ended = bench.folder / "ended"
    until(lambda: ended.exists() and ended.read_text(), 0.05)
    seconds = float(ended.read_text()) - float((bench.folder / "began").read_text())
    ended.unlink()
    return seconds


def supervisord(bench: Bench) -> float:
    with peers.supervisord(bench, "sh loud.sh"):
        return own_timing(bench)


def pueue(bench: Bench) -> float:
    with peers.pueue(bench):
        bench.run("pueue", "add", "sh loud.sh")
        return own_timing(bench)


@contextlib.contextmanager
def two_logs(bench: Bench) -> Iterator[None]:
    for name, size in (("large", SIZE), ("tiny", 2000)):
        bench.run(
            "tether", "submit", "--name", name, "sh", "-c", f"yes {'x' * 99} | head -c {size}"
        )
        bench.run("tether", "wait", name)
    yield


@contextlib.contextmanager
def old_log(bench: Bench) -> Iterator[None]:
    """Eight ranks under `srun --label`, of which the last fails at the very end."""
    block = "".join(
        f"{line % 8}: epoch 3 | step {line} | loss 0.{line:04} | lr 3.0e-04 | 5120 tokens/s\n"
        for line in range(8000)
    )
    with (bench.folder / "job.log").open("w") as log:
        log.writelines([block] * (10**9 // len(block)))
        log.write(
            '7: Traceback (most recent call last):\n7:   File "train.py", line 4, in <module>\n'
        )
        log.write("7: ValueError: loss is NaN\n")
    yield


def why_logs(bench: Bench) -> float:
    seconds = bench.run("tether", "why", "--logs", "job.log")
    if "rank.7: ValueError" not in bench.output():
        raise RuntimeError(f"the cause is wrong:\n{bench.output()}")
    return seconds


ROWS = [
    Row(
        "old-log",
        "`why --logs` on 1 GB",
        {
            "tether": why_logs,
            "grep": lambda bench: bench.run("grep", "-ciE", "error|traceback|killed", "job.log"),
        },
        rounds=5,
        scene=old_log,
    ),
    Row(
        "output",
        "500 MB of 100-byte lines to a task's log",
        {"tether": tether, "pipe": pipe, "supervisord": supervisord, "pueue": pueue},
        rounds=9,
        slow=["supervisord"],
        scene=lines,
    ),
    Row(
        "tail",
        "`logs --tail 10`",
        {
            "500 MB": lambda bench: bench.run("tether", "logs", "--tail", "10", "large"),
            "2 kB": lambda bench: bench.run("tether", "logs", "--tail", "10", "tiny"),
        },
        scene=two_logs,
    ),
]
