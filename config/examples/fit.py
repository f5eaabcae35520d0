"""The script of docs/training.md: DistributedDataParallel, a DataLoader, and a checkpoint.

    tether run -n 3 -- python fit.py [--fault crash|hang|slow]

It knows nothing of tether. --fault gives rank 1 one of the troubles that the guide is about.
"""

import argparse
import os
import signal
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # If DDP imports it later, gloo's threads stay, and may abort the exit.
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, RandomSampler, TensorDataset

FEATURES = 16
BATCH = 64


def augment(inputs: torch.Tensor, step: int, fault: str | None) -> torch.Tensor:
    if fault == "crash" and step == 30:
        raise ValueError(f"sample {step * BATCH} is corrupt")
    if fault == "hang" and step == 30:
        threading.Event().wait()
    if fault == "slow":
        time.sleep(0.2)
    return inputs + 0.01 * torch.randn_like(inputs)


def make_loader() -> DataLoader:
    inputs = torch.randn(4096, FEATURES)
    data = TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))
    return DataLoader(data, BATCH, sampler=RandomSampler(data, True, 10**12), num_workers=1)


def on_any_rank(is_true: bool) -> bool:
    votes = torch.tensor(int(is_true))
    dist.all_reduce(votes)
    return bool(votes > 0)


def train(steps: int, checkpoint: Path | None, fault: str | None) -> None:
    # The handler only takes note. All ranks must leave the loop at the same step, or one would wait
    # for another that has left.
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))

    is_first = dist.get_rank() == 0
    model = DistributedDataParallel(torch.nn.Linear(FEATURES, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    step = 0
    if checkpoint and checkpoint.exists():
        step, weights = torch.load(checkpoint)
        model.load_state_dict(weights)
        if is_first:
            print(f"resuming at step {step}")

    for inputs, targets in make_loader():
        loss = torch.nn.functional.mse_loss(model(augment(inputs, step, fault)), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        if is_first and step % 20 == 0:
            print(f"step {step} loss {loss.item():.4f}")
        if on_any_rank(bool(signals)) or step >= steps:
            break

    if checkpoint and is_first:
        draft = checkpoint.with_suffix(".new")
        torch.save((step, model.state_dict()), draft)
        draft.replace(checkpoint)
        print(f"saved step {step}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits a line on several processes.")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--checkpoint", type=Path, help="resume from this file, and save to it")
    parser.add_argument("--fault", choices=["crash", "hang", "slow"])
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("RANK is not set; start this with a launcher")

    dist.init_process_group("gloo")
    train(arguments.steps, arguments.checkpoint, arguments.fault if dist.get_rank() == 1 else None)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
