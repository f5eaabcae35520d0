"""The rank to blame is named when a launcher has started the ranks inside one task."""

import re
import subprocess
from pathlib import Path

import pytest

from support import need, need_tool, sh
from support.job_logs import CLOSED, NAN, abort, raised, timed_out, told_to_dump, torchrun

PROGRAMS = Path(__file__).parent / "programs"
QUIET = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
MPIRUN = [
    *["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", 3],
    *["--mca", "oob_tcp_if_include", "lo", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"],
]


def under_torchrun(*arguments):
    options = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    return [need_tool("torchrun"), *options, PROGRAMS / "ranks.py", *arguments]


def run(tether, *arguments, code=None):
    """The cause, and the summary."""
    summary = tether("run", *arguments, env=QUIET, code=code, patience=300).err
    return tether.status(1)["cause"], summary


def last_lines(tether):
    return re.search(r"Last lines of .*?\n\n", tether("why", 1).out, re.DOTALL)[0]


def launching(launcher):
    if launcher == "torchrun":
        return under_torchrun("raise", 1)
    if launcher == "lightning":
        return [need_tool("python"), PROGRAMS / "lightning_job.py", "raise", 1]
    # With port 0, it takes a free one. The script itself chooses gloo, and needs no GPU.
    options = ["--multi_gpu", "--num_processes", 2, "--main_process_port", 0]
    return [need_tool("accelerate"), "launch", *options, PROGRAMS / "ranks.py", "raise", 1]


@pytest.mark.parametrize("launcher", ["torchrun", "accelerate", "lightning"])
def test_a_ranks_exception_is_the_cause(tether, launcher):
    cause, summary = run(tether, "--", *launching(launcher))
    assert (cause["task"], cause["rank"], cause["message"]) == ("main", 1, NAN), summary
    assert re.search(r"load_batch \(faults\.py:\d+\)", cause["evidence"][0])
    assert f"failed: main:rank.1: {NAN}" in summary
    assert re.fullmatch(rf"Last lines of main:rank\.1\n.*\n  {NAN}\n\n", last_lines(tether), re.S)

    (tether.folder / "job.log").write_text(summary)
    from_log = tether("why", "--logs", "job.log", "--json").json["cause"]
    assert (from_log["task"], from_log["message"]) == ("rank.1", NAN)


def test_a_hung_rank_is_the_cause_and_the_stop_adds_no_last_lines(tether):
    need_tool("py-spy")
    # The dots stand for the output of a start that takes who knows how long.
    script = 'until [ -e culprit ]; do echo .; sleep 0.2; done & exec "$@"'
    command = [*sh(script), "sh", *under_torchrun("hang", 1)]
    cause, summary = run(tether, "--stall", "3s", "--", *command, code=124)
    assert (cause["task"], cause["rank"], cause["kind"]) == ("main", 1, "stall"), summary
    assert "SignalException" in summary or "death signal" in summary
    assert "step 2" in last_lines(tether)
    assert not re.search("(?i)signal", last_lines(tether))


@pytest.mark.parametrize(
    ("fault", "kind", "message", "code"),
    [("segfault", "signal", "killed by SIGSEGV", 139), ("exit", "exit", "mesh has a hole", 3)],
)
def test_the_rank_that_mpirun_lost_is_the_cause(tether, fault, kind, message, code):
    need(Path("/usr/bin/mpicc").exists(), "Open MPI")
    subprocess.run(["mpicc", PROGRAMS / "reduce.c", "-o", tether.folder / "reduce"], check=True)
    cause, summary = run(tether, "--", *MPIRUN, "./reduce", fault, 2, code=code)
    assert (cause["rank"], cause["kind"]) == (2, kind), summary
    assert message in cause["message"]


def replay(tether, *outputs, end="exit 1"):
    """A command whose replicas each print one of `outputs`."""
    for rank, text in enumerate(outputs):
        (tether.folder / f"{rank}.txt").write_text(text)
    return sh(f"cat ${{RANK:-0}}.txt >&2; {end}")


def test_the_culprit_is_found_behind_many_victims(tether):
    text = raised(300, NAN) + "".join(raised(rank, CLOSED) for rank in range(300))
    assert len(text) > 64 << 10
    cause, _ = run(tether, "--", *replay(tether, text + torchrun({0: 1})), code=1)
    assert (cause["rank"], cause["message"]) == (300, NAN)
    assert NAN in last_lines(tether)


def test_a_launchers_exit_code_is_passed_on_for_a_rank_that_was_killed(tether):
    cause, _ = run(tether, "--", *replay(tether, torchrun({1: -9}, stopped=1)), code=1)
    assert (cause["rank"], cause["kind"], cause["signal"]) == (1, "signal", "SIGKILL")


def test_the_counters_name_a_replica_although_all_died_alike(tether):
    outputs = [timed_out(0, 9), timed_out(1, 9), told_to_dump(2, 8, 8), timed_out(3, 9)]
    command = replay(
        tether, *(text + abort() for text in outputs), end="ulimit -c 0; kill -ABRT $$"
    )
    cause, summary = run(tether, "-n", 4, "--settle", "1m", "--", *command, code=124)
    assert (cause["task"], cause["rank"], cause["kind"]) == ("rank.2", 2, "stall")
    assert "never enqueued ALLREDUCE (work 9)" in cause["message"]
    assert "[rank.1] [E301" in summary
    assert "[rank1]:" not in summary


def test_two_replicas_that_disagree_are_not_accused(tether):
    command = replay(tether, timed_out(0, 9, "BROADCAST"), timed_out(1, 9))
    cause, _ = run(tether, "-n", 2, "--settle", "1m", "--", *command)
    assert (cause["task"], cause["rank"]) == (None, None)
    assert re.search(
        r"disagree: rank\.1 waited in ALLREDUCE.* rank\.0 .* BROADCAST", cause["message"]
    )


def test_a_replicas_ecc_error_is_the_hosts_fault(tether):
    ecc = raised(1, "RuntimeError: CUDA error: uncorrectable ECC error encountered")
    command = replay(tether, raised(0, CLOSED), ecc)
    cause, _ = run(tether, "-n", 2, "--settle", "1m", "--", *command, code=1)
    assert (cause["task"], cause["host_fault"]) == ("rank.1", True)
