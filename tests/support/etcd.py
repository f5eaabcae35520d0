"""A real etcd, in the hub of a test's own network."""

from collections.abc import Sequence

from .commands import Argument, Command
from .network import Network
from .sandbox import Tether
from .waiting import wait_for


class Etcd:
    """`tls` is an authority, a certificate and its key, which also do for etcdctl."""

    def __init__(self, tether: Tether, network: Network, tls: Sequence[Argument] = ()) -> None:
        self._tether = tether
        self._hub = network.on(None)
        self._tls = tls
        self.endpoint = f"{network.address(None)}:2379"
        self._url = f"{'https' if tls else 'http'}://{self.endpoint}"
        self.start()

    def start(self, *more: Argument) -> None:
        options: list[Argument] = ["--data-dir", self._tether.scratch / "etcd"]
        options += ["--listen-client-urls", self._url, "--advertise-client-urls", self._url]
        options += ["--listen-peer-urls", "http://127.0.0.1:2380", "--heartbeat-interval", 20]
        options += ["--election-timeout", 200, "--client-cert-auth=" + str(bool(self._tls))]
        options += self._with_files("--trusted-ca-file", "--cert-file", "--key-file")
        self.server = self._tether.spawn(*self._hub, "etcd", *options, *more)
        wait_for(lambda: b"serving" in self.server.stderr, "etcd to serve")

    def keys(self) -> list[str]:
        return self._control("get", "--prefix", "--keys-only", "/").finish().out.split()

    def has_value(self, part: bytes) -> bool:
        return part in self._control("get", "--prefix", "/").finish().stdout

    def fill(self) -> None:
        """Until it refuses writes."""
        junk = ["put", "junk", "x" * 100_000]
        wait_for(lambda: "space exceeded" in self._control(*junk).finish(None).err, "it to be full")

    def add_users(self, **folders: str) -> None:
        """Each may use the keys below its folder, with the password "pass:word"."""
        commands = [["user", "add", "root:root"]]
        for user, folder in folders.items():
            commands += [
                ["user", "add", user, "--new-user-password", "pass:word"],
                ["role", "add", user],
                ["role", "grant-permission", user, "--prefix", "readwrite", folder],
                ["user", "grant-role", user, user],
            ]
        for command in [*commands, ["auth", "enable"]]:
            self._control("--command-timeout", "1m", *command).finish()

    def _control(self, *arguments: Argument) -> Command:
        options = ["--endpoints", self._url, *self._with_files("--cacert", "--cert", "--key")]
        return self._tether.spawn(*self._hub, "etcdctl", *options, *arguments)

    def _with_files(self, *options: str) -> list[Argument]:
        return [word for pair in zip(options, self._tls, strict=False) for word in pair]
