"""Hosts of a test's own: network namespaces on a bridge, with no way to the machine's network."""

from .commands import Argument, Command
from .needs import need_root
from .sandbox import Tether


class Network:
    """Each namespace lasts as long as a process that sleeps in it, so none can be left behind."""

    def __init__(self, tether: Tether, hosts: int) -> None:
        need_root()
        self._tether = tether
        self._hub = self._namespace("hub")
        self._hosts = [self._namespace(f"node{number}") for number in range(hosts)]
        self._ip(self._hub, "link add br0 type bridge", "link set br0 up")
        self._ip(self._hub, f"addr add {self.address(None)}/24 dev br0")
        for number, host in enumerate(self._hosts):
            pair = f"link add v{number} type veth peer name eth0 netns {host.process.pid}"
            self._ip(self._hub, pair, f"link set v{number} master br0 up")
            self._ip(host, f"addr add {self.address(number)}/24 dev eth0", "link set eth0 up")

    @staticmethod
    def address(host: int | None) -> str:
        """None is the hub, which no partition cuts off from itself."""
        return f"192.0.2.{1 if host is None else 10 + host}"

    def on(self, host: int | None) -> list[Argument]:
        """To be put before a command that is to run there."""
        return self._enter(self._hub if host is None else self._hosts[host])

    def cut_off(self, host: int) -> None:
        """Its packets vanish, with no error at either end."""
        self._ip(self._hub, f"link set v{host} nomaster")

    def reconnect(self, host: int) -> None:
        self._ip(self._hub, f"link set v{host} master br0")

    def _namespace(self, name: str) -> Command:
        script = f"hostname {name} && ip link set lo up && echo up && exec sleep infinity"
        holder = self._tether.spawn("unshare", "--net", "--uts", "sh", "-c", script)
        holder.await_output(b"up")
        return holder

    @staticmethod
    def _enter(holder: Command) -> list[Argument]:
        return ["nsenter", "--net", "--uts", "--target", holder.process.pid]

    def _ip(self, holder: Command, *commands: str) -> None:
        script = " && ".join(f"ip {command}" for command in commands)
        self._tether.spawn(*self._enter(holder), "sh", "-c", script).finish()
