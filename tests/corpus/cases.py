"""The table of all cases: which program runs, how it is launched, and what it does.

A job hangs where a comment in jobs/ says `hang: ACTION, rank N`. A loop has that comment on each
of its lines. A case whose action has no such comment is healthy.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

JOBS = Path(__file__).resolve().parent / "jobs"


@dataclass(frozen=True)
class Hang:
    rank: int
    places: tuple[str, ...]  # Each is like "hangs.py:12".


def _read_markers() -> dict[str, Hang]:
    hangs: dict[str, Hang] = {}
    for path in sorted(filter(Path.is_file, JOBS.iterdir())):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if marker := re.search(r"(?:#|//) hang: (\w+), rank (\d+)$", line):
                earlier = hangs[marker[1]].places if marker[1] in hangs else ()
                hangs[marker[1]] = Hang(int(marker[2]), (*earlier, f"{path.name}:{number}"))
    return hangs


MARKERS = _read_markers()


@dataclass(frozen=True)
class Case:
    name: str
    job: str  # A file in jobs/, and its arguments.
    action: str  # A function of the job. With "steady", it takes ordinary steps all the while.
    ranks: int = 3
    launcher: Literal["replicas", "torchrun", "mpirun", "mpirun-tcp", "alone"] = "replicas"
    # A thread of each rank logs every second: to stdout, or to a file as well.
    monitor: Literal["stdout", "file", "none"] = "stdout"
    actor: int | Literal["all"] = 0  # The rank that does a healthy action.
    # What the runner does during the phase.
    outside: Literal["nothing", "pause", "prompt", "load"] = "nothing"
    says: str = ""  # A word that the warning must have.
    spins: bool = False  # It keeps a core or more busy.
    quick: bool = False  # CI runs it.
    is_missed: bool = False  # One of the limits in docs/watchdog.md covers it.

    @property
    def hang(self) -> Hang | None:
        return MARKERS.get(self.action)

    @property
    def file(self) -> str:
        return self.job.split()[0]

    @property
    def uses_torch(self) -> bool:
        return self.file in ("train.py", "fit.py")

    @property
    def fits_torchrun(self) -> bool:
        """torchrun can neither pause a job nor be asked to pass on its input."""
        return self.uses_torch and self.outside not in ("pause", "prompt")


HANGS = [
    Case("sleep-ddp", "train.py ddp", "back_off", 2),
    Case("sleep-torchrun", "train.py", "back_off", 2, "torchrun", monitor="file"),
    Case("sleep-sockets", "sockets.py", "back_off", quick=True),
    Case("sleep-unlogged", "sockets.py", "back_off", monitor="none"),
    Case("sleep-mpi", "solver.c", "await_licence", 2, "mpirun", spins=True, quick=True),
    Case("sleep-gpu", "gpu.py", "back_off", 2, spins=True),
    Case("sleep-fifos", "ring.c", "await_licence", quick=True),
    Case("lock-threads", "train.py", "update_cache", 2, monitor="file"),
    Case("lock-file", "sockets.py", "lock_dataset"),
    Case("lock-queue-lightning", "fit.py", "next_prefetched", 2),
    Case("lock-mpi-tcp", "solver.c", "lock_mesh", 2, "mpirun-tcp", spins=True),
    Case("lock-unix-sockets", "ring.c socket", "lock_mesh", monitor="none"),
    Case("lock-shell", "relay.sh", "lock_output"),
    Case("busy-gloo", "train.py", "await_flag", 2, spins=True),
    Case("busy-sockets", "sockets.py", "skip_padding", monitor="file", spins=True, is_missed=True),
    Case("busy-mpi", "solver.c", "await_halo", 3, "mpirun", spins=True, quick=True),
    Case("busy-gpu", "gpu.py", "await_flag", 2, spins=True),
    Case("poll-gloo", "train.py", "await_marker", 2),
    Case("poll-logging", "sockets.py", "await_manifest", monitor="none", quick=True),
    Case("poll-http", "sockets.py", "await_export", monitor="none"),
    Case("poll-unix-sockets", "ring.c socket", "await_input"),
    Case("poll-shell", "relay.sh", "await_upload", monitor="none", is_missed=True),
    Case("stopped-gloo", "train.py", "get_stopped", 2),
    Case("stopped-sockets", "sockets.py", "get_stopped"),
    Case("silent-server-gloo", "train.py", "read_shard", 2, monitor="file"),
    Case("silent-server-sockets", "sockets.py", "query_database"),
    Case("silent-server-midway", "sockets.py", "read_rest_of_shard"),
    Case("other-collective-gloo", "train.py", "save_best", says="collective"),
    Case("other-collective-ddp", "train.py ddp", "share_metrics", says="collective"),
    Case(
        "other-collective-mpi",
        "solver.c",
        "flush_results",
        launcher="mpirun",
        says="collective",
        spins=True,
    ),
    Case("other-collective-gpu", "gpu.py", "share_weights", spins=True),
    Case("worker-sleep", "train.py workers", "open_sample", 2, quick=True),
    Case("worker-silent-server", "train.py workers", "read_rest_of_shard"),
    Case("child-full-pipe", "sockets.py", "decode_video"),
    Case("asyncio-event", "sockets.py", "await_reward"),
    Case("single-task", "sockets.py", "wait_alone", 1, "alone"),
]

HEALTHY = [
    Case("evaluate-tensors", "train.py ddp", "evaluate", 2, monitor="none", spins=True),
    Case("evaluate-python", "sockets.py", "score_transcripts", spins=True, quick=True),
    Case("evaluate-lightning", "fit.py", "score_summaries", 2, spins=True),
    Case("evaluate-gpu", "gpu.py", "evaluate", 2, spins=True),
    Case("evaluate-mpi", "solver.c", "solve_coarse_grid", 2, "mpirun", "none", spins=True),
    Case("compile-torch", "train.py", "compile_model", 2, monitor="none", spins=True),
    Case("compile-in-process", "sockets.py", "compile_templates", actor=1, spins=True),
    Case("compile-children", "sockets.py", "compile_kernels", monitor="none", spins=True),
    Case("compile-grandchildren", "sockets.py", "build_extension", actor=2, spins=True),
    Case("checkpoint-torchrun", "train.py", "save_checkpoint", 2, "torchrun", "none"),
    Case("checkpoint-one-file", "sockets.py", "save_one_file", quick=True),
    Case("checkpoint-many-files", "sockets.py", "save_many_files", monitor="file"),
    Case("checkpoint-gpu", "gpu.py", "save_one_file", 2, spins=True),
    Case("checkpoint-mpi", "solver.c", "write_restart_file", 2, "mpirun", spins=True),
    Case("checkpoint-fifos", "ring.c", "write_restart_file", actor=1),
    Case("checkpoint-shell", "relay.sh", "pack_results", monitor="none", actor=1),
    Case("download-main-thread", "train.py", "download_to_memory", 2, monitor="none"),
    Case("download-to-file", "sockets.py", "download_to_file", actor=1),
    Case("download-thread", "sockets.py", "download_in_thread", actor=2, quick=True),
    Case("download-child", "sockets.py", "download_in_child", monitor="none"),
    Case("download-worker", "train.py workers", "download_to_memory", 2, actor=1),
    Case("all-rest", "sockets.py", "rest", monitor="none", actor="all", quick=True),
    Case("all-import", "sockets.py", "import_plugins", monitor="none", actor="all"),
    Case("paused", "sockets.py", "steady", outside="pause"),
    Case("debugger", "sockets.py", "debug", outside="prompt"),
    Case("debugger-torch", "train.py", "debug_together", 2, actor="all", outside="prompt"),
    Case("overloaded", "train.py", "steady", 2, outside="load", spins=True),
    Case("starved-rank", "sockets.py", "work_while_starved", outside="load", spins=True),
    Case("in-collective-gloo", "train.py large", "steady", 2, monitor="none", spins=True),
    Case("in-collective-mpi", "solver.c", "steady", 2, "mpirun", "none", spins=True),
    Case("in-collective-gpu", "gpu.py", "steady", 2, monitor="none", spins=True),
    Case("idle-servers", "serve.py", "steady", monitor="none"),
    Case("idle-servers-asyncio", "serve.py asyncio", "steady"),
    Case("idle-servers-mixed", "serve.py mixed", "steady"),
    Case("single-task-download", "sockets.py", "download_to_file", 1, "alone"),
]

CASES = HANGS + HEALTHY

if misplaced := [case.name for case in CASES if bool(case.hang) != (case in HANGS)]:
    raise ValueError(f"only a hang has a marker comment, and each has one: {', '.join(misplaced)}")
