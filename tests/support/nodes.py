"""Three nodes, each a network namespace with its own daemon, and a real etcd."""

import contextlib
import signal

from .etcd import Etcd
from .network import Network

# Long enough for a busy machine. It is waited out only where a node is lost.
LEASE = "10s"


class Nodes:
    def __init__(self, tether, tls=()):
        self.tether = tether
        self.network = Network(tether, 3)
        self.etcd = Etcd(tether, self.network, tls)
        self.url = f"{'etcds' if tls else 'etcd'}://{self.etcd.endpoint}/job"

    def home(self, node):
        return self.tether.scratch / f"home{node}"

    def start(self, node, *arguments, env=None):
        variables = {"TETHER_HOME": str(self.home(node)), "GLOO_SOCKET_IFNAME": "eth0"}
        return self.tether.start(*arguments, via=self.network.on(node), env=variables | (env or {}))

    def join(self, node, *arguments, nodes=3, rank=None, **options):
        meeting = ["--rendezvous", self.url, "--rendezvous-lease", LEASE, "--nodes", nodes]
        if rank is not False:
            meeting += ["--node-rank", node if rank is None else rank]
        return self.start(node, "run", *meeting, *arguments, **options)

    def run(self, *arguments, **options):
        return [self.join(node, *arguments, **options) for node in range(3)]

    def status(self, node):
        return self.start(node, "status", "--json").finish().json[0]

    def verdict(self, runs, code, nodes=range(3)):
        """The cause, on which those nodes must agree."""
        for node in nodes:
            runs[node].finish(code, patience=300)
        causes = [self.status(node)["cause"] for node in nodes]
        assert causes == [causes[0]] * len(causes)
        return causes[0]

    def await_ranks(self, count=3):
        return [self.tether.announced(f"started.{rank}") for rank in range(count)]

    def daemon(self, node):
        return self.tether.process(
            self.start(node, "daemon", "status", "--json").finish().json["pid"]
        )

    def kill(self, node):
        """As a loss of power would: none of its processes sees another go."""
        home = f"TETHER_HOME={self.home(node)}\0".encode()
        doomed = [found for found in self.tether.processes() if home in found.read("environ")]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in doomed:
                with contextlib.suppress(ProcessLookupError):
                    process.signal(number)

    def close(self):
        for node in range(3):
            self.start(node, "daemon", "stop").finish(None)
