"""A trainer that saves a checkpoint when a sibling fails, and resumes from it.

    tether run -n 3 -- python3 checkpoint.py --fail-at 40    # rank.1 fails; the others save
    tether run -n 3 -- python3 checkpoint.py                 # they go on from where they were

It needs the tether package, and no framework. Without `tether run` it just trains.
"""

import argparse
import json
import os
import random
import threading
import time
from pathlib import Path

import tether

TRUE_WEIGHT = 3.0


class Trainer:
    """Fits y = weight * x."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.mutex = (
            threading.Lock()
        )  # A callback has its own thread, and must not see half a step.
        state = json.loads(file.read_text()) if file.exists() else {"step": 0, "weight": 0.0}
        self.step: int = state["step"]
        self.weight: float = state["weight"]

    def train_one_step(self) -> None:
        x = random.Random(self.step).uniform(-1, 1)
        time.sleep(0.01)  # Stands for the real work.
        with self.mutex:
            self.weight -= 0.1 * (self.weight - TRUE_WEIGHT) * x * x
            self.step += 1

    def save(self, why: object) -> None:
        draft = self.file.with_suffix(".new")
        with self.mutex:
            draft.write_text(json.dumps({"step": self.step, "weight": self.weight}))
            draft.replace(self.file)
            print(f"saved step {self.step} ({why})")


def train(member: tether.Member, trainer: Trainer, steps: int, fail_at: int | None) -> None:
    # tether holds the signal back while the callback runs, even if this thread is stuck.
    with member.add_resource(f"checkpoint of {member.task}", trainer.save):
        print(f"training from step {trainer.step}")
        while trainer.step < steps and not member.stopped:
            with member.stall_guard("step", 60):
                trainer.train_one_step()
            if trainer.step == fail_at:
                raise FloatingPointError(f"loss is NaN at step {trainer.step}")
        if trainer.step >= steps:
            trainer.save("done")


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains, and saves when a sibling fails.")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--fail-at", type=int, metavar="STEP", help="make rank 1 fail at this step")
    parser.add_argument("--folder", type=Path, default=Path("checkpoints"))
    arguments = parser.parse_args()

    rank = int(os.environ.get("RANK", 0))
    arguments.folder.mkdir(exist_ok=True)
    trainer = Trainer(arguments.folder / f"rank.{rank}.json")
    member = tether.Member.try_join()
    if member is None:
        while trainer.step < arguments.steps:
            trainer.train_one_step()
        trainer.save("done")
        return
    with member:
        train(member, trainer, arguments.steps, arguments.fail_at if rank == 1 else None)


if __name__ == "__main__":
    main()
