"""The culprit is told from its victims, and the innocent are not accused."""

import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from support import announce, gate, need_tool, py, sh, wait_for

PROGRAMS = Path(__file__).parent / "programs"
RING = [sys.executable, "-BS", PROGRAMS / "ring.py"]
RESET = "echo 'read: Connection reset by peer' >&2; exit 1"

# The kind of cause, a part of its message, and the exit code.
VERDICTS = {
    "raise": ("exit", "ValueError: loss is NaN", 1),
    "late": ("exit", "ValueError: loss is NaN", 1),
    "still-exiting": ("exit", "ValueError: loss is NaN", 1),
    "segfault": ("signal", "SIGSEGV", 139),
    "sigkill": ("signal", "SIGKILL", 137),
    "exit-0": ("early_exit", "code 0", 1),
    "oom": ("oom", "MemoryError", 1),
    "reported": ("reported", "shard 7 is corrupt", 1),
    "peers-time-out": ("stall", "silent", 124),
    "late-exit-0": ("early_exit", "code 0", 1),
    "setsid": ("exit", "ValueError: loss is NaN", 1),
    "record": ("exit", "ValueError: loss is NaN", 1),
}
ONLY_IN_THE_SWEEP = ("raise", "late-exit-0", "setsid")


def pytest_generate_tests(metafunc):
    if "torch_case" not in metafunc.fixturenames:
        return
    if metafunc.config.getoption("sweep"):
        cases = [(fault, rank, "ddp") for fault in VERDICTS for rank in range(3)]
    else:
        faults = [fault for fault in VERDICTS if fault not in ONLY_IN_THE_SWEEP]
        cases = [(fault, index % 3, "all_reduce") for index, fault in enumerate(faults)]
    metafunc.parametrize("torch_case", cases, ids=lambda case: "-".join(map(str, case)))


def check_verdict(tether, size, fault, rank, *command):
    kind, message, code = VERDICTS[fault]
    # It ends as soon as the culprit shows itself, so a busy machine can be given time.
    settle = "3s" if fault in ("still-exiting", "peers-time-out") else "1m"
    result = tether("run", "-n", size, "--settle", settle, "--", *command, code=None, patience=300)
    status = tether.status(1)
    cause = status["cause"]
    assert (cause["task"], cause["kind"], result.code) == (f"rank.{rank}", kind, code), result.err
    assert message in cause["message"]
    assert f"failed: rank.{rank}: " in result.err
    assert not status["tasks"][rank]["victim"]
    assert tether.task_processes() == []
    return status


def test_the_culprit_among_pytorch_ranks_is_named(tether, torch_case):
    python = need_tool("python")
    check_verdict(tether, 3, *torch_case[:2], python, "-B", PROGRAMS / "ranks.py", *torch_case)


@pytest.mark.parametrize(
    ("fault", "rank"), [(fault, i % 4) for i, fault in enumerate(VERDICTS) if fault != "record"]
)
def test_the_culprit_in_a_tcp_ring_is_named(tether, fault, rank):
    check_verdict(tether, 4, fault, rank, *RING, fault, rank)


def test_a_hung_pytorch_rank_is_found_by_its_stack(tether):
    need_tool("py-spy")
    ranks = [need_tool("python"), "-B", PROGRAMS / "ranks.py", "hang", 1, "ddp"]
    # The dots stand for the output of a start that takes who knows how long.
    script = 'until [ -e culprit ]; do printf .; sleep 0.2; done & exec "$@"'
    run = tether.start("run", "-n", 3, "--stall", "3s", "--", *sh(script), "sh", *ranks)
    summary = run.finish(124, patience=300).err
    assert re.search(r"rank\.1 is in load_batch \(faults\.py:\d+\)", summary)
    assert re.search(r"rank\.0, rank\.2 are in backward \(ranks\.py:\d+\)", summary)
    cause = tether.status(1)["cause"]
    assert (cause["kind"], cause["task"]) == ("stall", "rank.1")


@pytest.mark.parametrize(("size", "rank"), [(2, 0), (4, 2)])
def test_a_hang_in_a_ring_is_found_without_py_spy(tether, size, rank):
    script = 'until [ -e culprit ]; do printf .; sleep 0.1; done & exec "$@"'
    tether(
        "run", "-n", size, "--stall", "1s", "--", *sh(script), "sh", *RING, "hang", rank, code=124
    )
    assert tether.status(1)["cause"]["task"] == f"rank.{rank}"


def test_a_sigkill_from_outside_is_the_cause_and_is_not_called_oom(tether):
    group = tether.submit("-n", 3, "--", *RING, "hang", 2)
    tether.announced("culprit").signal(signal.SIGKILL)
    cause = tether.wait(group, code=137)["cause"]
    assert (cause["task"], cause["kind"], cause["signal"]) == ("rank.2", "signal", "SIGKILL")


def ranks(*scripts):
    """The arguments for a group whose replicas run these scripts."""
    cases = " ".join(f"{rank}) {script};;" for rank, script in enumerate(scripts))
    return ["-n", len(scripts), "--", *sh(f"case $RANK in {cases} esac")]


def await_settling(tether, group):
    wait_for(lambda: "group_settling" in [e["type"] for e in tether.events(group)], "a victim")


def evidence(status):
    return "\n".join(status["cause"]["evidence"])


@pytest.mark.parametrize("writer", ["exec yes", "yes"])
@pytest.mark.parametrize(("code", "kind"), [(3, "exit"), (0, "early_exit")])
def test_the_writer_to_a_pipe_is_the_victim_of_its_reader(tether, writer, code, kind):
    tether.shell("mkfifo pipe")
    reader = f"head -1 pipe; {gate()}; exit {code}"
    group = tether.submit("--settle", "1m", *ranks(f"{writer} > pipe; exit $?", reader))
    await_settling(tether, group)
    tether.open_gate()
    status = tether.wait(group, code=code or 1)
    assert (status["cause"]["task"], status["cause"]["kind"]) == ("rank.1", kind)
    assert status["first_failure"] == "rank.0"
    assert [task["victim"] for task in status["tasks"]] == [True, False]


def test_a_refused_connection_waits_for_the_server_to_say_why(tether):
    client = "echo 'connect: Connection refused' >&2; exit 1"
    server = f"{gate()}; echo 'no such table' >&2; exit 3"
    group = tether.submit("--settle", "1m", *ranks(client, server))
    await_settling(tether, group)
    tether.open_gate()
    assert "no such table" in tether.wait(group, code=3)["cause"]["message"]


def test_a_failure_that_is_no_victims_stops_the_group_at_once(tether):
    tether("run", "--settle", "1h", *ranks("exit 3", "sleep 3600"), code=3)
    assert "group_settling" not in [event["type"] for event in tether.events(1)]


def test_items_of_a_batch_do_not_accuse_each_other(tether):
    (tether.folder / "items").write_text(f"true\nsleep 3600\n{RESET}\n")
    tether("run", "--settle", "1h", "-j", 3, "--each", "items", code=1)
    assert tether.status(1)["cause"]["task"] == "job.2"


def test_replicas_that_all_fail_to_reach_a_server_have_no_culprit(tether):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        connect = py(f"import socket; socket.create_connection({nobody.getsockname()})")
        result = tether("run", "-n", 3, "--settle", "1m", "--", *connect, code=1)
    status = tether.status(1)
    assert status["cause"]["task"] == status["first_failure"]
    assert "all 3 tasks failed alike" in result.err


def test_a_replica_that_finished_long_before_is_innocent(tether):
    late = f"until [ -e done ]; do sleep 0.02; done; sleep 4; {RESET}"
    tether("run", *ranks("touch done", late), code=1)
    status = tether.status(1)
    assert status["cause"]["task"] == "rank.1"
    assert "the evidence is thin" in evidence(status)


def test_a_refused_connection_never_accuses_a_task_that_succeeded(tether):
    refused = "echo 'connect: Connection refused' >&2; exit 1"
    group = tether.submit("--settle", "1m", *ranks(gate(), refused))
    await_settling(tether, group)
    tether.open_gate()
    assert tether.wait(group, code=1)["cause"]["task"] == "rank.1"


def test_an_error_that_was_survived_is_no_evidence(tether):
    survivor = "echo 'ConnectionResetError: try 1' >&2; sleep 1.5; echo connected; exit 3"
    tether("run", "--settle", "1h", *ranks(survivor, "sleep 3600"), code=3)
    status = tether.status(1)
    assert not status["tasks"][0]["victim"]
    assert "Reset" not in status["cause"]["message"]


def test_an_error_that_the_stop_brings_about_accuses_nobody(tether):
    fussy = f"trap 'echo ValueError: closed file >&2; exit 1' TERM; {announce()}; {gate('never')}"
    group = tether.submit(*ranks(f"{gate()}; {RESET}", gate(), fussy))
    tether.announced()
    tether.open_gate()
    assert tether.wait(group, code=1)["cause"]["task"] == "rank.1"


def test_a_users_pattern_makes_a_victim(tether):
    tether.configure("victim_patterns = ['shard \\d+ went away']\n")
    victim = "echo 'shard 1 went away' >&2; exit 1"
    group = tether.submit("--settle", "1m", *ranks(victim, f"{gate()}; exit 3"))
    await_settling(tether, group)
    tether.open_gate()
    assert tether.wait(group, code=3)["tasks"][0]["victim"]


def test_a_bad_pattern_is_refused_by_name(tether):
    tether.configure("victim_patterns = ['(open']\n")
    result = tether.spawn(tether.programs / "tetherd", "--check").finish(None)
    assert result.code != 0
    assert "(open" in result.err


def test_why_tells_it_all_on_one_screen(tether):
    summary = tether("run", "-n", 12, "--settle", "1m", "--", *RING, "late", 7, code=1).err
    assert summary.endswith("tether why 1\n")
    page = tether("why", 1).out
    assert re.search(r"cause +rank\.7: ValueError: loss is NaN", page)
    assert re.search(r"load_batch \(faults\.py:\d+\)", page)
    assert re.search(r"victims +rank\.", page)
    assert 'raise ValueError("loss is NaN")' in page.split("Last lines of rank.7")[1]
    assert "settling" in page.split("Timeline")[1]
    assert len(page.splitlines()) <= 45
    assert tether("why", 1, "--json").json == tether.status(1) | {"stacks": []}


def test_why_of_a_group_that_has_not_failed(tether):
    tether("run", "--", "true")
    assert re.search(r"succeeded.*\n +cause +none", tether("why", 1).out)
    assert "no group" in tether("why", 2, code=1).err


def test_why_passes_no_control_character_to_the_terminal(tether):
    tether("run", "--", *sh(r"printf 'error: \033]0;title\007 \377\n' >&2; exit 1"), code=1)
    page = tether("why", 1).stdout
    assert b"title" in page
    assert not re.search("[\x00-\x09\x0b-\x1f]", page.decode())
