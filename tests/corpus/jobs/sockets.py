"""Ranks that add up a number through rank 0 at each step, over plain TCP."""

import os
import socket
import time

import hangs
import phases
from scenario import RANK, SIZE, Schedule

ADDRESS = ("127.0.0.1", int(os.environ.get("MASTER_PORT", 0)))


def connect():
    if RANK == 0:
        with socket.create_server(ADDRESS) as server:
            return [server.accept()[0] for _ in range(SIZE - 1)]
    while True:
        try:
            return [socket.create_connection(ADDRESS)]
        except ConnectionRefusedError:
            time.sleep(0.05)


def add_up(peers, value):
    if RANK != 0:
        peers[0].sendall(bytes([value]))
        return peers[0].recv(1)[0]
    for peer in peers:
        value += peer.recv(1)[0]
    for peer in peers:
        peer.sendall(bytes([value]))
    return value


def main():
    schedule = Schedule(vars(hangs), vars(phases))
    peers = connect()
    while not add_up(peers, schedule.is_done):
        phases.edit_distance(phases.make_sentence(), phases.make_sentence())
        time.sleep(0.1)
        schedule.advance()
        if RANK == 0 and schedule.step % 10 == 0:
            print("step", schedule.step)


main()
