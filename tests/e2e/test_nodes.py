"""One group on three nodes, each a network namespace with its own daemon, and a real etcd."""

import contextlib
import json
import signal
from pathlib import Path

import pytest

from support import gate, need, need_root, need_tool, sh, wait_for
from support.certificates import Authority
from support.network import Network
from support.nodes import Nodes

RANKS = Path(__file__).parent / "programs/ranks.py"
TRAIN = Path(__file__).parents[2] / "config/examples/train.py"
RESET = "echo 'read: Connection reset by peer' >&2; exit 1"
STARTED = "echo $$ > started.$RANK"
IDLE = f"{STARTED}; exec sleep 1000"


@pytest.fixture
def nodes(tether):
    with contextlib.closing(Nodes(tether)) as cluster:
        yield cluster


def by_rank(*scripts, others=IDLE):
    cases = " ".join(f"{rank}) {script};;" for rank, script in enumerate(scripts) if script)
    return ["--", *sh(f"case $RANK in {cases} *) {others};; esac")]


def torch_ranks(fault, rank):
    return [need_tool("python"), "-B", RANKS, fault, rank]


def test_ranks_are_global_and_nodes_may_differ_in_size(tether, nodes):
    names = "TETHER_TASK RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK MASTER_ADDR"
    script = sh("echo " + " ".join(f"${name}" for name in names.split()) + " $MASTER_PORT")
    runs = [nodes.join(n, "-n", 1 + n, "--raw", "--", *script, rank=2 - n) for n in range(3)]
    lines = sorted(line.split() for run in runs for line in run.finish().out.splitlines())
    master = nodes.network.address(2)
    assert [" ".join(line[:-1]) for line in lines] == [
        f"rank.0 0 0 6 3 0 {master}",
        f"rank.1 1 1 6 3 0 {master}",
        f"rank.2 2 2 6 3 0 {master}",
        f"rank.3 3 0 6 2 1 {master}",
        f"rank.4 4 1 6 2 1 {master}",
        f"rank.5 5 0 6 1 2 {master}",
    ]
    assert len({line[-1] for line in lines}) == 1
    assert nodes.start(1, "logs", "1/rank.4").finish().out.startswith("rank.4 ")
    wait_for(lambda: not nodes.etcd.keys(), "the keys to go")


def test_pytorch_trains_across_nodes_that_ask_for_no_rank(nodes):
    runs = nodes.run("--", need_tool("python"), TRAIN, rank=False)
    assert nodes.verdict(runs, 0) is None


def test_an_exception_on_a_far_node_is_everyones_cause(tether, nodes):
    runs = nodes.run("--settle", "1m", "--", *torch_ranks("late", 2))
    cause = nodes.verdict(runs, 1)
    assert (cause["task"], cause["host"]) == ("rank.2", "node2"), cause
    for run in runs:
        assert b"failed: rank.2 on node2: ValueError: loss is NaN" in run.stderr
    assert tether.task_processes() == []


def test_a_hung_pytorch_rank_is_found_among_the_stacks_of_all_nodes(nodes):
    script = sh('until [ -e culprit ]; do printf .; sleep 0.2; done & exec "$@"')
    runs = nodes.run("--stall", "3s", "--", *script, "sh", *torch_ranks("hang", 1))
    cause = nodes.verdict(runs, 124)
    assert (cause["kind"], cause["task"], cause["host"]) == ("stall", "rank.1", "node1")
    assert cause["evidence"][0].startswith("rank.1 is in load_batch (faults.py:")
    assert cause["evidence"][1].startswith("rank.0, rank.2 are in all_reduce")


def test_a_killed_node_is_named_and_not_the_ranks_that_missed_it(tether, nodes):
    runs = nodes.run("--settle", "1s", "--", *torch_ranks("hang", 1))
    wait_for((tether.folder / "culprit").exists, "training to begin", 300)
    nodes.kill(2)
    cause = nodes.verdict(runs, 1, [0, 1])
    assert (cause["kind"], cause["host"]) == ("lost", "node2")


def test_a_partition_stops_both_sides(tether, nodes):
    runs = nodes.run("--", *torch_ranks("hang", 1))
    wait_for((tether.folder / "culprit").exists, "training to begin", 300)
    nodes.network.cut_off(2)
    for side, words in (([0, 1], "its lease has ended"), ([2], "could not reach etcd")):
        cause = nodes.verdict(runs, 1, side)
        assert (cause["kind"], cause["host"]) == ("lost", "node2") and words in cause["message"]
    assert tether.task_processes() == []


def test_a_rank_that_left_early_on_another_node_is_the_culprit(nodes):
    runs = nodes.run("--settle", "10m", *by_rank(f"{gate('left')}; {RESET}", "", "touch left"))
    cause = nodes.verdict(runs, 1)
    assert (cause["kind"], cause["task"], cause["host"]) == ("early_exit", "rank.2", "node2")


def test_success_needs_every_node(tether, nodes):
    runs = nodes.run(*by_rank("", f"{gate()}; exit 7", others="true"))
    wait_for(lambda: b"node 0 of 3" in runs[0].stderr, "the nodes to meet")
    wait_for(lambda: nodes.status(0)["counts"]["succeeded"], "a node's share")
    assert nodes.status(0)["waiting_for"] == "its other nodes"
    tether.open_gate()
    assert nodes.verdict(runs, 7)["task"] == "rank.1"


def test_an_interrupt_on_one_node_stops_all_and_restarts_none(nodes):
    runs = nodes.run("--max-restarts", 3, *by_rank())
    ranks = nodes.await_ranks()
    nodes.start(1, "interrupt", 1, "--reason", "enough").finish()
    assert nodes.verdict(runs, 130)["message"] == "enough"
    assert not any(rank.alive for rank in ranks)


def test_a_forced_interrupt_does_not_wait_for_the_others(nodes):
    runs = nodes.run("--grace", "10m", *by_rank(f"trap '' TERM; {STARTED}; {gate()}"))
    nodes.await_ranks()
    nodes.start(1, "interrupt", 1, "--force").finish()
    runs[1].finish(130)
    nodes.tether.open_gate()
    assert nodes.verdict(runs, 130, [0, 2])["host"] == "node1"


def test_one_node_that_talks_keeps_the_silent_ones_from_stalling(tether, nodes):
    talker = "for i in $(seq 40); do echo $i; sleep 0.1; done"
    assert (
        nodes.verdict(nodes.run("--stall", "2s", *by_rank(f"{talker}; touch go", others=gate())), 0)
        is None
    )


def test_all_nodes_restart_together(tether, nodes):
    note = "echo $TORCHELASTIC_RESTART_COUNT $MASTER_PORT >> attempts"
    all_began = "until [ $(wc -l < attempts) -ge 3 ]; do sleep 0.02; done"
    first = f"{all_began}; [ $RANK = 1 ] && exit 5; sleep 1000"
    runs = nodes.run(
        "--max-restarts", 1, "--", *sh(f"{note}; [ $TETHER_ATTEMPT = 2 ] || {{ {first}; }}")
    )
    assert nodes.verdict(runs, 0) is None
    lines = (tether.folder / "attempts").read_text().splitlines()
    assert [line[0] for line in lines] == list("000111") and len(set(lines)) == 2
    assert nodes.status(2)["earlier_attempts"][0]["cause"]["host"] == "node1"


def test_an_outage_of_etcd_and_the_death_of_a_daemon_disturb_nothing(tether, nodes):
    runs = nodes.run("--rendezvous-lease", "60s", *by_rank(f"{STARTED}; {gate()}; exit 3"))
    ranks = nodes.await_ranks()
    nodes.etcd.server.close()
    log = nodes.home(0) / "tetherd.log"
    wait_for(lambda: "etcd at" in log.read_text(), "the outage to be noticed")
    nodes.daemon(1).kill()
    nodes.etcd.start()
    nodes.daemon(2).kill()
    assert all(rank.alive for rank in ranks)
    tether.open_gate()
    assert nodes.verdict(runs, 3)["task"] == "rank.0"


def test_a_node_that_dies_after_its_work_is_not_missed_by_a_new_daemon(tether, nodes):
    command = by_rank("", "", "true", others=f"{STARTED}; {gate()}")
    nodes.join(2, *command)
    wait_for(nodes.etcd.keys, "it to be the first, which does not lead")
    runs = [nodes.join(node, *command) for node in range(2)]
    nodes.await_ranks(2)
    wait_for(lambda: nodes.status(2)["counts"]["succeeded"], "its work")
    wait_for(lambda: nodes.etcd.has_value(b"\xa7is_done\xc3"), "it to say so")
    nodes.kill(2)
    wait_for(lambda: " ".join(nodes.etcd.keys()).count("/node/") == 2, "its lease to end")
    nodes.daemon(1).kill()
    nodes.status(1)
    tether.open_gate()
    assert nodes.verdict(runs, 0, [0, 1]) is None
    assert nodes.status(1)["counts"]["succeeded"] == 1


def test_a_daemon_that_comes_back_too_late_names_its_own_node(nodes):
    runs = nodes.run(*by_rank())
    nodes.await_ranks()
    daemon = nodes.daemon(1)
    daemon.signal(signal.SIGSTOP)
    assert nodes.verdict(runs, 1, [0, 2])["host"] == "node1"
    daemon.kill()
    assert nodes.verdict(runs, 1, [1])["host"] == "node1"


def test_an_etcd_that_takes_no_writes_leaves_nobody_waiting(tether, nodes):
    nodes.etcd.server.close()
    nodes.etcd.start("--quota-backend-bytes", 500_000)
    runs = nodes.run(*by_rank(f"{STARTED}; {gate()}; exit 3"))
    nodes.await_ranks()
    nodes.etcd.fill()
    tether.open_gate()
    assert nodes.verdict(runs, 3, [0])["task"] == "rank.0"
    for run in runs[1:]:
        assert "failed: " in run.finish(1).err


def test_an_interrupt_between_attempts_reaches_all_nodes(tether, nodes):
    tidy = f"tether resource add -- sh -c 'echo > tidying; {gate()}'; exit 5"
    runs = nodes.run("--max-restarts", 2, *by_rank("", tidy))
    tether.await_file("tidying")
    nodes.start(1, "interrupt", 1, "--no-wait", "--reason", "enough").finish()
    tether.open_gate()
    assert nodes.verdict(runs, 130)["message"] == "enough"


def test_the_keys_of_an_earlier_run_do_not_count(tether, nodes):
    nodes.verdict(nodes.run("--rendezvous-lease", "5m", "--", "false"), 1)
    left = len(nodes.etcd.keys())
    nodes.join(2, "--rendezvous-lease", "5m", "--", "false")
    wait_for(lambda: len(nodes.etcd.keys()) > left, "a node to arrive")
    nodes.kill(2)
    assert nodes.verdict(nodes.run("--", "true"), 0) is None


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"nodes": 2}, "the node counts differ"),
        ({"rank": 0}, "have node rank 0"),
        ({}, "2 of 3 nodes arrived within 1s (node0, node1); missing: node rank 2"),
    ],
)
def test_nodes_that_cannot_meet_all_say_why(tether, nodes, second, message):
    first = nodes.join(0, "--", "touch", "ran")
    wait_for(nodes.etcd.keys, "a node to arrive")
    patience = [] if second else ["--rendezvous-timeout", "1s"]
    for run in (nodes.join(1, *patience, "--", "touch", "ran", **second), first):
        assert message in run.finish(125).err
    assert not (tether.folder / "ran").exists()


def test_a_new_daemon_does_not_renew_the_time_for_the_meeting(tether, nodes):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    need(library, "libfaketime")
    # The first daemon's clock is behind, so for the next one two hours have passed.
    behind = {"LD_PRELOAD": str(library), "FAKETIME": "-2h", "DONT_FAKE_MONOTONIC": "1"}
    home = {"TETHER_HOME": str(nodes.home(0))}
    tether.spawn(*nodes.network.on(0), tether.programs / "tetherd", env=behind | home)
    wait_for(lambda: nodes.start(0, "daemon", "status").finish(None).code == 0, "it to serve")
    meeting = ["--rendezvous", nodes.url, "--nodes", 2, "--node-rank", 0]
    nodes.start(0, "submit", *meeting, "--rendezvous-timeout", "1h", "--", "true").finish()
    wait_for(nodes.etcd.keys, "the node to arrive")
    nodes.daemon(0).kill()
    nodes.start(0, "wait", 1).finish(125)
    assert nodes.status(0)["cause"]["message"].startswith("rendezvous: ")


def test_an_etcd_that_is_not_there_is_named(nodes):
    nodes.etcd.server.close()
    result = nodes.join(0, "--rendezvous-timeout", "2s", "--", "true").finish(125)
    assert f"cannot reach etcd at {nodes.etcd.endpoint}" in result.err


def test_the_next_member_of_an_etcd_cluster_is_tried(nodes):
    nodes.url = f"etcd://{nodes.network.address(None)}:1,{nodes.etcd.endpoint}/job"
    assert nodes.verdict(nodes.run("--", "true"), 0) is None


def test_etcd_with_tls(tether):
    authority = Authority(tether.folder)
    tls = [authority.file, *authority.sign("etcd", Network.address(None))]
    with contextlib.closing(Nodes(tether, tls)) as nodes:
        files = map(str, [authority.file, *authority.sign("node")])
        variables = dict(zip(["ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"], files, strict=True))
        assert nodes.verdict(nodes.run("--", "true", env=variables), 0) is None
        result = nodes.join(0, "--rendezvous-timeout", "1s", "--", "true").finish(125)
        assert "the certificates of both sides" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--nodes", 2], "--nodes needs --rendezvous"),
        (["--rendezvous", "etcd://127.0.0.1:1/job"], "needs --nodes N"),
        (["--rendezvous", "http://127.0.0.1:1/job", "--nodes", 2], "is no etcd address"),
        (["--rendezvous", "etcd://127.0.0.1:1", "--nodes", 2], "names no job"),
        (["--rendezvous", "etcd://127.0.0.1:x/job", "--nodes", 2], "a port that is no number"),
        (["--rendezvous", "etcd://127.0.0.1:1/j", "--nodes", 2, "--node-rank", 2], "less than 2"),
        (["--rendezvous", "etcd://127.0.0.1:1/j", "--nodes", "3:2"], "the smaller number first"),
        (["--rendezvous", "etcd://127.0.0.1:1/j", "--nodes", "0:2"], "a number from 1"),
        (["--rendezvous", "etcd://127.0.0.1:1/j", "--nodes", 2, "-n", 257], "at most 256 ranks"),
    ],
)
def test_bad_options_are_refused(tether, options, message):
    assert message in tether("run", *options, "--", "true", code=125).err


def test_under_srun_the_daemon_is_private_and_slurm_names_the_node(tether, nodes):
    nodes.url = f"etcd://{nodes.etcd.endpoint}"
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "2"}
    command = ["run", "--json", "--rendezvous", nodes.url, *by_rank("exit 4")]
    runs = [
        nodes.start(
            n, *command, env=step | {"SLURM_NODEID": str(1 - n), "SLURMD_NODENAME": f"gpu{n}"}
        )
        for n in range(2)
    ]
    for node, run in enumerate(runs):
        assert json.loads(run.finish(4).err)["cause"]["host"] == "gpu1"
        assert not nodes.home(node).exists()
    assert nodes.etcd.keys()[0].startswith("/tether/slurm-7.0/")


def test_a_name_server_that_never_answers_does_not_hold_up_the_daemon(tether):
    need_root()
    settings = tether.scratch / "resolv.conf"
    settings.write_text("nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
    daemon = tether.start_daemon(via=["unshare", "--net", "--mount", "--propagation", "private"])
    inside = ["nsenter", "--target", daemon.pid, "--net", "--mount"]
    tether.spawn(*inside, "mount", "--bind", settings, "/etc/resolv.conf").finish()
    tether.spawn(*inside, "ip", "link", "set", "lo", "up").finish()
    server = tether.spawn(*inside, "socat", "-u", "UDP4-RECV:53,bind=127.0.0.1", "-")
    wait_for(lambda: ":0035 " in Path(f"/proc/{daemon.pid}/net/udp").read_text(), "the server")

    group = tether.submit("--rendezvous", "etcd://silent.test/job", "--nodes", 2, "--", "true")
    server.await_output(b"silent")
    tether("interrupt", group)
    assert tether("run", "--", "echo", "served").out == "served\n"
    tether("daemon", "stop")
    server.process.terminate()


def test_a_hang_on_one_node_is_found_by_all(nodes):
    waits = "mkfifo fifo.$RANK; exec cat fifo.$RANK"
    options = ["--stall", "auto", "--stall-floor", "2s"]
    runs = nodes.run(*options, *by_rank(None, IDLE, others=waits))
    cause = nodes.verdict(runs, 124)
    assert (cause["kind"], cause["task"]) == ("stall", "rank.1")
    assert cause["evidence"][0].startswith("rank.0, rank.2 wait for it in ")
