"""The daemons of other supervisors, for as long as a `with` block lasts."""

import contextlib
import subprocess
from collections.abc import Iterator

from .harness import Bench, until


@contextlib.contextmanager
def spooler(bench: Bench, slots: int = 1) -> Iterator[None]:
    bench.run("tsp", "-S", str(slots))
    try:
        yield
    finally:
        bench.run("tsp", "-K")


@contextlib.contextmanager
def _server(bench: Bench, *argv: str) -> Iterator[subprocess.Popen[bytes]]:
    with bench.start(*argv, output="server") as server:
        try:
            yield server
        finally:
            server.terminate()


@contextlib.contextmanager
def pueue(bench: Bench, slots: int = 1) -> Iterator[None]:
    with _server(bench, "pueued"):
        until(lambda: bench.start("pueue", "parallel", str(slots)).wait() == 0)
        try:
            yield
        finally:
            bench.run("pueue", "reset", "--force")
            until(lambda: bench.run("pueue", "status", "--json") and '"tasks":{}' in bench.output())


@contextlib.contextmanager
def supervisord(bench: Bench, command: str, copies: int = 1) -> Iterator[None]:
    (bench.folder / "supervisord.conf").write_text(f"""
[supervisord]
nodaemon = true
minfds = 4096
[program:task]
command = {command}
numprocs = {copies}
process_name = %(process_num)s
autorestart = false
startsecs = 0
stdout_logfile_maxbytes = 0
""")
    with _server(bench, "supervisord", "-c", "supervisord.conf"):
        yield
