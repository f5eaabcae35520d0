"""A group on several nodes that restarts with other nodes than it began with."""

import contextlib
import signal

import pytest

from support import ROOT, need_tool, sh, wait_for
from support.nodes import Nodes

OPTIONS = ["--max-restarts", 1, "--grace", "1s"]
PLACE = "echo $TETHER_TASK $RANK/$WORLD_SIZE $TETHER_ATTEMPT $TORCHELASTIC_RESTART_COUNT"


def first_attempt_idles(then=PLACE, first="exec sleep 1000"):
    script = f"if [ $TETHER_ATTEMPT = 1 ]; then echo $$ > started.$RANK; {first}; fi; {then}"
    return ["--", *sh(script)]


def await_words(run, words):
    wait_for(lambda: words.encode() in run.stderr, words)


@pytest.fixture
def nodes(tether):
    with contextlib.closing(Nodes(tether)) as cluster:
        yield cluster


def test_a_node_that_comes_later_replaces_a_lost_master_and_pytorch_trains(nodes):
    train = f"exec {need_tool('python')} {ROOT / 'config/examples/train.py'}"
    command = [*OPTIONS, *first_attempt_idles(train)]
    runs = [nodes.join(node, *command, nodes=2) for node in range(2)]
    nodes.await_ranks(2)
    nodes.kill(0)
    await_words(runs[1], "its lease has ended; waiting up to 10m for a node to join")
    assert nodes.status(1)["waiting_for"] == "another node to join"
    nodes.daemon(1).kill()
    runs.append(nodes.join(2, *command, nodes=2, rank=0))
    assert nodes.verdict(runs, 0, [1, 2]) is None
    for node in (1, 2):
        assert nodes.status(node)["earlier_attempts"][0]["cause"]["host"] == "node0"


def test_a_spare_starts_only_when_the_rank_of_a_frozen_daemon_is_gone(nodes):
    stubborn = "trap '' TERM; exec sleep 1000"
    beside = "for p in $(cat started.*); do [ -e /proc/$p ] && exit 9; done"
    command = [*OPTIONS, "--raw", *first_attempt_idles(f"{beside}; {PLACE}", stubborn)]
    runs = [nodes.join(node, *command, nodes=2) for node in range(2)]
    nodes.await_ranks(2)
    runs.append(nodes.join(2, *command, nodes=2, rank=False))
    await_words(runs[2], "waits as a spare")
    daemon = nodes.daemon(1)
    daemon.signal(signal.SIGSTOP)
    assert [runs[node].finish().out for node in (0, 2)] == ["rank.0 0/2 2 1\n", "rank.1 1/2 2 1\n"]
    daemon.kill()
    cause = nodes.verdict(runs, 1, [1])
    assert (cause["kind"], cause["host"]) == ("lost", "node1")


def test_the_nodes_that_remain_after_a_partition_are_renumbered(tether, nodes):
    runs = nodes.run(*OPTIONS, "-n", 2, *first_attempt_idles(), nodes="2:3")
    nodes.await_ranks(6)
    nodes.network.cut_off(1)
    assert "could not reach etcd" in nodes.verdict(runs, 1, [1])["message"]
    assert nodes.verdict(runs, 0, [0, 2]) is None
    assert "node 1 of 2 runs rank.2 to rank.3 of 4" in runs[2].finish().err
    assert sorted(runs[2].finish().out.splitlines()) == [
        "[rank.2] rank.2 2/4 2 1",
        "[rank.3] rank.3 3/4 2 1",
    ]


def test_a_node_whose_hardware_failed_is_not_taken_again(tether, nodes):
    fault = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered' >&2; exit 1"
    first = f"[ $RANK = 1 ] && {{ {fault}; }}; exec sleep 1000"
    command = [*OPTIONS, *first_attempt_idles("until [ -e go ]; do sleep 0.02; done", first)]
    runs = [nodes.join(node, *command, nodes=2) for node in range(2)]
    assert "the group goes on without this node" in runs[1].finish(1).err
    again = nodes.join(1, *command, nodes=2)
    await_words(again, "waits as a spare")
    runs.append(nodes.join(2, *command, nodes=2, rank=False))
    assert "the hardware of node1 has failed in this job" in again.finish(125).err
    tether.open_gate()
    assert nodes.verdict(runs, 0, [0, 2]) is None
    assert nodes.status(2)["earlier_attempts"][0]["cause"]["host_fault"]


def test_a_spare_that_is_not_needed_ends_with_the_group(tether, nodes):
    command = [*OPTIONS, "--", *sh("touch ran.$(hostname); until [ -e go ]; do sleep 0.02; done")]
    runs = nodes.run(*command, nodes=2, rank=False)
    wait_for(lambda: any(b"waits as a spare" in run.stderr for run in runs), "a spare")
    tether.open_gate()
    assert nodes.verdict(runs, 0) is None
    assert len(list(tether.folder.glob("ran.*"))) == 2


def test_torchruns_range_of_nodes_starts_with_those_that_came(nodes):
    meeting = ["--rdzv-backend=etcd", f"--rdzv-endpoint={nodes.etcd.endpoint}"]
    line = ["--nnodes=1:2", *meeting, "--rdzv-conf=join_timeout=2", "--no-python"]
    assert nodes.start(0, "torchrun", *line, "printenv", "WORLD_SIZE").finish().out == "1\n"
