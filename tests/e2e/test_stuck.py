"""What tether does about a group that is stuck. test_stuck_corpus.py has the kinds of hang."""

import json
import signal
import time

import pytest

from support import gate, py, sh, wait_for
from support.stacks import await_lines, group_file

FLOOR = 2
SOON = ["--stall-floor", f"{FLOOR}s"]
# Rank 1 sleeps until it gets SIGUSR1, and the others wait for it on sockets.
HANGS = py(
    """
import os, signal, socket, time
address = ("127.0.0.1", int(os.environ["MASTER_PORT"]))
def work(*_):
    with open("checkpoint", "wb", buffering=0) as file:
        while not os.path.exists("go"):
            file.write(b"x" * 4096)
            time.sleep(0.05)
    os._exit(0)
if os.environ["RANK"] == "1":
    signal.signal(signal.SIGUSR1, work)
    with socket.create_server(address) as server:
        links = [server.accept() for _ in range(int(os.environ["WORLD_SIZE"]) - 1)]
    time.sleep(3600)
link = socket.socket()
while link.connect_ex(address):
    link = socket.socket()
link.recv(1)
"""
)


def await_stuck(tether):
    return wait_for(lambda: tether.status(1)["stuck"], "the group to look stuck")


def events_of_type(tether, kind):
    return [event for event in tether.events(1) if event["type"] == kind]


def test_a_stuck_group_is_shown_so_until_it_moves(tether):
    run = tether.start("run", "-n", 3, *SOON, "--", *HANGS)
    wait_for(lambda: b"wait for it" in run.stderr, "the warning")
    assert b"tether: group 1 looks stuck: rank.1 has not moved for " in run.stderr
    assert b"tether:   rank.0, rank.2 wait for it in " in run.stderr
    stuck = await_stuck(tether)
    assert (stuck["task"], stuck["rank"]) == ("rank.1", 1)
    assert "(stuck for " in tether("status").out
    assert stuck["summary"] in tether("status", 1).out
    assert stuck["summary"] in tether("why", 1).out
    assert [event["task"] for event in events_of_type(tether, "stuck")] == ["rank.1"]
    stored = wait_for(lambda: tether("stacks", 1, "--stored", "--json").json, "the stacks")
    assert stored[0]["reason"].startswith("rank.1 has not moved")

    tether("signal", "1/rank.1", "USR1")
    wait_for(lambda: b"group 1 moves again" in run.stderr, "the warning to be taken back")
    assert tether.status(1)["stuck"] is None
    tether.open_gate()
    run.finish()


def test_a_hang_with_no_daemon_is_told_of_once_by_the_next(tether):
    hook = ["sh", "-c", 'tr -d "\\n" >> "$0"; echo >> "$0"', str(tether.folder / "trace")]
    tether.configure(f"on_stuck = {json.dumps(hook)}")
    daemon = tether.start_daemon()
    tether.submit("-n", 2, *SOON, "--", *sh(f'{gate("start")}; exec "$@"'), "sh", *HANGS)
    wait_for(lambda: tether.processes("tether-sampler"), "the sampler")
    daemon.kill()
    tether.open_gate("start")
    daemon = tether.start_daemon()
    stuck = await_stuck(tether)
    assert json.loads(await_lines(tether, 1)[0])["stuck"] == stuck
    daemon.kill()
    tether.start_daemon()
    assert tether.status(1)["stuck"] == stuck
    tether("interrupt", 1)
    tether.wait(1, code=130)
    assert len(events_of_type(tether, "stuck")) == len(await_lines(tether, 1)) == 1


def test_auto_stops_the_group_and_restarts_apply(tether):
    tether("run", "-n", 2, "--stall", "auto", *SOON, "--max-restarts", 1, "--", *HANGS, code=124)
    why = tether("why", 1, "--json").json
    assert (why["cause"]["kind"], why["cause"]["task"]) == ("stall", "rank.1")
    assert why["earlier_attempts"][0]["cause"]["kind"] == "stall"
    assert why["stacks"]
    assert why["stuck"] is None


def test_auto_stops_a_single_task_that_keeps_logging(tether):
    script = "while :; do echo alive; sleep 0.2; done & sleep 3600"
    options = group_file(tether, {"a": {"command": script}}, stall="auto", stall_floor=f"{FLOOR}s")
    assert "a: has not moved for" in tether("run", *options, code=124).err


def test_a_paused_group_is_not_sampled_and_off_never_is(tether):
    tether.submit("-n", 2, "--stall", "off", *SOON, "--", *HANGS)
    paused = tether.submit("-n", 2, *SOON, "--", *HANGS)
    wait_for(lambda: tether.status(paused)["stuck"], "the second group to look stuck")
    assert tether.status(1)["stuck"] is None
    tether("pause", paused)
    assert tether.status(paused)["stuck"] is None
    wait_for(lambda: not tether.processes("tether-sampler"), "the sampler to end")
    tether("resume", paused)
    wait_for(lambda: tether.status(paused)["stuck"], "it to look stuck again")


def test_a_sampler_that_is_killed_is_replaced(tether):
    tether.submit("-n", 2, *SOON, "--", *sh(f'{gate("start")}; exec "$@"'), "sh", *HANGS)
    wait_for(lambda: tether.processes("tether-sampler"), "the sampler")[0].signal(signal.SIGKILL)
    tether.open_gate("start")
    assert await_stuck(tether)["task"] == "rank.1"


def test_sampling_makes_no_system_call_fail(tether):
    # ctypes does not try again after EINTR, as Python's own calls do.
    script = """
import ctypes, os, sys
libc = ctypes.CDLL(None, use_errno=True)
epoll, event = libc.epoll_create1(0), ctypes.create_string_buffer(16)
while not os.path.exists("go"):
    if libc.epoll_wait(epoll, event, 1, 1) != 0 or libc.usleep(100) != 0:
        sys.exit(os.strerror(ctypes.get_errno()))
"""
    group = tether.submit("-n", 2, "--stall-floor", "1s", "--", *py(script))
    sampler = wait_for(lambda: tether.processes("tether-sampler"), "the sampler")[0]
    wait_for(lambda: int(sampler.field("voluntary_ctxt_switches")) > 200, "many samples")
    tether.open_gate()
    tether.wait(group)


def test_only_matching_lines_are_life(tether):
    script = "until [ -e go ]; do printf 'ste'; printf 'p 1\\r'; sleep 0.1; done;"
    script += "while :; do echo monitor; sleep 0.1; done"
    options = ["--stall", f"{FLOOR}s", "--stall-match", r"^step \d"]
    group = tether.submit(*options, "--", *sh(script))
    start = time.monotonic()
    wait_for(lambda: time.monotonic() > start + 1.5 * FLOOR, "more than the period")
    assert tether.status(group)["state"] == "running"
    tether.open_gate()
    assert "no matching output" in tether.wait(group, code=124)["cause"]["message"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--stall", "atuo"], "auto"),
        (["--stall-floor", "10ms"], "at least 1s"),
        (["--stall-match", "x"], "needs a duration"),
        (["--stall", "1m", "--stall-match", "("], "missing )"),
    ],
)
def test_a_wrong_option_is_refused(tether, options, error):
    assert error in tether("run", *options, "--", "true", code=125).err


def test_the_python_client_asks_for_it_and_sees_it(python):
    python.run("""
        task = TaskSpec(name="a", command=["sleep", "3600"])
        spec = GroupSpec(tasks=[task], when_stuck=tether.WhenStuck.STOP, stall_floor=1,
                         on_stall=tether.OnStall.WARN)
        group = Client().submit(spec)
        while not (stuck := group.status().stuck):
            time.sleep(0.1)
        assert (stuck.task, stuck.rank) == ("a", None)
        assert stuck.summary.startswith("a has not moved")
    """)
