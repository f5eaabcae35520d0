"""`tether why --logs` explains a job from its output alone."""

import gzip
import re
import subprocess

import pytest

from support.job_logs import (
    CLOSED,
    LIBRARY,
    NAN,
    abort,
    all_timed_out,
    prefixed,
    raised,
    recorded_call,
    steps,
    timed_out,
    told_to_dump,
    torchrun,
    traceback,
    watchdog_ended,
    watchdog_stuck,
)
from support.needs import is_sanitized

ECC = "CUDA error: uncorrectable ECC error encountered"
WAITED = "RuntimeError: [/build/gloo/transport/tcp/pair.cc:589] Read timeout [::1]:70"
TIME_LIMIT = (
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-01T10:00:00 DUE TO TIME LIMIT ***\n"
)
SEGFAULT = 'Fatal Python error: Segmentation fault\n\nCurrent thread 0x7f (most recent call first):\n  File "/work/data.py", line 5 in decode\n'  # noqa: E501
HOROVOD = "horovod.common.exceptions.HorovodInternalError: Horovod has been shut down."
JAX = "F0301 10:00:00.1 7 client.h:77] Terminating process because the JAX distributed service detected fatal errors.\n"  # noqa: E501
MPI_RESET = "[n1][[5,1],0][btl_tcp_frag.c:215] readv failed: Connection reset by peer (104)\n"
IN_DATASET = traceback(
    "ConnectionResetError: [Errno 104] Connection reset by peer",
    (f"{LIBRARY}/torch/utils/data/_utils/fetch.py", "fetch"),
    ("/work/data.py", "download"),
)


def labelled(prefix):
    """Rank 2 of 4 is the culprit, and prints after a victim."""
    return "".join(
        prefixed(prefix.format(rank), text)
        for rank, text in [
            *((rank, steps(3)) for rank in range(4)),
            (0, traceback(CLOSED)),
            (2, traceback(NAN)),
            (3, traceback(CLOSED)),
        ]
    )


# The log; then the rank, the kind, and a part of the message.
CASES = {
    "srun": (labelled("{:2}: "), 2, "exit", NAN),
    "pytorch": (labelled("[rank{}]: "), 2, "exit", NAN),
    "torchrun --tee": (labelled("[default{}]:"), 2, "exit", NAN),
    "open mpi 4": (labelled("[1,{}]<stderr>:"), 2, "exit", NAN),
    "open mpi 5": (labelled("[prterun-n1-7@1,{}]<stderr>: "), 2, "exit", NAN),
    "mpich": (labelled("[{}] "), 2, "exit", NAN),
    "tether": (labelled("[rank.{}] "), 2, "exit", NAN),
    "ray": (labelled("(Worker pid=7) [rank{}]: "), 2, "exit", NAN),
    "torchrun blames a victim": (
        raised(0, CLOSED) + raised(1, NAN) + torchrun({0: 1, 1: -15}),
        1,
        "exit",
        NAN,
    ),
    "srun labels nodes": (
        prefixed("0: ", raised(0, CLOSED) + raised(1, CLOSED) + torchrun({0: 1, 1: 1}))
        + prefixed("1: ", raised(3, NAN) + torchrun({3: 1}, stopped=1, first_rank=2))
        + "srun: error: n1: task 1: Exited with exit code 1\n",
        3,
        "exit",
        NAN,
    ),
    "a segfault names no rank": (
        SEGFAULT + raised(0, CLOSED) + torchrun({2: -11, 0: 1}),
        2,
        "signal",
        "SIGSEGV: Fatal Python error",
    ),
    "an error before the ranks have met": (
        traceback("ModuleNotFoundError: No module named 'yaml'") + torchrun({1: 1}, stopped=1),
        1,
        "exit",
        "yaml",
    ),
    "only the summary has the error": (
        raised(0, CLOSED) + torchrun({3: 1, 0: 1}, quoted=traceback(NAN)),
        3,
        "exit",
        NAN,
    ),
    "sigkill": (raised(0, CLOSED) + torchrun({1: -9}, stopped=1), 1, "signal", "SIGKILL"),
    "slurm's oom kill": (
        raised(0, CLOSED)
        + torchrun({1: -9}, stopped=1)
        + "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n",
        1,
        "oom",
        "lack of memory",
    ),
    "srun's report": (
        prefixed("0: ", traceback(CLOSED)) + "srun: error: n4: task 5: Segmentation fault\n",
        5,
        "signal",
        "SIGSEGV",
    ),
    "lightning": (
        "[rank: 2] Child process with PID 7 terminated with code -11. Terminating all\nKilled\n",
        2,
        "signal",
        "SIGSEGV",
    ),
    "spawn": (
        traceback("torch.multiprocessing.spawn.ProcessRaisedException: ")
        + "\n-- Process 1 terminated with the following error:\n"
        + traceback(NAN, caught=True),
        1,
        "exit",
        NAN,
    ),
    "deepspeed": (
        raised(1, "torch.OutOfMemoryError: CUDA out of memory.")
        + "[2026-03-01 10:00:00,1] [ERROR] [launch.py:3:sigkill_handler] ['x'] exits with return code = 1\n",  # noqa: E501
        1,
        "oom",
        "CUDA out of memory",
    ),
    "time limit": (
        steps(5) + TIME_LIMIT + raised(1, "OSError: [Errno 9] Bad file descriptor"),
        None,
        "timeout",
        "time limit",
    ),
    "an error, and then the time limit": (raised(1, NAN) + TIME_LIMIT, 1, "exit", NAN),
    "ctrl-c": (
        raised(0, "KeyboardInterrupt") + raised(1, "KeyboardInterrupt"),
        None,
        "interrupt",
        "signal",
    ),
    "never enqueued": (
        all_timed_out([0, 1, 3], 812)
        + told_to_dump(2, 811, 811)
        + abort() * 4
        + torchrun({0: -6, 1: -6, 2: -6, 3: -6}),
        2,
        "stall",
        "never enqueued ALLREDUCE (work 812)",
    ),
    "another operation": (
        timed_out(3, 9, "BROADCAST") + all_timed_out([0, 1, 2], 9),
        3,
        "stall",
        "was in BROADCAST (work 9) while most ranks were in ALLREDUCE",
    ),
    "late only because it waits in another process group": (
        all_timed_out([0, 1], 50)
        + timed_out(2, 7, group=1)
        + told_to_dump(2, 49, 49)
        + told_to_dump(3, 49, 49),
        3,
        "stall",
        "never enqueued",
    ),
    "two ranks disagree": (
        timed_out(0, 9, "BROADCAST") + timed_out(1, 9) + torchrun({0: -6, 1: -6}),
        None,
        "stall",
        "the ranks disagree",
    ),
    "no timeout of its own": (all_timed_out([1, 2, 3], 9), 0, "stall", "did not join ALLREDUCE"),
    "old pytorch, with no prefix": (
        re.sub(r"\[rank\d\]:", "", all_timed_out([0, 1, 2], 9) + timed_out(3, 9, "ALLGATHER")),
        3,
        "stall",
        "ALLGATHER",
    ),
    "an error long before the timeouts": (
        raised(2, NAN) + all_timed_out([0, 1], 9) + told_to_dump(2, 8, 8),
        2,
        "exit",
        NAN,
    ),
    "a stuck watchdog": (watchdog_stuck(0) + abort(), 0, "exit", "got stuck for 480 seconds"),
    "a stuck watchdog among timeouts": (
        all_timed_out([0, 2], 9) + watchdog_stuck(1),
        1,
        "stall",
        "did not join",
    ),
    "gloo's read timeout": (raised(0, WAITED) + raised(2, WAITED), 1, "stall", "silent"),
    "horovod": (
        prefixed("[0]<stderr>:", traceback(HOROVOD)) + prefixed("[1]<stderr>:", traceback(NAN)),
        1,
        "exit",
        NAN,
    ),
    "horovod's missing ranks": (
        "[1,0]<stderr>:[2026-03-01 10:00:00.1: W stall.cc:5] grad_0 [missing ranks: 3]\n",
        3,
        "stall",
        "did not come",
    ),
    "jax": (prefixed("0: ", JAX + abort()) + prefixed("1: ", traceback(NAN)), 1, "exit", NAN),
    "open mpi": (
        "error: the mesh has a hole\n" + MPI_RESET + "Primary job  terminated normally, but\n"
        "  Process name: [[5,1],2]\n  Exit code:    3\n",
        2,
        "exit",
        "exited with code 3: error: the mesh has a hole",
    ),
    "a dataset's connection": (
        raised(0, CLOSED) + prefixed("[rank1]: ", IN_DATASET) + raised(2, CLOSED),
        1,
        "exit",
        "ConnectionResetError",
    ),
    "a survived error": (
        prefixed("0: ", traceback("OSError: bad image", caught=True) + steps(9))
        + prefixed("1: ", traceback(NAN)),
        1,
        "exit",
        NAN,
    ),
    "a restart": (
        raised(0, "KeyError: 'old'")
        + torchrun({0: 1})
        + steps(9)
        + raised(1, NAN)
        + torchrun({1: 1}),
        1,
        "exit",
        NAN,
    ),
    "buffered output is no restart": (
        raised(1, NAN)
        + "srun: error: n1: task 1: Exited with exit code 1\n"
        + raised(0, CLOSED)
        + steps(200)
        + "srun: error: n0: task 0: Exited with exit code 1\n",
        1,
        "exit",
        NAN,
    ),
    "tether's own verdict": (
        prefixed("[rank.0] ", steps(2)) + "tether: group 1 failed: rank.1: no output for 10m\n",
        1,
        "stall",
        "no output for 10m",
    ),
    "a single process": (steps(3) + traceback(NAN), None, "exit", NAN),
}


def write(tether, files):
    for name, text in files.items():
        path = tether.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def explain(tether, text):
    write(tether, {"job.log": text})
    return tether("why", "--logs", "job.log", "--json").json


@pytest.mark.parametrize("name", CASES)
def test_the_cause_is_named(tether, name):
    text, rank, kind, message = CASES[name]
    cause = explain(tether, text)["cause"]
    task = None if rank is None else f"rank.{rank}"
    assert (cause["task"], cause["rank"], cause["kind"]) == (task, rank, kind), cause
    assert message in cause["message"]
    assert not cause["host_fault"]
    assert not tether.home.exists()


DISGUISES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom, and no last newline": lambda text: "\ufeff" + text.rstrip("\n"),
    "trailing spaces": lambda text: text.replace("\n", " \n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "colours": lambda text: "".join(f"\x1b[31m{line}\x1b[0m\n" for line in text.splitlines()),
    "bars": lambda text: "\r 1%|# |\r 2%|##|\r" + text,
    "iso timestamps": lambda text: prefixed("2026-03-01T10:00:00.123Z ", text),
    "ts": lambda text: prefixed("Mar 01 10:00:00 ", text),
    "bracketed timestamps": lambda text: prefixed("[2026-03-01 10:00:00] ", text),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_the_way_a_log_was_kept_changes_nothing(tether, disguise):
    for name, (text, *_) in CASES.items():
        plain = explain(tether, text)["cause"]
        assert explain(tether, DISGUISES[disguise](text))["cause"] == plain, name


def test_the_screen_is_that_of_a_group(tether):
    write(tether, {"job.log": steps(3) + raised(0, CLOSED) + raised(1, NAN) + torchrun({0: 1})})
    page = tether("why", "--logs", "job.log").out
    assert re.search(r"cause +rank\.1: ValueError: loss is NaN", page)
    assert "it failed at train (train.py:40)" in page
    assert re.search(r"failed first +rank\.0\n +victims +rank\.0", page)
    assert f"    call()\n  {NAN}\n" in page.split("Last lines of rank.1")[1]
    assert re.search(r"line 15 +rank\.1 +ValueError", page)
    assert "its exit code" in page.split("The logs do not tell")[1]


@pytest.mark.parametrize(
    "text",
    [
        "",
        steps(9) + "12 passed, 0 failed\n",
        "UserWarning: cannot find the cache\n",
        traceback("OSError: bad image", caught=True) + steps(9),
    ],
)
def test_a_log_with_no_failure_says_so(tether, text):
    assert explain(tether, text)["cause"] is None
    assert "no error found" in tether("why", "--logs", "job.log").out


def test_ranks_that_all_time_out_alike_have_no_culprit(tether):
    cause = explain(tether, all_timed_out(range(4), 9) + abort() * 4)["cause"]
    assert "Watchdog caught collective operation timeout" in cause["message"]
    assert "all 4 ranks failed alike" in "\n".join(cause["evidence"])


def test_one_ranks_file_accuses_no_rank_that_it_does_not_show(tether):
    report = explain(tether, timed_out(1, 9))
    assert report["cause"]["task"] == "rank.1"
    assert "the evidence is thin" in report["cause"]["evidence"][0]
    assert any("the culprit" in sentence for sentence in report["unknown"])


def test_the_flight_recorder_says_where_the_others_waited(tether):
    text = "".join(
        prefixed(f"{rank}: ", timed_out(rank, 9) + recorded_call(rank)) for rank in (0, 1)
    )
    cause = explain(tether, text + prefixed("2: ", told_to_dump(2, 8, 8)))["cause"]
    assert cause["task"] == "rank.2"
    assert "rank.0 had called its operation at average (metrics.py:17)" in cause["evidence"]


@pytest.mark.parametrize(
    ("text", "is_hosts"),
    [
        (watchdog_ended(1, ECC), True),
        (raised(1, f"RuntimeError: {ECC}"), True),
        ("[rank1]: NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n", True),
        (raised(1, "RuntimeError: CUDA error: Xid 31, an illegal memory access"), False),
    ],
)
def test_a_fault_of_hardware_is_the_hosts(tether, text, is_hosts):
    cause = explain(tether, timed_out(0, 9) + text + abort() + torchrun({0: -6, 1: -6}))["cause"]
    assert (cause["task"], cause["host"], cause["host_fault"]) == ("rank.1", "node0", is_hosts)


@pytest.mark.parametrize(
    "name",
    ["rank{}.log", "job_4242_{}_log.err", "run_7/attempt_1/{}/stderr.log", "1/rank.{}/stderr"],
)
def test_a_folder_has_a_file_for_each_rank(tether, name):
    errors = {rank: NAN if rank == 10 else CLOSED for rank in range(12)}
    write(tether, {f"logs/{name.format(rank)}": traceback(error) for rank, error in errors.items()})
    write(tether, {"logs/model.pt": b"\0" + NAN.encode()})
    if "attempt" in name:
        write(tether, {"logs/run_7/attempt_0/0/stderr.log": traceback("KeyError: 'old'")})
    report = tether("why", "--logs", "logs", "--json").json
    assert (report["cause"]["task"], report["cause"]["message"]) == ("rank.10", NAN)
    assert [task["victim"] for task in report["tasks"]] == [rank != 10 for rank in range(12)]


def test_timestamps_order_the_errors_of_several_files(tether):
    late = prefixed("2026-03-01T10:00:09Z ", traceback("KeyError: 'late'"))
    write(tether, {"0.log": late, "1.log": prefixed("2026-03-01T10:00:01Z ", traceback(NAN))})
    assert tether("why", "--logs", "0.log", "1.log", "--json").json["cause"]["task"] == "rank.1"


def test_a_long_input_is_read_in_bounded_memory(tether):
    command = tether.start("why", "--logs", "-", "--json", stdin=subprocess.PIPE)
    command.process.stdin.write(raised(1, NAN).encode())
    for _ in range(30):
        command.process.stdin.write(b"x" * 4_000_000 + b"\n")
    command.process.stdin.flush()
    with open(f"/proc/{command.process.pid}/status") as status:
        peak = int(re.search(r"VmHWM:\s+(\d+)", status.read())[1])
    command.process.stdin.close()
    assert command.finish(patience=300).json["cause"]["task"] == "rank.1"
    assert peak < 100_000 or is_sanitized()


def test_bad_input_is_named(tether):
    write(tether, {"job.log.gz": gzip.compress(b"step 1\n")})
    (tether.folder / "empty").mkdir()
    assert '"gone.log": No such file' in tether("why", "--logs", "gone.log", code=1).err
    assert "zcat" in tether("why", "--logs", "job.log.gz", code=1).err
    assert "has no files" in tether("why", "--logs", "empty", code=1).err
    assert "FILE" in tether("why", "--logs", code=2).err
    assert "--logs" in tether("why", "a.log", "b.log", code=2).err


def test_no_control_character_reaches_the_terminal(tether):
    write(tether, {"a\x07.log": raised(1, "ValueError: \x1b]0;title\x07").encode() + b"\xff\n"})
    page = tether("why", "--logs", "a\x07.log").stdout.decode()
    assert "title" in page
    assert not re.search("[\x00-\x09\x0b-\x1f]", page)
