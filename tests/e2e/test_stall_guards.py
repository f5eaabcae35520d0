"""A StallGuard puts a deadline on a scope, which the daemon watches from outside."""

import fcntl
import os
from pathlib import Path

import pytest

from support import wait_for
from support.members import lines, member, said, start


def stalls(tether, group):
    return [event["message"] for event in tether.events(group) if event["type"] == "stalled"]


def test_guards_that_end_in_time_raise_no_alarm(tether):
    script = "join; repeat 5000 { guard step 1s { } { say expired } }; sleep 1.2s"
    assert tether("run", "--", *member(script)).out == ""


@pytest.mark.parametrize(
    "script",
    [
        "guard step 100ms { hang }",
        "guard step 100ms { freeze }",
        "guard epoch 1h { guard warm 1m { }; guard step 100ms { hang } }",
        "guard epoch 1h { thread { guard step 100ms { hang } } }",
    ],
    ids=["hung", "frozen", "nested", "on a thread"],
)
def test_a_guard_that_expires_stalls_the_group_by_its_name(tether, script):
    group = tether.submit("--grace", "200ms", "--", *member(f"join; {script}"))
    cause = tether.wait(group, code=124)["cause"]
    assert (cause["kind"], cause["task"]) == ("stall", "main")
    assert "step" in cause["message"]


def test_the_callback_runs_once_and_the_destructor_waits_for_it(tether):
    script = "open g; guard step 50ms { wait_for 1h } { sleep 200ms; say expired }; say disarmed"
    output = lines(start(tether, script))
    assert sorted(output[:2]) == ["expired", "stop"] and output[2:] == ["disarmed"]
    assert tether.wait("g", code=124)["cause"]["kind"] == "stall"


def test_a_guard_may_only_warn(tether):
    inner = "guard inner 50ms warn { gate second } { say inner; announce second }"
    script = (
        f"join; guard outer 50ms warn {{ gate first; {inner} }} {{ say outer; announce first }}"
    )
    group = tether.submit("--", *member(script))
    assert tether.wait(group)["state"] == "succeeded"
    assert said(tether, group) == ["outer", "inner"]
    outer, inner = stalls(tether, group)
    assert "outer" in outer and "inner" in inner


def test_arming_waits_for_no_daemon_and_the_next_one_sees_the_guard(tether):
    daemon = tether.start_daemon()
    script = "join; announce; gate; guard step 100ms { announce armed; wait }"
    group = tether.submit("--", *member(script))
    tether.announced()
    daemon.kill()
    tether.open_gate()
    tether.await_file("armed")
    assert "step" in tether.wait(group, code=124)["cause"]["message"]


def test_a_forked_child_does_not_disarm_its_parents_guard(tether):
    tether("run", "--", *member("join; fork_in_guard 500ms { wait }"), code=124)


def test_a_guard_past_the_limits_is_refused(tether):
    script = "open g; nest_guards 1024; try { nest_guards 1025 }; nest_guards 1024"
    full, instant = lines(start(tether, f"{script}; try {{ guard step 0s {{ }} }}"))
    assert full.startswith("resource_exhausted") and "1024" in full
    assert instant.startswith("invalid_argument")
    assert "without a group" in lines(start(tether, "alone; try { guard step 1s { } }"))[0]


def test_the_table_cannot_be_shrunk_under_its_readers(tether):
    start(tether, "open g; guard step 1h { announce; wait }")
    descriptors = Path(f"/proc/{tether.announced().pid}/fd")
    (table,) = wait_for(
        lambda: [fd for fd in descriptors.iterdir() if "tether-guards" in os.path.realpath(fd)],
        "the table",
    )
    with table.open("rb") as file:
        assert fcntl.fcntl(file, fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK
