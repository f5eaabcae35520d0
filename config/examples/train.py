"""Fits a small network with DistributedDataParallel, on CPUs.

It reads the variables that torchrun sets, and works under any launcher that sets them:

    tether run -n 3 -- python train.py
"""

import argparse
import os

import torch
import torch.distributed as dist
import torch.distributed.nn  # If DDP imports it later, gloo's threads stay, and may abort the exit.
from torch.nn.parallel import DistributedDataParallel

FEATURES = 16
BATCH = 64


def train(steps: int) -> None:
    rank = dist.get_rank()
    torch.manual_seed(0)
    truth = torch.randn(FEATURES, 1)
    model = DistributedDataParallel(
        torch.nn.Sequential(torch.nn.Linear(FEATURES, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

    torch.manual_seed(1 + rank)  # Each rank sees other data.
    for step in range(steps):
        inputs = torch.randn(BATCH, FEATURES)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs @ truth)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and (step % 20 == 0 or step == steps - 1):
            print(f"step {step} loss {loss.item():.4f}")

    checksum = sum(parameter.sum().item() for parameter in model.parameters())
    print(f"rank {rank} of {dist.get_world_size()} is done; its weights sum to {checksum:.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits a small network on several processes.")
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps
    if "RANK" not in os.environ:
        parser.error("RANK is not set; start this with a launcher")

    dist.init_process_group("gloo")
    train(steps)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
