"""DistributedDataParallel on gloo. Rank 1 is slow in the way that the file `way` names.

With --spawn it starts both ranks itself.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def is_slow(rank, way):
    return rank == 1 and Path("way").read_text() == way


def rest():
    time.sleep(0.2)


def augment():
    end = time.thread_time() + 0.15
    while time.thread_time() < end:
        pass


class Shards(torch.utils.data.Dataset):
    def __init__(self, rank):
        self.rank = rank

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if is_slow(self.rank, "loads"):
            time.sleep(0.3)
        return torch.ones(64, 256)


def train(rank, meeting):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", meeting, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
    batches = torch.utils.data.DataLoader(
        Shards(rank), num_workers=1, multiprocessing_context="fork"
    )
    for step, batch in enumerate(batches):
        if is_slow(rank, "sleeps"):
            rest()
        if is_slow(rank, "computes"):
            augment()
        time.sleep(0.02)
        model(batch).sum().backward()
        if step == 2:
            print("ready", flush=True)


if "--spawn" in sys.argv:
    torch.multiprocessing.start_processes(
        train, (Path("meeting").absolute().as_uri(),), 2, start_method="fork"
    )
else:
    train(int(os.environ["RANK"]), "env://")
