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
JOBS = itertools.count()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])


@contextlib.contextmanager
def etcd(bench: Bench) -> Iterator[None]:
    os.mkfifo(bench.folder / "trigger")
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


def fail_one(count: int, bench: Bench) -> dict[str, float]:
    started = bench.folder / "started"
    started.write_text("")
    url = f"{bench.env['ETCD'].replace('http', 'etcd')}/job{next(JOBS)}"
    command = ["tether", "run", "--rendezvous", url, "--nodes", str(count), "sh", "-c", TASK]
    homes = [["env", f"TETHER_HOME={bench.folder}/node{node}"] for node in range(count)]
    before = counters(bench)
    runs = [bench.start(*home, *command) for home in homes]
    until(lambda: started.stat().st_size == count)
    with (bench.folder / "trigger").open("wb", buffering=0) as pipe:
        time.sleep(0.3)  # Lets the work of starting die down.
        began = time.perf_counter()
        pipe.write(b"\n")
        for run in runs:
            bench.finish(run, code=1)
        seconds = time.perf_counter() - began
    after = counters(bench)
    for home in homes:
        bench.run(*home, "tether", "daemon", "stop")
    return {
        "failure": seconds,
        "requests": after[0] - before[0],
        "watch events": after[1] - before[1],
    }


ROWS = [
    Row(
        "nodes",
        "from one rank's failure until all nodes have returned; etcd's work for the whole run",
        {f"{count} nodes": partial(fail_one, count) for count in (32, 8, 2)},
        rounds=5,
        units={"requests": Unit("", 1), "watch events": Unit("", 1)},
        scene=etcd,
    )
]
