"""`submit`, `add`, `status`, `wait`, `rm`, and the command line as a whole."""

import json
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest

from support import announce, gate, py, sh, wait_for

COMMANDS = [
    "run",
    "submit",
    "add",
    "apply",
    "scale",
    "status",
    "wait",
    "interrupt",
    "logs",
    "events",
    "signal",
    "pause",
    "resume",
    "rm",
    "daemon",
]


def test_submit_prints_the_id_alone_and_does_not_wait(tether):
    assert tether("submit", "--", *sh(f"echo noise; {gate()}")).out == "1\n"
    assert tether("submit", "--json", "--", "true").json["id"] == 2
    assert tether.status(1)["ended_at"] is None


def test_the_status_of_a_group_has_every_field(tether):
    script = """
        import os, sys, time
        print(os.getpid())
        ballast = b"x" * 50_000_000
        while time.process_time() < 0.2: pass
        sys.exit(3)"""
    pid = int(tether("run", "--name", "train", "--", *py(script), code=3).out)
    group = tether.status("train")
    expected = {"id": 1, "name": "train", "state": "failed", "attempt": 1, "exit_code": 3}
    assert group.items() >= (expected | {"first_failure": "main", "dropped_bytes": 0}).items()
    assert group["cause"].keys() >= {"kind", "task", "exit_code", "signal", "message", "evidence"}
    assert isinstance(group["resources"], list)

    times = [group[f"{moment}_at"] for moment in ("created", "started", "ended")]
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", time) for time in times)
    assert sorted(times, key=datetime.fromisoformat) == times

    (task,) = group["tasks"]
    expected = {"name": "main", "state": "failed", "attempt": 1, "pid": pid, "exit_code": 3}
    assert task.items() >= (expected | {"signal": None, "status": None, "gpus": []}).items()
    assert task.keys() >= {"ready", "victim"}
    assert task["cpu_seconds"] >= 0.15
    assert task["peak_rss_bytes"] >= 50_000_000


def test_what_is_unknown_is_null(tether):
    group = tether.status(tether.submit("--", "sleep", 600))
    for field in ("name", "exit_code", "ended_at", "cause", "first_failure"):
        assert group[field] is None
    assert group["tasks"][0]["exit_code"] is None


def test_status_lists_groups_newest_first(tether):
    assert tether("status", "--json").json == []
    tether("run", "--name", "older", "--", "false", code=1)
    tether.submit("--name", "newer", "--", "sleep", 600)
    assert [group["name"] for group in tether("status", "--json").json] == ["newer", "older"]
    assert re.search(r"newer.*running.*\n.*older.*failed", tether("status").out)
    assert re.search(r"main.*failed", tether("status", "older").out)


def test_a_users_text_cannot_control_the_terminal(tether):
    group = tether.submit("--name", "x'); DROP TABLE groups;--", "--", *sh(f"{gate()} #\x1b[2J\n"))
    tether("interrupt", group, "--reason", "\x1b[2J%s{}")
    assert tether.status(group)["name"] == "x'); DROP TABLE groups;--"
    for arguments in (["status"], ["status", group], ["events"], ["wait", group]):
        result = tether(*arguments, code=None)
        assert b"\x1b" not in result.stdout + result.stderr


def test_a_name_means_the_newest_group_and_only_one_may_be_live(tether):
    first = tether.submit("--name", "job", "--", "sleep", 600)
    assert "job" in tether("submit", "--name", "job", "--", "true", code=1).err
    tether("interrupt", "job")
    second = tether.submit("--name", "job", "--", "true")
    assert tether.wait("job")["id"] == second != first


def test_wait_gives_the_code_of_the_first_group_that_did_not_succeed(tether):
    groups = [
        tether.submit("--", *sh(script)) for script in ("true", f"{gate()}; exit 4", "exit 5")
    ]
    waiter = tether.start("wait", *groups)
    tether.wait(groups[2], 5)
    assert waiter.running
    tether.open_gate()
    waiter.finish(4)


def count_named(threads, name):
    with suppress(OSError):  # One may have ended meanwhile.
        return [file.read_text().strip() for file in threads.glob("*/comm")].count(name)


@pytest.mark.parametrize("how", ["rm", "history"])
@pytest.mark.parametrize("by_queue", [False, True])
def test_wait_gives_the_outcome_of_a_group_that_was_forgotten_meanwhile(tether, how, by_queue):
    if how == "history":
        tether.configure('[history]\nmax_age = "1s"')
    tether("queue", "set", "q", "--slots", 3)
    (tether.folder / "items").write_text("fine\nbad\n")
    early, slow = (tether.submit("--queue", "q", "--", *sh(gate(name))) for name in ("a", "b"))
    script = f"{gate('c')}; test $0 = fine || exit 5"
    batch = tether.submit("--queue", "q", "--each", "items", "-k", "--", *sh(script))
    waiter = tether.start(
        "wait", "--json", *(["--queue", "q"] if by_queue else [early, slow, batch])
    )
    threads = Path(f"/proc/{waiter.process.pid}/task")
    wait_for(lambda: count_named(threads, "wait-for-group") == 3, "it to find the groups")
    tether.open_gate("a")
    waiter.await_output(b"succeeded")

    tether.open_gate("c")
    if how == "rm":
        tether.wait(batch, 5)
        tether("rm", batch)
    wait_for(lambda: tether("status", batch, code=None).code == 1, "the group to be forgotten")
    tether.open_gate("b")
    result = waiter.finish(5)
    assert [json.loads(line)["id"] for line in result.out.splitlines()] == [early, slow, batch]
    assert "job.1: bad (exited with code 5)" in result.err


def test_wait_gives_the_outcome_of_a_group_that_had_ended_and_is_then_removed(tether):
    done, failed = tether.submit("--", "true"), tether.submit("--", *sh("exit 5"))
    tether.wait(done)
    tether.wait(failed, 5)
    slow = tether.submit("--", *sh(gate()))
    waiter = tether.start("wait", "--json", done, slow, failed)
    waiter.await_output(b"succeeded")
    tether("rm", failed)
    tether.open_gate()
    assert json.loads(waiter.finish(5).out.splitlines()[2])["tasks"][0]["exit_code"] == 5


def test_wait_covers_more_groups_than_it_watches_at_once(tether, api):
    tether("queue", "pause", "q")
    groups = [api.Submit(spec=api.spec("true", queue="q")).id for _ in range(300)]
    waiter = tether.start("wait", *groups, tether.submit("--queue", "q", "--", *sh("exit 5")))
    tether("queue", "resume", "q")
    waiter.finish(5)


def test_interrupt_succeeds_if_a_group_is_removed_while_another_still_stops(tether):
    slow = tether.submit("--grace", "10m", "--", *sh(f"trap '' TERM; {announce()}; {gate()}"))
    quick = tether.submit("--", "sleep", 600)
    tether.announced()
    interrupter = tether.start("interrupt", slow, quick)
    tether.wait(quick, 130)
    tether("rm", quick)
    tether.open_gate()
    interrupter.finish()


def test_a_wait_that_times_out_leaves_the_group_running(tether):
    group = tether.submit("--", "sleep", 600)
    tether("wait", group, "--timeout", "100ms", code=124)
    assert tether.status(group)["state"] == "running"


def test_an_added_task_has_its_adders_surroundings_and_the_group_waits_for_it(tether):
    group = tether.submit("--", *sh(gate()), env={"WHO": "submitter"})
    tether(
        "add",
        group,
        "--name",
        "extra",
        "--",
        *sh(f"echo $WHO; {gate('end')}"),
        env={"WHO": "adder"},
    )
    tether.open_gate()
    wait_for(lambda: tether.task_states(group)["main"] == "succeeded", "the first task to end")
    assert tether.status(group)["state"] == "running"
    tether.open_gate("end")
    tether.wait(group)
    assert tether("logs", f"{group}/extra").out == "adder\n"


def test_the_failure_of_an_added_task_stops_the_group(tether):
    group = tether.submit("--", *sh(f"{announce()}; exec sleep 600"))
    task = tether.announced()
    tether("add", group, "--", "false")
    assert tether.wait(group, 1)["cause"]["task"] == "false"
    assert not task.alive


def test_add_refuses_a_name_in_use_and_an_ended_group(tether):
    group = tether.submit("--", "sleep", 600)
    assert "main" in tether("add", group, "--name", "main", "--", "true", code=1).err
    tether("interrupt", group)
    assert "ended" in tether("add", group, "--", "true", code=1).err
    assert list(tether.task_states(group)) == ["main"]


def test_rm_takes_only_ended_groups_and_their_ids_are_not_reused(tether):
    group = tether.submit("--", *sh(f"echo output; {gate()}"))
    tether("rm", group, code=1)
    tether.open_gate()
    tether.wait(group)
    assert (tether.home / f"groups/{group}").exists()
    tether("rm", group)
    tether("status", group, code=1)
    wait_for(lambda: not (tether.home / f"groups/{group}").exists(), "the logs to be deleted")
    tether("daemon", "stop")
    assert tether.submit("--", "true") == group + 1


@pytest.mark.parametrize(
    "command", ["status", "wait", "interrupt", "logs", "events", "pause", "resume", "rm"]
)
def test_an_unknown_group_is_named(tether, command):
    for group in ("77", "missing"):
        result = tether(command, group, code=125 if command == "wait" else 1)
        assert group in result.err
        assert result.out == ""


@pytest.mark.parametrize(
    "arguments",
    [
        ["frobnicate"],
        ["submit"],
        ["logs"],
        ["status", "--what"],
        ["signal", "1", "NOPE"],
        ["daemon", "x"],
    ],
)
def test_bad_usage_gives_2_and_starts_no_daemon(tether, arguments):
    assert tether(*arguments, code=2).err
    assert tether.processes() == []


def test_help_lists_the_commands_and_shows_examples_of_each(tether):
    overview = tether("--help").out
    for command in COMMANDS:
        assert command in overview
        assert f"tether {command}" in tether(command, "--help").out.partition("Example")[2]
    assert tether.processes() == []


def test_both_programs_tell_the_same_version(tether):
    versions = [tether.shell(f"{program} --version").out for program in ("tether", "tetherd")]
    client, daemon = (re.search(r"\d+\.\d+\.\d+", version)[0] for version in versions)
    assert client == daemon
