"""Ranks that add up a number at each step, as those of a training run add up their gradients.

    tether run -n 3 -- python3 ranks.py [--fault crash|hang]

It needs only Python, and knows nothing of tether. --fault makes rank 1 fail or hang at step 3.
"""

import argparse
import contextlib
import os
import socket
import threading
import time


def load_batch(step: int, fault: str | None) -> int:
    if fault == "crash" and step == 3:
        raise ValueError(f"batch {step} is corrupt")
    if fault == "hang" and step == 3:
        threading.Event().wait()
    return step


def receive(peer: socket.socket) -> int:
    with contextlib.suppress(ConnectionResetError):
        if data := peer.recv(1):
            return data[0]
    raise ConnectionError("Connection closed by peer")


def add_up(rank: int, peers: list[socket.socket], value: int) -> int:
    if rank == 0:
        for peer in peers:
            value += receive(peer)
    for peer in peers:
        peer.sendall(bytes([value % 256]))
    return value if rank == 0 else receive(peers[0])


def connect(rank: int, size: int) -> list[socket.socket]:
    """Rank 0 is connected to all the others, and they to it."""
    address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    if rank == 0:
        with socket.create_server(address) as server:
            return [server.accept()[0] for _ in range(size - 1)]
    while True:
        try:
            return [socket.create_connection(address)]
        except ConnectionRefusedError:
            time.sleep(0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description="Adds up numbers on several processes.")
    parser.add_argument("--fault", choices=["crash", "hang"])
    fault = parser.parse_args().fault
    if "RANK" not in os.environ:
        parser.error("RANK is not set; start this with a launcher")

    rank = int(os.environ["RANK"])
    peers = connect(rank, int(os.environ["WORLD_SIZE"]))
    try:
        for step in range(1, 6):
            total = add_up(rank, peers, load_batch(step, fault if rank == 1 else None))
            if rank == 0:
                print(f"step {step}: the sum is {total}")
    except ValueError:
        # Like many trainers it cleans up before it reports its error, so the others fail first.
        for peer in peers:
            peer.close()
        time.sleep(2)
        raise


if __name__ == "__main__":
    main()
