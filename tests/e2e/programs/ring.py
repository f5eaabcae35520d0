"""Passes a token around a ring of TCP sockets. One process has a fault: ring.py FAULT RANK."""

import itertools
import os
import socket
import time
from pathlib import Path

import faults


def join_ring() -> tuple[socket.socket, socket.socket]:
    ports = Path(os.environ["TETHER_TMPDIR"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        (ports / str(faults.RANK)).symlink_to(str(server.getsockname()[1]))
        next_port = ports / str((faults.RANK + 1) % int(os.environ["WORLD_SIZE"]))
        while not next_port.is_symlink():
            time.sleep(0.01)
        right = socket.create_connection(("127.0.0.1", int(next_port.readlink().name)))
        return server.accept()[0], right


def exchange(left: socket.socket, right: socket.socket) -> None:
    """Returns when every process has got this far."""
    for _ in range(int(os.environ["WORLD_SIZE"])):
        right.sendall(b"x")
        if not left.recv(1):
            raise ConnectionError("the peer closed the connection")


def main() -> None:
    left, right = join_ring()
    with faults.clean_up():
        for step in itertools.count():
            if step == 3 and faults.FAULT == "peers-time-out":
                left.settimeout(1)
            if not faults.load_batch(step):
                return
            exchange(left, right)
            print(f"step {step}")


main()
