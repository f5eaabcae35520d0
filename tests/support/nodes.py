"""Three nodes, each a network namespace with its own daemon, and a real etcd."""

import contextlib
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .commands import Argument, Command
from .etcd import Etcd
from .network import Network
from .processes import Process
from .sandbox import Tether

# Long enough for a busy machine. It is waited out only where a node is lost.
LEASE = "10s"


class Nodes:
    def __init__(self, tether: Tether, tls: Sequence[Argument] = ()) -> None:
        self.tether = tether
        self.network = Network(tether, 3)
        self.etcd = Etcd(tether, self.network, tls)
        self.url = f"{'etcds' if tls else 'etcd'}://{self.etcd.endpoint}/job"

    def home(self, node: int) -> Path:
        return self.tether.scratch / f"home{node}"

    def start(
        self, node: int, *arguments: Argument, env: Mapping[str, str] | None = None
    ) -> Command:
        variables = {"TETHER_HOME": str(self.home(node)), "GLOO_SOCKET_IFNAME": "eth0"}
        return self.tether.start(
            *arguments, via=self.network.on(node), env={**variables, **(env or {})}
        )

    def join(
        self,
        node: int,
        *arguments: Argument,
        nodes: int | str = 3,
        rank: int | None = None,
        **options: Any,
    ) -> Command:
        meeting: list[Argument] = [
            "--rendezvous",
            self.url,
            "--rendezvous-lease",
            LEASE,
            "--nodes",
            nodes,
        ]
        if rank is not False:
            meeting += ["--node-rank", node if rank is None else rank]
        return self.start(node, "run", *meeting, *arguments, **options)

    def run(self, *arguments: Argument, **options: Any) -> list[Command]:
        return [self.join(node, *arguments, **options) for node in range(3)]

    def status(self, node: int) -> Any:
        return self.start(node, "status", "--json").finish().json[0]

    def verdict(self, runs: Sequence[Command], code: int, nodes: Sequence[int] = range(3)) -> Any:
        """The cause, on which those nodes must agree."""
        for node in nodes:
            runs[node].finish(code, patience=300)
        causes = [self.status(node)["cause"] for node in nodes]
        assert causes == [causes[0]] * len(causes)
        return causes[0]

    def await_ranks(self, count: int = 3) -> list[Process]:
        return [self.tether.announced(f"started.{rank}") for rank in range(count)]

    def daemon(self, node: int) -> Process:
        return self.tether.process(
            self.start(node, "daemon", "status", "--json").finish().json["pid"]
        )

    def kill(self, node: int) -> None:
        """As a loss of power would: none of its processes sees another go."""
        home = f"TETHER_HOME={self.home(node)}\0".encode()
        doomed = [found for found in self.tether.processes() if home in found.read("environ")]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in doomed:
                with contextlib.suppress(ProcessLookupError):
                    process.signal(number)

    def close(self) -> None:
        for node in range(3):
            self.start(node, "daemon", "stop").finish(None)
