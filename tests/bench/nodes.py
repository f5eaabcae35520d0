"""One group on many nodes. Here they are daemons that share this machine, its CPUs and an etcd."""

import contextlib
import itertools
import os
import re
import socket
import time
import urllib.request
from collections.abc import Iterator
from functools import partial

from .harness import Bench, Row, Unit, until

TASK = 'echo >> started; if [ "$RANK" = 0 ]; then read -r _ < trigger; exit 1; fi; exec sleep 60'
# torchrun stops no rank on another node. So there, each fails when its link to rank 0 closes.
LINKED_TASK = """
if [ "$RANK" = 0 ]; then exec 3<> link; echo >> started; read -r _ < trigger; exit 1; fi
exec < link; echo >> started; read -r _; exit 1
"""
JOBS = itertools.count()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])


@contextlib.contextmanager
def etcd(bench: Bench) -> Iterator[None]:
    os.mkfifo(bench.folder / "trigger")
    os.mkfifo(bench.folder / "link")
    url = bench.env["ETCD"] = f"http://127.0.0.1:{free_port()}"
    options = ["--listen-client-urls", url, "--advertise-client-urls", url]
    options += ["--listen-peer-urls", f"http://127.0.0.1:{free_port()}"]
    with bench.start("etcd", *options, output="etcd.log") as server:
        try:
            until(lambda: "serving" in (bench.folder / "etcd.log").read_text())
            yield
        finally:
            server.terminate()


def counters(bench: Bench) -> tuple[float, float]:
    """How many calls etcd has had, and how many events it has sent to watchers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{bench.env['ETCD']}/metrics") as page:
        text = page.read().decode()

    def total(name: str) -> float:
        return sum(map(float, re.findall(rf"(?m)^{name}\S* (\S+)$", text)))

    return total("grpc_server_started_total"), total("etcd_debugging_mvcc_events_total")


def per_node(bench: Bench, before: tuple[float, float], count: int) -> dict[str, float]:
    after = counters(bench)
    return {
        "requests": (after[0] - before[0]) / count,
        "watch events": (after[1] - before[1]) / count,
    }


def time_stop(bench: Bench, commands: list[list[str]], task: str = TASK) -> float:
    started = bench.folder / "started"
    started.write_text("")
    runs = [bench.start(*command, "sh", "-c", task) for command in commands]
    until(lambda: started.stat().st_size == len(commands))
    with (bench.folder / "trigger").open("wb", buffering=0) as pipe:
        time.sleep(0.3)  # Lets the work of starting die down.
        began = time.perf_counter()
        pipe.write(b"\n")
        for run in runs:
            bench.finish(run, code=1)
        return time.perf_counter() - began


def daemons(count: int, bench: Bench) -> dict[str, float]:
    url = f"{bench.env['ETCD'].replace('http', 'etcd')}/job{next(JOBS)}"
    command = ["tether", "run", "--rendezvous", url, "--nodes", str(count)]
    homes = [["env", f"TETHER_HOME={bench.folder}/node{node}"] for node in range(count)]
    before = counters(bench)
    try:
        seconds = time_stop(bench, [home + command for home in homes])
        return {"failure": seconds} | per_node(bench, before, count)
    finally:
        for home in homes:
            bench.run(*home, "tether", "daemon", "stop")


def torchrun(count: int, bench: Bench) -> dict[str, float]:
    command = ["torchrun", f"--nnodes={count}", "--rdzv-backend=c10d", "--local-addr=127.0.0.1"]
    command += [f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--no-python"]
    return {"failure": time_stop(bench, [command] * count, LINKED_TASK)}


def stand_ins(count: int, bench: Bench) -> dict[str, float]:
    program = bench.build / "tests/bench/stand_in_nodes"
    before = counters(bench)
    endpoint = bench.env["ETCD"].removeprefix("http://")
    bench.run(str(program), endpoint, f"job{next(JOBS)}", str(count))
    meeting, failure = map(float, bench.output().splitlines()[-2:])
    return {"meeting": meeting, "failure": failure} | per_node(bench, before, count)


COUNTS = {"requests": Unit("a node", 1), "watch events": Unit("a node", 1)}
ROWS = [
    Row(
        "nodes",
        "from one rank's failure until all nodes have returned; etcd's work for the whole run",
        {f"{count} nodes": partial(daemons, count) for count in (64, 32, 8, 2)}
        | {f"torchrun, {count}": partial(torchrun, count) for count in (8, 2)},
        rounds=5,
        slow=["torchrun, 8", "torchrun, 2"],
        units=COUNTS,
        scene=etcd,
    ),
    Row(
        "many-nodes",
        "the same with stand-ins, which have a daemon's core and its link to etcd, and no tasks",
        {f"{count} nodes": partial(stand_ins, count) for count in (1024, 256)},
        rounds=2,
        warms_up=False,
        units=COUNTS,
        scene=etcd,
    ),
]
