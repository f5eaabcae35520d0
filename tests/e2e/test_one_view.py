"""From any node of a group, the commands that look at it or signal it cover all its ranks."""

import contextlib
import json
import signal

import pytest

from support import ROOT, gate, need_tool, py, sh, wait_for
from support.network import Network
from support.nodes import Nodes

STARTED = "echo $$ > started.$RANK"
IDLE = f"{STARTED}; exec sleep 1000"
LONG_LEASE = ["--rendezvous-lease", "5m"]
COUNTS_SIGNALS = (
    f"trap 'echo >> got.$RANK' USR1; touch got.$RANK; {STARTED}; while :; do sleep 0.1; done"
)

# Rank 2 is slow, and all meet at a barrier of files.
UNEVEN = """
    import os, time
    rank = int(os.environ["RANK"])
    def augment():
        time.sleep(0.3)
    def barrier(step):
        open(f"{step}.{rank}", "w").close()
        while not all(os.path.exists(f"{step}.{other}") for other in range(3)):
            time.sleep(0.01)
    for step in range(10**6):
        if rank == 2:
            augment()
        barrier(step)
"""


class View(Nodes):
    def begin(self, *arguments, ranks=3):
        meeting = ["--rendezvous", self.url, *LONG_LEASE, "--nodes", 3, "--name", "job"]
        self.runs = [
            self.start(node, "run", *meeting, "--node-rank", node, *arguments) for node in range(3)
        ]
        return self.await_ranks(ranks)

    def ask(self, node, *arguments, code=0):
        return self.start(node, *arguments).finish(code, patience=180)

    def whole(self, node):
        return self.ask(node, "status", "job", "--json").json

    def has_questions(self):
        keys = " ".join(self.etcd.keys())
        return "/ask/" in keys or "/answer/" in keys

    def signals(self, ranks=3):
        return [len((self.tether.folder / f"got.{rank}").read_text()) for rank in range(ranks)]


@pytest.fixture
def view(tether):
    with contextlib.closing(View(tether)) as cluster:
        yield cluster


def test_status_has_the_ranks_of_all_nodes_and_only_a_question_writes_keys(view):
    ranks = view.begin("-n", 2, "--", *sh(IDLE), ranks=6)
    assert len(view.ask(1, "status", "job", "--this-node", "--json").json["tasks"]) == 2
    assert not view.has_questions()
    for node in (0, 2):
        status = view.whole(node)
        assert [(task["name"], task["host"], task["pid"]) for task in status["tasks"]] == [
            (f"rank.{rank}", f"node{rank // 2}", ranks[rank].pid) for rank in range(6)
        ]
        assert status["counts"]["running"] == status["counts"]["total"] == 6
        assert status["nodes"] == [
            {"host": f"node{n}", "first_rank": 2 * n, "ranks": 2, "state": "running", "error": None}
            for n in range(3)
        ]
    rows = [line.split()[:3] for line in view.ask(1, "status", "job").out.splitlines()]
    assert ["TASK", "NODE", "STATE"] in rows and ["rank.5", "node2", "running"] in rows
    wait_for(lambda: not view.has_questions(), "the answers to go")


def test_a_node_that_does_not_answer_is_named_by_every_command(view):
    view.begin("--", *sh(f"echo from $RANK; {COUNTS_SIGNALS}"))
    assert len(view.whole(0)["tasks"]) == 3
    view.network.cut_off(2)
    lines = ["status job", "why job", "stacks job", "logs job", "profile job --for 1s"]
    asked = [view.start(0, *line.split()) for line in lines]
    refused = [view.start(0, *line.split()) for line in ("signal job USR1", "logs job/rank.2")]
    alone = view.start(2, "status", "job", "--json")
    for command in asked:
        result = command.finish(patience=180)
        (line,) = [line for line in (result.out + result.err).splitlines() if "not answer" in line]
        assert "node2" in line and "node1" not in line
    assert b"rank.1" in asked[0].stdout and b"from 1" in asked[3].stdout
    for command in refused:
        assert "node2 (rank 2): did not answer within 10s" in command.finish(1).err
    wait_for(lambda: view.signals() == [1, 1, 0], "the signal on the other nodes")
    errors = [node["error"] for node in alone.finish().json["nodes"]]
    assert "cannot use etcd" in errors[0] and errors[2] is None
    view.network.reconnect(2)
    view.ask(0, "interrupt", "job")


def test_a_signal_reaches_each_rank_once_even_if_its_daemon_is_replaced(view):
    view.begin("--", *sh(COUNTS_SIGNALS))
    daemon = view.daemon(2)
    view.ask(0, "signal", "job", "USR1")
    wait_for(lambda: view.signals() == [1, 1, 1], "all to have it")
    daemon.signal(signal.SIGKILL)
    wait_for(lambda: len(view.whole(0)["tasks"]) == 3, "the next daemon to answer")
    view.ask(0, "signal", "job/rank.1", "USR1")
    view.ask(0, "signal", "job", "USR1", "--this-node")
    wait_for(lambda: view.signals()[:2] == [2, 2], "those two to have it")
    assert view.ask(2, "events", "job").out.count("task_signalled") == 1
    assert "it has rank.0 to rank.2" in view.ask(0, "signal", "job/rank.3", "USR1", code=1).err


def test_a_node_whose_ranks_are_done_is_no_obstacle_to_a_signal(view):
    view.begin("--", *sh(f"if [ $RANK = 0 ]; then {STARTED}; {gate()}; else {COUNTS_SIGNALS}; fi"))
    view.tether.open_gate()
    wait_for(lambda: view.whole(1)["counts"]["succeeded"] == 1, "rank 0 to end")
    view.ask(0, "signal", "job", "USR1")
    wait_for((view.tether.folder / "got.2").read_text, "the signal")
    assert "nothing to signal" in view.ask(1, "signal", "job/rank.0", "USR1", code=1).err


def test_logs_of_all_nodes_come_in_time_order(tether, view):
    turn = "until [ -e turn.$n ]; do sleep 0.05; done"
    steps = f"for n in $RANK $((RANK + 3)); do {turn}; echo line $n; touch said.$n; done"
    view.begin("--", *sh(f"echo bad $RANK >&2; {STARTED}; {steps}; exec sleep 1000"))
    for n in range(6):
        (tether.folder / f"turn.{n}").touch()
        wait_for(lambda: f"line {n}".encode() in view.runs[n % 3].stdout, "a line")  # noqa: B023
    lines = [json.loads(line) for line in view.ask(1, "logs", "job", "--json").out.splitlines()]
    assert [(line["task"], line["text"]) for line in lines if line["stream"] == "stdout"] == [
        (f"rank.{n % 3}", f"line {n}") for n in range(6)
    ]
    one = view.ask(0, "logs", "job/rank.2")
    assert (one.out, one.err) == ("line 2\nline 5\n", "bad 2\n")
    tail = view.ask(2, "logs", "job", "--tail", 1, "--stdout", "--raw")
    assert tail.out == "line 3\nline 4\nline 5\n"
    assert "runs on node2" in view.ask(0, "logs", "-f", "job/rank.2", code=1).err
    following = view.start(0, "logs", "-f", "job")
    wait_for(lambda: b"only this node's ranks are followed" in following.stderr, "the notice")


def test_of_a_long_log_on_another_node_the_end_comes_in_whole_lines(view):
    view.begin("--", *sh(f"seq 1000000 1300000; {IDLE}"))
    for run in view.runs:
        run.await_output(b"1300000")
    whole = view.ask(1, "logs", "job")
    assert "node0 (rank 0): only the last 1" in whole.err and "node1" not in whole.err
    by_task = {}
    for line in whole.out.splitlines():
        by_task.setdefault(line.split()[0].strip("[]"), []).append(int(line.split()[-1]))
    assert by_task["rank.1"] == list(range(1000000, 1300001))
    for far in (by_task["rank.0"], by_task["rank.2"]):
        assert 50_000 < len(far) < 140_000 and far == list(range(1300001 - len(far), 1300001))


def test_the_hung_rank_stands_out_in_the_stacks_of_all_nodes(tether, view):
    view.begin(
        "--", need_tool("python"), "-B", ROOT / "tests/e2e/programs/ranks.py", "hang", 2, ranks=0
    )
    wait_for((tether.folder / "culprit").exists, "training to begin", 300)

    def groups():
        found = view.ask(0, "stacks", "job", "--json").json["groups"]
        return [group["tasks"] for group in found] == [["rank.2"], ["rank.0", "rank.1"]] and found

    odd, others = wait_for(groups, "the others to wait for it", 300)
    assert odd["odd"] and not others["odd"] and odd["summary"].startswith("load_batch (faults.py")
    frames = odd["processes"][0]["threads"][0]["python_frames"]
    assert "load_batch" in [frame["function"] for frame in frames]
    (only,) = view.ask(0, "stacks", "job/rank.1", "--json").json["groups"]
    assert only["tasks"] == ["rank.1"]


def test_why_has_the_last_lines_of_a_culprit_on_another_node(tether, view):
    lines = "for n in 1 2 3 4 5 6; do echo step $n; done; echo 'ValueError: no data' >&2"
    slow_to_stop = f"trap '' TERM; {STARTED}; {gate('stop')}"
    culprit = f"{STARTED}; {gate()}; {lines}; exit 3"
    script = f"if [ $RANK = 2 ]; then {culprit}; else {slow_to_stop}; fi"
    view.begin("--grace", "5m", "--", *sh(script))
    tether.open_gate()
    wait_for(lambda: view.status(0)["cause"], "node 0 to hear of it")
    page = view.ask(0, "why", "job").out
    assert "Last lines of rank.2\n  step 1\n" in page and "1 failed" in page
    tether.open_gate("stop")
    assert "rank.2 printed: step 6\n" in view.runs[0].finish(3).err
    page = view.ask(0, "why", "job").out
    assert "rank.2 on node2: ValueError: no data" in page
    assert "node1, node2: not shown, since the group has ended" in page


def test_a_clean_up_that_has_failed_on_another_node_is_a_note(view):
    release = "tether resource release $(tether resource add --name mount -- false)"
    view.begin("--", *sh(f"if [ $RANK = 1 ]; then {release}; fi; {IDLE}"))
    (note,) = view.whole(0)["notes"]
    assert note.startswith("node1 (rank 1): the clean-up of mount failed: ")


def test_python_sees_all_nodes(view, python):
    view.begin("--", *sh(IDLE))
    script = """
        group = Client().group("job")
        assert len(group.status().tasks) == 1
        status = group.status(all_nodes=True)
        assert [task.host for task in status.tasks] == [node.host for node in status.nodes]
        assert [node.state for node in status.nodes] == ["running"] * 3
        assert sum(len(alike.tasks) for alike in group.stacks(all_nodes=True).groups) == 3
        group.task("rank.2").signal(9, all_nodes=True)
    """
    python.run(script, env={"TETHER_HOME": str(view.home(0))})
    assert view.verdict(view.runs, 137)["task"] == "rank.2"


def test_a_clean_up_that_fails_at_the_end_fails_every_node(view):
    view.begin("--", *sh("[ $RANK != 1 ] || tether resource add --name mount -- false"), ranks=0)
    cause = view.verdict(view.runs, 1)
    assert (cause["kind"], cause["host"]) == ("cleanup", "node1")
    for run in view.runs:
        assert 'node1: the clean-up of "mount" failed' in run.finish(1).err


def test_stored_stacks_of_all_nodes_are_merged(view):
    view.begin("--stall", "1s", "--on-stall", "warn", "--", *sh(IDLE))

    def tasks():
        stored = view.ask(0, "stacks", "job", "--stored", "--json").json
        return stored and sorted(task for group in stored[-1]["groups"] for task in group["tasks"])

    wait_for(lambda: tasks() == ["rank.0", "rank.1", "rank.2"], "one taking with all ranks", 120)


def test_a_profile_names_a_straggler_that_is_alone_on_its_node(tether, view):
    view.begin("--", need_tool("python"), *py(UNEVEN)[1:], ranks=0)
    wait_for((tether.folder / "1.2").exists, "the ranks to loop")
    profile = view.ask(0, "profile", "job", "--for", "6s", "--json").json
    assert [rank["task"] for rank in profile["ranks"]] == ["rank.0", "rank.1", "rank.2"]
    assert (profile["straggler"] or {}).get("task") == "rank.2", profile["notes"]
    assert profile["straggler"]["summary"].startswith("augment ")
    for rank, function in zip(profile["ranks"], ["barrier", "barrier", "augment"], strict=True):
        assert profile["frames"][rank["stacks"][0]["frames"][-1]]["function"] == function


def test_nodes_with_a_private_etcd_answer_too(tether):
    network = Network(tether, 2)
    meeting = ["--rendezvous", f"{Network.address(0)}:29400", "--nodes", 2]

    def start(node, *arguments):
        home = {"TETHER_HOME": str(tether.scratch / f"home{node}")}
        return tether.start(*arguments, via=network.on(node), env=home)

    runs = [start(node, "run", *meeting, "--", *sh(f"{STARTED}; {gate()}")) for node in range(2)]
    pids = [tether.announced(f"started.{rank}").pid for rank in range(2)]
    assert [task["pid"] for task in start(1, "status", 1, "--json").finish().json["tasks"]] == pids
    tether.open_gate()
    for node, run in enumerate(runs):
        run.finish()
        start(node, "daemon", "stop").finish(None)
