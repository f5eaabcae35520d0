"""Trains a tiny model over gloo: with all_reduce by hand, or given `ddp`, with DDP."""

import sys
import time

import hangs
import phases
import torch
import torch.distributed as dist
import torch.distributed.nn  # If DDP imports it later, gloo's threads stay, and may abort the exit.
from scenario import ACTION, IS_ACTOR, RANK, STEPS, Schedule, begin

model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
BATCH = 4


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**7

    def __getitem__(self, index):
        if IS_ACTOR and index == 2 * STEPS * BATCH:
            if ACTION == "open_sample":
                begin()
                time.sleep(10**6)  # hang: open_sample, rank 1
            elif ACTION == "read_rest_of_shard":
                hangs.read_rest_of_shard(begin())
            elif ACTION == "download_to_memory":
                phases.download_to_memory(begin())
        return torch.randn(64)


def save_best(_):
    dist.barrier()  # hang: save_best, rank 1


def share_metrics(_):
    dist.broadcast(torch.zeros(3), src=0)  # hang: share_metrics, rank 2


@torch.no_grad()
def evaluate(end):
    total = 0.0
    for _ in phases.until(end):
        batch = torch.randn(512, 64)
        total += torch.nn.functional.mse_loss(model(batch), batch[:, :1]).item()
    print("validation loss", total)


def compile_model(end):
    for number in phases.until(end):
        torch.compiler.reset()
        torch.compile(model, backend="aot_eager")(torch.randn(number + 2, 64))


class SlowFile:
    """A file on a disk that takes half a second for each write."""

    def __init__(self, file, end):
        self.file, self.end, self.flush = file, end, file.flush

    def write(self, data):
        time.sleep(0.5 if time.monotonic() < self.end else 0)
        return self.file.write(data)


def save_checkpoint(end):
    tensors = [torch.randn(4096) for _ in range(int(end - time.monotonic()) + 1)]
    with open("checkpoint.pt", "wb", buffering=0) as file:
        torch.save(tensors, SlowFile(file, end))


def debug_together(_):
    dist.breakpoint(rank=0)


def main():
    dist.init_process_group("gloo")
    is_ddp = "ddp" in sys.argv
    network = torch.nn.parallel.DistributedDataParallel(model) if is_ddp else model
    # A worker of the data loader does the action in these jobs, and the main thread only steps.
    has_workers = "workers" in sys.argv
    loader = torch.utils.data.DataLoader(Samples(), BATCH, num_workers=2 if has_workers else 0)
    batches = iter(loader)
    schedule = Schedule(vars(hangs), vars(phases), globals())
    large = torch.zeros(4_000_000 if "large" in sys.argv else 0)
    for step, batch in enumerate(batches):
        if not has_workers:
            schedule.advance()
        loss = network(batch).square().mean()
        loss.backward()
        for weights in model.parameters():
            if not is_ddp:
                dist.all_reduce(weights.grad)
            weights.data -= 0.01 * weights.grad
        model.zero_grad()
        if len(large):
            dist.all_reduce(large)
        elif "flat-out" not in sys.argv:
            time.sleep(0.1)  # This stands for a larger model, and leaves the cores to others.
        if RANK == 0 and step % 10 == 0 and "flat-out" not in sys.argv:
            print(f"step {step} loss {loss.item():.4f}")
        done = torch.tensor(float(step > 3 * STEPS if has_workers else schedule.is_done))
        dist.all_reduce(done)
        if done:
            break
    dist.barrier()
    dist.destroy_process_group()


main()
