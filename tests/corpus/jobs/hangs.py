"""Ways in which one rank of a Python job stops for ever."""

import asyncio
import fcntl
import json
import os
import queue
import signal
import socket
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path

from scenario import SERVER


def back_off(_):
    milliseconds = 3_600_000
    time.sleep(milliseconds)  # hang: back_off, rank 1


def update_cache(_):
    cache, index = threading.Lock(), threading.Lock()
    both_hold_one = threading.Barrier(2)

    def evict():
        with index:
            both_hold_one.wait()
            cache.acquire()

    threading.Thread(target=evict, daemon=True).start()
    with cache:
        both_hold_one.wait()
        index.acquire()  # hang: update_cache, rank 0


def lock_dataset(_):
    with open("dataset.lock", "w") as forgotten, open("dataset.lock") as again:
        fcntl.flock(forgotten, fcntl.LOCK_EX)
        fcntl.flock(again, fcntl.LOCK_EX)  # hang: lock_dataset, rank 2


def next_prefetched(_):
    batches = queue.Queue()  # The thread that filled it has died.
    return batches.get()  # hang: next_prefetched, rank 1


def await_flag(_):
    state = {"ready": False}
    while not state["ready"]:  # hang: await_flag, rank 1
        pass  # hang: await_flag, rank 1


def skip_padding(_):
    tokens, position, skipped = [0] * 8, 0, 0
    while tokens[position] == 0:  # hang: skip_padding, rank 2
        position = (position + 1) % len(tokens)  # hang: skip_padding, rank 2
        skipped += 1  # hang: skip_padding, rank 2


def await_marker(_):
    while not os.path.exists("shard.done"):  # hang: await_marker, rank 1
        time.sleep(0.1)  # hang: await_marker, rank 1


def await_manifest(_):
    manifest = Path("manifest.json")
    manifest.write_text('{"complete": false}')
    while not json.loads(manifest.read_text())["complete"]:  # hang: await_manifest, rank 2
        print("waiting for the manifest", flush=True)  # hang: await_manifest, rank 2
        time.sleep(0.5)  # hang: await_manifest, rank 2


def await_export(_):
    url = f"{SERVER}/status"
    while urllib.request.urlopen(url).read() == b"pending":  # hang: await_export, rank 1
        print("the export is pending", flush=True)  # hang: await_export, rank 1
        time.sleep(2)  # hang: await_export, rank 1


def get_stopped(_):
    os.kill(os.getpid(), signal.SIGSTOP)  # hang: get_stopped, rank 1


def read_shard(_):
    return urllib.request.urlopen(f"{SERVER}/silent").read()  # hang: read_shard, rank 1


def read_rest_of_shard(_):
    with urllib.request.urlopen(f"{SERVER}/half", timeout=3600) as response:
        return response.read()  # hang: read_rest_of_shard, rank 2


def query_database(_):
    server = urllib.parse.urlsplit(SERVER)
    with socket.create_connection((server.hostname, server.port)) as connection:
        connection.sendall(b"GET /silent HTTP/1.0\r\n\r\n")
        return connection.recv(100)  # hang: query_database, rank 1


def decode_video(_):
    # Nobody reads the child's output, so it blocks once the pipe is full.
    child = subprocess.Popen(["head", "-c", "1M", "/dev/zero"], stdout=subprocess.PIPE)
    child.wait()  # hang: decode_video, rank 1


def await_reward(_):
    async def score():
        await asyncio.Event().wait()

    asyncio.run(score())  # hang: await_reward, rank 2


def wait_alone(_):
    threading.Event().wait()  # hang: wait_alone, rank 0
