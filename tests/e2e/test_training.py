"""A real DistributedDataParallel script, which knows nothing of tether."""

import re

from support import ROOT, need_tool

TRAIN = ROOT / "config/examples/train.py"


def test_three_ranks_train_to_the_end(tether):
    output = tether("run", "-n", 3, "--", need_tool("python"), TRAIN, patience=300).out
    losses = [float(loss) for loss in re.findall(r"^\[rank\.0\] step \d+ loss (.*)", output, re.M)]
    assert losses[-1] < losses[0] / 10
    done = re.findall(
        r"^\[rank\.(\d)\] rank \1 of 3 is done; its weights sum to (.*)", output, re.M
    )
    assert sorted(rank for rank, _ in done) == ["0", "1", "2"]
    assert len({weights for _, weights in done}) == 1
    assert tether.task_processes() == []


def test_when_one_rank_is_killed_the_others_are_stopped(tether):
    run = tether.start("run", "-n", 3, "--", need_tool("python"), TRAIN, "--steps", 10**9)
    run.await_output(b"step 20 ")
    tether.process(tether.status(1)["tasks"][1]["pid"]).kill()
    assert "rank.1" in run.finish(137).err
    assert tether.task_processes() == []
    cause = tether.status(1)["cause"]
    assert (cause["task"], cause["signal"]) == ("rank.1", "SIGKILL")
