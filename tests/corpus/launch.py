"""Builds the jobs in C, and starts a case under tether or under plain torchrun."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from .cases import JOBS, Case
from .server import serving

# For each job: the compiler, the source and the product.
BUILDS = {
    "solver.c": (["mpicc", "-O1", "-fno-inline"], "solver.c", "solver"),
    "ring.c": (["cc", "-O1", "-fno-inline"], "ring.c", "ring"),
    "gpu.py": (["cc", "-shared", "-fPIC"], "nccl_stand_in.c", "libnccl_stand_in.so"),
}
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo"
MPI_TRANSPORTS = {
    "mpirun": "--mca pml ob1 --mca btl self,vader",
    "mpirun-tcp": "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo",
}


@dataclass(frozen=True)
class Site:
    """What all runs share."""

    folder: Path
    env: Mapping[str, str]  # It has TETHER_HOME, and tether in its PATH.
    tools: Path  # The folder with torchrun, py-spy and a Python that has PyTorch.
    server: str


@contextlib.contextmanager
def prepare(
    folder: Path, env: Mapping[str, str], tools: Path, cases: Iterable[Case]
) -> Iterator[Site]:
    for job in {case.file for case in cases} & BUILDS.keys():
        compiler, source, product = BUILDS[job]
        build = [*compiler, "-g", "-pthread", str(JOBS / source), "-o", str(folder / product)]
        subprocess.run(build, check=True)
    with serving() as server:
        yield Site(folder, env, tools, server)


@contextlib.contextmanager
def busy_cores(loops_per_core: int) -> Iterator[None]:
    cores = [*os.sched_getaffinity(0)] * loops_per_core
    # Each loop ends by itself if this process is killed.
    loop = ["sh", "-c", "while [ -e /proc/$PPID ]; do :; done"]
    loops = [subprocess.Popen(["taskset", "-c", str(core), *loop]) for core in cores]
    try:
        yield
    finally:
        for process in loops:
            process.kill()
            process.wait()


def _program(site: Site, case: Case) -> list[str]:
    file, *arguments = case.job.split()
    if file.endswith(".c"):
        return [str(site.folder / BUILDS[file][2]), *arguments]
    interpreter = str(site.tools / "python") if file.endswith(".py") else "bash"
    return [interpreter, str(JOBS / file), *arguments]


def under_torchrun(site: Site, case: Case) -> list[str]:
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={case.ranks}"]
    return [str(site.tools / "torchrun"), *options, *_program(site, case)[1:]]


def under_tether(site: Site, case: Case, options: Sequence[str]) -> list[str]:
    run = ["tether", "run", "--grace", "1s", *options]
    if case.outside == "prompt":
        run.append("--stdin")
    match case.launcher:
        case "replicas":
            return [*run, "-n", str(case.ranks), "--", *_program(site, case)]
        case "torchrun":
            return [*run, "--", *under_torchrun(site, case)]
        case "mpirun" | "mpirun-tcp":
            mpirun = f"{MPIRUN} {MPI_TRANSPORTS[case.launcher]} -n {case.ranks}".split()
            return [*run, "--", *mpirun, *_program(site, case)]
        case "alone":
            return [*run, "--", *_program(site, case)]


class Run:
    """A case that runs in a folder of its own, until the `with` block ends."""

    def __init__(self, site: Site, case: Case, command: Sequence[str], phase: float) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"{case.name}-", dir=site.folder))
        self.group = self.folder.name
        self._env = {
            **site.env,
            "PATH": f"{site.env['PATH']}:{site.tools}",
            "CORPUS_ACTION": case.action,
            "CORPUS_RANK": str(case.hang.rank if case.hang else case.actor),
            "CORPUS_MONITOR": case.monitor,
            "CORPUS_PHASE": str(phase),
            "CORPUS_SERVER": site.server,
            "CORPUS_BUILD": str(site.folder),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        if command[0] == "tether":
            command = [*command[:2], "--name", self.group, *command[2:]]
        with (self.folder / "output").open("wb") as output:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                bufsize=0,
            )

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.terminate()

    @property
    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def noted(self, name: str) -> float | None:
        """The number that the job has written to that file, if it has."""
        file = self.folder / name
        return float(text) if file.exists() and (text := file.read_text()) else None

    def await_note(self, name: str, patience: float = 300) -> float:
        deadline = time.monotonic() + patience
        while True:
            is_over = self.has_ended or time.monotonic() > deadline
            if (value := self.noted(name)) is not None:
                return value
            if is_over:
                raise RuntimeError(f"the job never wrote {name!r}:\n{self.output()[-2000:]}")
            time.sleep(0.1)

    def tether(self, command: str, *options: str) -> str:
        """The output of a tether command on this group."""
        argv = ["tether", command, self.group, *options]
        result = subprocess.run(argv, env=self._env, text=True, capture_output=True)
        if result.returncode != 0:
            raise RuntimeError(f"{result.stderr}`run` has printed:\n{self.output()[-2000:]}")
        return result.stdout

    def status(self) -> Any:
        return json.loads(self.tether("status", "--json"))

    def event_times(self, kind: str) -> list[float]:
        events = map(json.loads, self.tether("events", "--json").splitlines())
        return [datetime.fromisoformat(e["time"]).timestamp() for e in events if e["type"] == kind]
