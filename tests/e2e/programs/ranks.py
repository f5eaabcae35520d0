"""PyTorch ranks over gloo, one of which has a fault: ranks.py FAULT RANK [ddp].

It runs under torchrun too. DistributedDataParallel takes twice as long to start as all_reduce.
"""

import atexit
import datetime
import itertools
import os
import sys

import faults
import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record


def train() -> None:
    model = None
    if "ddp" in sys.argv:
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    for step in itertools.count():
        if step == 3 and faults.FAULT == "peers-time-out":
            dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=2))
        if not faults.load_batch(step):
            return
        if model is None:
            dist.all_reduce(torch.ones(4))
        else:
            model(torch.ones(8, 4)).sum().backward()
        print(f"step {step}")


def exit_before_teardown() -> None:
    """A thread of gloo that wants the GIL while Python is torn down aborts the process."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1 if hasattr(sys, "last_value") else 0)


def main() -> None:
    atexit.register(exit_before_teardown)
    dist.init_process_group("gloo")
    with faults.clean_up():
        train()


if faults.FAULT == "record":
    sys.excepthook = lambda *_: None  # The error file alone has the message.
    record(main)()
else:
    main()
