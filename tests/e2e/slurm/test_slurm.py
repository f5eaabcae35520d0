"""Groups on a real Slurm of two nodes, which shares a network namespace with its etcd."""

import contextlib
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support import ROOT, gate, need_tool, py, sh, wait_for
from support.etcd import Etcd
from support.network import Network

RANKS = Path(__file__).parents[1] / "programs/ranks.py"
LISTENER = [sys.executable, "-S", RANKS.with_name("listener.py")]

SETTINGS = """
ClusterName=test
SlurmctldHost=hub(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
NodeName=n1 NodeHostname=hub NodeAddr=127.0.0.1 Port=7001
NodeName=n2 NodeHostname=hub NodeAddr=127.0.0.1 Port=7002
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=all Nodes=n1,n2 Default=YES State=UP PriorityTier=1
PartitionName=graced Nodes=n1,n2 State=UP PriorityTier=1 GraceTime=60
PartitionName=requeuing Nodes=n1,n2 State=UP PriorityTier=1 PreemptMode=REQUEUE
PartitionName=urgent Nodes=n1,n2 State=UP PriorityTier=2
"""


class Slurm:
    def __init__(self, tether):
        self.tether = tether
        network = Network(tether, 1)
        self._hub = network.on(None)
        self._etcd = Etcd(tether, network)
        folder = tether.scratch / "slurm"
        folder.mkdir()
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        tether.env |= {"SLURM_CONF": str(folder / "slurm.conf"), "GLOO_SOCKET_IFNAME": "lo"}
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{name}" for option, name in files.items()]
        self.start("/usr/sbin/munged", "--foreground", "--force", *options)
        wait_for((folder / "munge.sock").exists, "munged")
        self.start("/usr/sbin/slurmctld", "-D", "-c")
        for node in ("n1", "n2"):
            self.start("/usr/sbin/slurmd", "-D", "-N", node)
        wait_for(lambda: self.ask("sinfo", "-ho", "%t %D") == "idle 2", "both nodes")

    def start(self, *command):
        return self.tether.spawn(*self._hub, *command)

    def ask(self, *command):
        return self.start(*command).finish(None).out.strip()

    def srun(self, *arguments):
        meeting = ["--rendezvous", f"etcd://{self._etcd.endpoint}", "--rendezvous-lease", "10s"]
        # Each node keeps its report where it can be read when the private daemon has gone.
        script = sh('exec tether run --log-dir "logs-$SLURMD_NODENAME" "$@"')
        return self.start("srun", "-N2", "--overcommit", *script, "sh", *meeting, *arguments)

    def causes(self, *nodes):
        files = [f"logs-{node}/report.json" for node in nodes or ("n1", "n2")]
        return [json.loads(self.tether.await_file(file))["cause"] for file in files]

    def kill_node(self, number):
        mark = f"SLURM_NODEID={number}\0".encode()
        doomed = [found for found in self.tether.processes() if mark in found.read("environ")]
        for each in (signal.SIGSTOP, signal.SIGKILL):
            for process in doomed:
                with contextlib.suppress(ProcessLookupError):
                    process.signal(each)

    def await_end(self):
        wait_for(lambda: not self.ask("squeue", "-h"), "the job to be gone")
        wait_for(lambda: not self.tether.processes("tetherd"), "the daemons to go")
        assert self.tether.task_processes() == []


@pytest.fixture
def slurm(tether):
    cluster = Slurm(tether)
    yield cluster
    cluster.await_end()


def test_pytorch_trains(slurm):
    train = [need_tool("python"), ROOT / "config/examples/train.py"]
    assert "[rank.0]" in slurm.srun("-n", 2, "--", *train).finish(patience=300).out
    assert slurm.causes() == [None, None]


ONE_LINE = ["srun", "-N2", "--overcommit", "tether", "run", "--rendezvous", "auto"]


def test_the_script_of_one_line(tether, slurm):
    train = [need_tool("python"), ROOT / "config/examples/train.py"]
    script = tether.folder / "job.sh"
    script.write_text(f"#!/bin/sh\n{' '.join(map(str, [*ONE_LINE, '-n', 2, '--', *train]))}\n")
    slurm.start("sbatch", "--wait", "-N2", "-o", "job.out", script).finish(patience=400)
    output = tether.await_file("job.out")
    assert "[rank.0]" in output
    assert "node 1 of 2 runs rank.2 to rank.3 of 4" in output
    assert len(tether.processes("etcd")) == 1  # The one that the other tests use.


def test_the_one_line_stops_in_order_at_the_time_limit(tether, slurm):
    run = slurm.start(*ONE_LINE, "--grace", "25s", "--", *py(SAVER))
    for rank in range(2):
        tether.announced(f"started.{rank}")
    slurm.start("scontrol", "update", "JobId=1", "TimeLimit=1").finish()
    assert run.finish(None, patience=180).err.count("was interrupted") == 2
    assert len(list(tether.folder.glob("saved.*"))) == 2


@pytest.mark.parametrize(("node", "cause"), [(0, "n1: the job's private etcd"), (1, "n2: ")])
def test_the_one_line_names_a_killed_node(tether, slurm, node, cause):
    idle = sh("echo $$ > started.$RANK; exec sleep 1000")
    run = slurm.start(*ONE_LINE, "--rendezvous-lease", "10s", "--", *idle)
    for rank in range(2):
        tether.announced(f"started.{rank}")
    slurm.kill_node(node)
    assert f"failed: {cause}" in run.finish(None).err


def test_torchruns_command_line(slurm):
    line = (
        "--nnodes 2 --rdzv_backend c10d --rdzv_endpoint 127.0.0.1:29400 --no-python printenv RANK"
    )
    run = slurm.start("srun", "-N2", "--overcommit", "tether", "torchrun", *line.split())
    assert sorted(run.finish().out.split()) == ["0", "1"]


def test_the_one_line_goes_on_without_a_killed_node(tether, slurm):
    work = sh("echo $$ > started.$RANK; [ $WORLD_SIZE = 1 ] && echo alone || exec sleep 1000")
    options = ["--nodes", "1:2", "--max-restarts", 1, "--rendezvous-lease", "10s", "--grace", "1s"]
    run = slurm.start(*ONE_LINE, *options, "--", *work)
    for rank in range(2):
        tether.announced(f"started.{rank}")
    slurm.kill_node(1)
    result = run.finish(None)
    assert "restarting all tasks, attempt 2: n2: " in result.err
    assert "alone" in result.out


def test_an_exception_on_the_far_node(slurm):
    ranks = [need_tool("python"), "-B", RANKS, "late", 3]
    result = slurm.srun("-n", 2, "--settle", "1m", "--", *ranks).finish(1, patience=300)
    assert result.err.count("failed: rank.3 on n2: ValueError: loss is NaN") == 2


def test_a_hang(slurm):
    script = sh('until [ -e culprit ]; do printf .; sleep 0.2; done & exec "$@"')
    ranks = [*script, "sh", need_tool("python"), "-B", RANKS, "hang", 2]
    slurm.srun("-n", 2, "--stall", "3s", "--", *ranks).finish(124, patience=300)
    assert {(c["kind"], c["task"], c["host"]) for c in slurm.causes()} == {
        ("stall", "rank.2", "n2")
    }


def test_a_killed_node(tether, slurm):
    run = slurm.srun("--settle", "1s", "--", need_tool("python"), "-B", RANKS, "hang", 1)
    wait_for((tether.folder / "culprit").exists, "training to begin", 300)
    slurm.kill_node(1)
    run.finish(None)
    assert [(c["kind"], c["host"]) for c in slurm.causes("n1")] == [("lost", "n2")]


@pytest.mark.parametrize(
    "ending",
    [["scancel", 1], ["scontrol", "update", "JobId=1", "TimeLimit=1"]],
    ids=["scancel", "time"],
)
def test_the_end_of_the_job_is_an_orderly_stop(tether, slurm, ending):
    cleanup = "tether resource add -- touch cleaned.$RANK"
    run = slurm.srun("--", *sh(f"{cleanup}; echo $$ > started.$RANK; exec sleep 1000"))
    for rank in range(2):
        ancestors = [tether.announced(f"started.{rank}")]
        while ancestors[-1].name != "tether":
            ancestors.append(tether.process(ancestors[-1].parent))
        assert "tetherd" in [process.name for process in ancestors]
    slurm.start(*ending).finish()
    run.finish(None, patience=180)
    assert [cause["kind"] for cause in slurm.causes()] == ["interrupt"] * 2
    assert sorted(file.name for file in tether.folder.glob("cleaned.*")) == [
        "cleaned.0",
        "cleaned.1",
    ]


# Like a training loop, it notes the signal, and saves at the end of its step.
SAVER = """
    import os, signal, time
    from pathlib import Path
    rank = os.environ.get("RANK", "0")
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    Path(f"started.{rank}").write_text(f"{os.getpid()}\\n")
    signal.sigwait([signal.SIGTERM])
    time.sleep(5)
    Path(f"saved.{rank}").touch()
"""


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_task_saves_at_the_time_limit(tether, slurm, nodes):
    tether.configure('idle_exit = "1s"\n')
    task = ["--grace", "25s", "--", *py(SAVER)]
    run = slurm.srun(*task) if nodes == 2 else slurm.start("srun", "tether", "run", *task)
    for rank in range(nodes):
        tether.announced(f"started.{rank}")
    slurm.start("scontrol", "update", "JobId=1", "TimeLimit=1").finish()
    assert "DUE TO TIME LIMIT" in run.finish(None, patience=180).err
    assert len(list(tether.folder.glob("saved.*"))) == nodes


def test_a_signal_to_the_step_reaches_each_task_once(tether, slurm):
    run = slurm.srun("--", *LISTENER)
    for rank in range(2):
        tether.announced(f"listener.{rank}")
    ours = [found for found in tether.processes() if found.name.startswith("tether")]
    slurm.start("scancel", "--signal=USR1", 1).finish()
    for rank in range(2):
        tether.await_file(f"heard.{rank}")
    assert [process for process in ours if not process.alive] == []
    for process in tether.processes("tether"):
        process.signal(signal.SIGRTMAX)  # It is passed on after any SIGUSR1, and ends the task.
    run.finish()
    assert [tether.await_file(f"heard.{rank}") for rank in range(2)] == [f"{signal.SIGUSR1}\n"] * 2


@pytest.mark.parametrize("home", [[], ["-u", "TETHER_HOME"]], ids=["TETHER_HOME", "usual"])
def test_two_steps_on_one_node_have_a_daemon_each(tether, slurm, home):
    (tether.folder / "task.sh").write_text(
        f"echo $TETHER_ADDRESS > address.$SLURM_STEP_ID; {gate('address.0 -a -e address.1')}"
    )
    tether.configure('idle_exit = "1s"\n')
    shutil.copytree(tether.home, tether.scratch / ".config/tether")
    step = "srun --overlap tether run -- sh task.sh"
    script = sh(f"{step} & {step} && wait $!")
    slurm.start("env", *home, "salloc", "-N1", *script).finish()
    assert tether.await_file("address.0") != tether.await_file("address.1")


@pytest.fixture
def queue(slurm):
    """Slurm, with whatever a test leaves in its queue cancelled."""
    yield slurm
    slurm.ask("scancel", "--user", "root")


def start_job(tether, slurm, launch, *options):
    """A job whose task saves at SIGTERM. It has begun when this returns."""
    tether.configure('idle_exit = "1s"\n')
    task = """trap "trap '' TERM; sleep 1; touch saved.$SLURM_PROCID; exit" TERM
        echo $$ > started.$SLURM_PROCID; while :; do sleep 0.2; done"""
    (tether.folder / "task.sh").write_text(task)
    (tether.folder / "job.sh").write_text(
        f"#!/bin/sh\n{launch} tether run --requeue --private -- sh task.sh\n"
    )
    slurm.start("sbatch", "-N2", "-o", "job.out", *options, "job.sh").finish()
    tether.announced("started.0")
    if launch == "srun":
        tether.announced("started.1")


def restarts_after_its_end(tether, slurm, job="1"):
    wait_for((tether.folder / "saved.0").exists, "the task to save", 180)
    wait_for(lambda: not tether.processes("tether"), "tether run to end")
    return int(re.search(r"Restarts=(\d+)", slurm.ask("scontrol", "show", "job", job))[1])


@pytest.mark.parametrize(
    ("launch", "partition"),
    [("exec", "all"), ("srun", "all"), ("srun", "graced"), ("srun", "requeuing")],
)
def test_a_preempted_job_saves_and_is_requeued_once(tether, queue, launch, partition):
    start_job(tether, queue, launch, "-p", partition)
    queue.start("sbatch", "-N2", "-p", "urgent", "--wrap", "true").finish()
    assert restarts_after_its_end(tether, queue) == 1
    assert "cannot requeue" not in (tether.folder / "job.out").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [([], "has reached"), (["--signal=B:TERM@100"], "is near")],
    ids=["at the limit", "at the warning"],
)
def test_a_job_that_is_out_of_time_is_requeued(tether, queue, options, words):
    start_job(tether, queue, "exec", *options)
    queue.start("scontrol", "update", "JobId=1", f"TimeLimit={2 if options else 1}").finish()
    assert restarts_after_its_end(tether, queue) == 1
    assert f"job 1 is requeued: it {words} its time" in (tether.folder / "job.out").read_text()


def test_a_requeued_job_can_be_cancelled(tether, queue):
    start_job(tether, queue, "exec")
    queue.start("sbatch", "-N2", "-p", "urgent", "--wrap", "true").finish()
    assert restarts_after_its_end(tether, queue) == 1
    for file in ("started.0", "saved.0"):
        (tether.folder / file).unlink()

    def has_begun_again():
        queue.ask("scontrol", "update", "JobId=1", "StartTime=now")  # Else it waits two minutes.
        return (tether.folder / "started.0").exists()

    wait_for(has_begun_again, "the second run", 240)
    queue.start("scancel", 1).finish()
    assert restarts_after_its_end(tether, queue) == 1
    assert "job 1 is not requeued" in (tether.folder / "job.out").read_text()


def test_a_job_that_may_not_be_requeued_says_so(tether, queue):
    start_job(tether, queue, "exec", "--no-requeue", "--array=4")
    queue.start("sbatch", "-N2", "-p", "urgent", "--wrap", "true").finish()
    assert restarts_after_its_end(tether, queue, "1_4") == 0
    assert "cannot requeue Slurm job 1_4: scontrol" in (tether.folder / "job.out").read_text()
