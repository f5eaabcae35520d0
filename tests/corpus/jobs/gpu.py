"""Trains on the stand-in for CUDA and NCCL, whose waits spin."""

import ctypes
import os

import hangs
import phases
from scenario import RANK, SIZE, Schedule

device = ctypes.CDLL(os.path.join(os.environ["CORPUS_BUILD"], "libnccl_stand_in.so"))


def share_weights(_):
    device.ncclBroadcast()
    device.cudaStreamSynchronize()  # hang: share_weights, rank 1


def evaluate(end):
    losses = []
    for _ in phases.until(end):
        batch = phases.make_sentence()
        device.cudaLaunchKernel(30)
        device.cudaStreamSynchronize()
        losses.append(sum(batch))
    print("validation loss", sum(losses))


def train_step(is_done):
    device.cudaLaunchKernel(100)
    device.ncclAllReduce(is_done)
    device.cudaStreamSynchronize()
    return device.reduced_value()


def main():
    if device.ncclCommInitRank(b"communicator", SIZE, RANK) != 0:
        raise SystemExit("cannot map the communicator's file")
    schedule = Schedule(vars(hangs), vars(phases), globals())
    while not train_step(schedule.is_done):
        schedule.advance()


main()
