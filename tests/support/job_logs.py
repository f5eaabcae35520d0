"""Writes the output of failed jobs, in the forms that launchers and libraries give it."""

from collections.abc import Iterable

LIBRARY = "/opt/env/lib/python3.11/site-packages"
CLOSED = "RuntimeError: [/build/gloo/transport/tcp/pair.cc:553] Connection closed by peer [::1]:70"
NAN = "ValueError: loss is NaN"


def prefixed(prefix: str, text: str) -> str:
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


def steps(count: int, first: int = 0) -> str:
    return "".join(f"step {step} loss 0.25\n" for step in range(first, first + count))


def traceback(error: str, *frames: tuple[str, str], caught: bool = False) -> str:
    """`frames`, each a path and a function, are called from train()."""
    outer = [] if caught else [("/work/train.py", "<module>")]
    calls = "".join(
        f'  File "{path}", line 40, in {function}\n    call()\n'
        for path, function in [*outer, ("/work/train.py", "train"), *frames]
    )
    return f"Traceback (most recent call last):\n{calls}{error}\n"


def raised(rank: int, error: str) -> str:
    return prefixed(f"[rank{rank}]: ", traceback(error))


def torchrun(codes: dict[int, int], stopped: int = 0, first_rank: int = 0, quoted: str = "") -> str:
    """Its report. The first of `codes` is the rank that it calls the root cause."""
    log = "0301 10:00:00.000000 9 torch/distributed/elastic/multiprocessing/api.py:900]"
    first = next(iter(codes))

    def entry(rank: int) -> str:
        stack = "\n  ".join(quoted.splitlines()) if quoted and rank == first else "none"
        return (
            f"[0]:\n  time      : 2026-03-01_10:00:00\n  host      : node{first_rank}\n"
            f"  rank      : {rank} (local_rank: {rank - first_rank})\n"
            f"  exitcode  : {codes[rank]} (pid: {100 + rank})\n  error_file: <N/A>\n"
            f"  traceback : {stack}\n"
        )

    return "".join(
        [
            *(f"W{log} Sending process {900 + i} closing signal SIGTERM\n" for i in range(stopped)),
            f"E{log} failed (exitcode: {codes[first]}) local_rank: {first - first_rank} ",
            f"(pid: {100 + first}) of binary: python\n",
            traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "),
            "==========\ntrain.py FAILED\n----------\nFailures:\n",
            *(entry(rank) for rank in codes if rank != first),
            f"----------\nRoot Cause (first observed failure):\n{entry(first)}==========\n",
        ]
    )


def _nccl(rank: int, text: str) -> str:
    return f"[rank{rank}]:[E301 10:00:00.123456789 ProcessGroupNCCL.cpp:632] {text}\n"


def _group(rank: int, group: int) -> str:
    return f"[PG ID {group} PG GUID {group}(group) Rank {rank}]"


def abort() -> str:
    return 'Fatal Python error: Aborted\n\nThread 0x7f (most recent call first):\n  File "/work/train.py", line 9 in train\n'  # noqa: E501


def timed_out(rank: int, work: int, operation: str = "ALLREDUCE", group: int = 0) -> str:
    return (
        _nccl(
            rank,
            f"[Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={work}, "
            f"OpType={operation}, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600001 ms",
        )
        + _nccl(
            rank,
            f"{_group(rank, group)}  failure detected by watchdog at work sequence id: {work} "
            f"PG status: last enqueued work: {work}, last completed work: {work - 1}",
        )
        + _nccl(rank, f"[Rank {rank}] To avoid data inconsistency, the process is taken down.")
    )


def all_timed_out(ranks: Iterable[int], work: int) -> str:
    return "".join(timed_out(rank, work) for rank in ranks)


def told_to_dump(rank: int, enqueued: int, completed: int) -> str:
    return _nccl(
        rank,
        f"{_group(rank, 0)} Received a dump signal due to a collective timeout from  rank 0 and "
        f"we will try to dump. Last enqueued NCCL work: {enqueued}, last completed NCCL work: "
        f"{completed}.More follows.",
    )


def watchdog_ended(rank: int, error: str) -> str:
    text = f"{_group(rank, 0)} Process group watchdog thread terminated with exception: {error}"
    return _nccl(rank, text)


def watchdog_stuck(rank: int) -> str:
    text = "ProcessGroupNCCL's watchdog got stuck for 480 seconds. This typically means a hang."
    return _nccl(rank, f"{_group(rank, 0)} {text}")


def recorded_call(rank: int) -> str:
    """What the flight recorder adds to a timeout."""
    return (
        _nccl(rank, "Stack trace of the failed collective: ")
        + f"#0 all_reduce from {LIBRARY}/torch/distributed/distributed_c10d.py:2900\n"
        + "#1 average from /work/metrics.py:17\n#2 <module> from /work/train.py:90\n"
    )
