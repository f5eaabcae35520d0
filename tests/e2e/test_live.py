"""Services that are tested for as long as they run."""

import signal
import sys

import pytest

from support import gate, wait_for
from support.stacks import await_lines, await_task, group_file, lines, service, task

SERVER = f"{sys.executable} -m http.server --bind 127.0.0.1 $PORT"
TEST = {"command": "echo >> tries; test ! -e sick", "every": "20ms", "failures": 3}


def test_a_server_that_hangs_has_its_stacks_taken_and_is_restarted(tether):
    live = {"port": "PORT", "http": "/", "every": "50ms", "failures": 1}
    web = service(SERVER, ready={"port": "PORT"}, live=live, restart="on-failure")
    group = tether.submit(*group_file(tether, {"web": web}, free_ports=["PORT"]))
    tether.process(await_task(tether, group, "web", ready=True)["pid"]).signal(signal.SIGSTOP)
    (first,) = await_task(tether, group, "web", attempt=2, ready=True)["earlier_attempts"]
    assert first["cause"]["kind"] == "stall"
    assert first["cause"]["message"] == "not alive: GET / got no answer in 2s"
    assert len(tether("stacks", group, "--stored", "--json").json) == 1


def test_without_a_restart_the_group_fails(tether, crash):
    group = tether.submit(*group_file(tether, {"web": service("sleep 600", live=TEST)}))
    await_lines(tether, 2, "tries")
    crash()
    tether.open_gate("sick")
    cause = tether.wait(group, 124)["cause"]
    assert cause["message"] == "not alive, 3 times in a row: the command exited with 1"


def test_a_service_that_stopped_answering_while_there_was_no_daemon_fails(tether):
    daemon = tether.start_daemon()
    group = tether.submit(*group_file(tether, {"web": service("sleep 600", live=TEST)}))
    await_lines(tether, 2, "tries")
    daemon.kill()
    tether.open_gate("sick")
    wait_for(lambda: not tether.processes("tether-probe"), "the probe to give up")
    tether.start_daemon()
    tether.wait(group, 124)
    assert "sleep" in tether("stacks", group, "--stored").out


def test_only_failures_in_a_row_count(tether):
    live = TEST | {"command": "echo >> tries; [ $(($(wc -l < tries) % 3)) = 1 ]"}
    group = tether.submit(*group_file(tether, {"web": service("sleep 600", live=live)}))
    await_lines(tether, 10, "tries")
    assert task(tether, group, "web")["state"] == "running"


def test_a_slow_start_is_no_failure_until_the_ready_timeout(tether):
    tether.open_gate("sick")
    web = service(f"{gate()}; rm sick; sleep 600", live=TEST)
    group = tether.submit(*group_file(tether, {"web": web}))
    await_lines(tether, 6, "tries")
    assert task(tether, group, "web")["state"] == "running"
    tether("run", *group_file(tether, {"web": web}, ready_timeout="100ms"), code=124)


def test_a_pause_suspends_the_tests(tether):
    group = tether.submit(*group_file(tether, {"web": service("sleep 600", live=TEST)}))
    await_lines(tether, 1, "tries")
    tether("pause", group)
    wait_for(lambda: not tether.processes("tether-probe"), "the probe to end")
    tries = len(lines(tether, "tries"))
    tether("resume", group)
    await_lines(tether, tries + 2, "tries")


@pytest.mark.parametrize(
    ("live", "error"),
    [
        ({"every": 1}, "needs a port or a command"),
        ({"http": "/"}, "needs a port"),
        ({"port": "NOPE"}, 'no variable "NOPE"'),
        ({"port": 1, "every": 0}, "at least 10ms"),
        ({"port": 1, "failures": 0}, "live.failures"),
    ],
)
def test_check_refuses_a_bad_table(tether, live, error):
    assert error in tether("check", *group_file(tether, {"a": service("a", live=live)}), code=2).err
