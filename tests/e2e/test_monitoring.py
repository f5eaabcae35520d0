"""Metrics and `tether top`."""

import http.client
import socket
import subprocess

import pytest

from support import announce, gate, sh, wait_for
from support.terminal import CTRL_C, Terminal, Tmux


def get(address, path="/metrics"):
    connection = http.client.HTTPConnection(address, timeout=60)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_metrics_are_off_by_default(tether):
    assert tether("daemon", "start", "--json").json["metrics_address"] is None


def test_metrics_count_what_happens_and_satisfy_promtool(tether):
    tether.configure("[metrics]\nport = 0\n")
    address = tether("daemon", "start", "--json").json["metrics_address"]
    assert address.startswith("127.0.0.1:")
    tether("run", "--", "false", code=1)
    for _ in range(3):
        tether.submit("--queue", 'a"b\\', "-n", 2, "--", "sleep", "1000")
    wait_for(lambda: 'tether_tasks{state="running"} 2' in get(address)[1], "two running tasks")

    with socket.create_connection(tuple(address.split(":"))) as silent:
        silent.sendall(b"GET /met")
        text = get(address)[1]
    assert {
        'tether_groups{state="queued"} 2',
        "tether_groups_stuck 0",
        'tether_groups_ended_total{state="failed"} 1',
        'tether_causes_total{kind="exit"} 1',
        'tether_causes_total{kind="early_exit"} 0',
        r'tether_queue_waiting_groups{queue="a\"b\\"} 2',
    } <= set(text.splitlines())
    subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)
    assert get(address, "/")[0] == 404


def test_a_metrics_port_that_is_taken_is_named(tether):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        tether.configure(f"[metrics]\nport = {port}\n")
        assert f"127.0.0.1:{port}: Address already in use" in tether("daemon", "start", code=1).err


def test_top_without_a_terminal_prints_one_view(tether):
    script = rf"printf 'old\n10%%\r\033[31m90%%'; {announce()}; while :; do :; done"
    tether.submit("--name", "train", "--", *sh(script))
    tether.announced()

    def task():
        return tether("top", "--json").json[0]["tasks"][0]

    wait_for(lambda: task()["cpu_seconds"] and task()["last_line"], "some use of the CPU")
    assert task()["rss_bytes"] > 100_000 and task()["last_line"] == "\x1b[31m90%"
    assert tether("top").out.splitlines()[2].endswith(r"\x1b[31m90%")


def test_top_shows_logs_and_stacks_interrupts_and_follows_the_size(tether):
    script = f"echo first of $RANK; echo last of $RANK, and then a long tail; {gate()}"
    group = tether.submit("--name", "train", "-n", 2, "--", *sh(script))
    tmux = Tmux(tether, "tether top")
    tmux.expect("last of 1, and then a long tail")
    tmux.expect("%")

    tmux("send-keys", "Down", "Down", "l")
    assert "first of 0" not in tmux.expect("first of 1")
    tmux("send-keys", "q", "s")
    tmux.expect("stacks of 1/rank.1\n")
    tmux("send-keys", "q")
    tmux("resize-window", "-x", 64, "-y", 8)
    assert "long tail" not in tmux.expect("…")

    tmux("send-keys", "r", "n", "r")
    tmux.expect("restart 1/rank.1? y/n")
    tmux("send-keys", "y")
    wait_for(
        lambda: [task["attempt"] for task in tether.status(group)["tasks"]] == [1, 2], "a restart"
    )
    tmux("send-keys", "i", "n", "Up", "i")
    tmux.expect("interrupt 1/rank.0? y/n")
    tmux("send-keys", "y")
    expected = {"rank.0": "interrupted", "rank.1": "running"}
    wait_for(lambda: tether.task_states(group) == expected, "one task to be interrupted")
    tether("daemon", "stop")
    tmux.expect("no daemon runs")
    tmux("send-keys", "q")


@pytest.mark.parametrize("key", [b"q", CTRL_C])
def test_top_restores_the_terminal(tether, key):
    tether("daemon", "start")
    terminal = Terminal(tether, "tether", "top")
    terminal.expect(b"q quit")
    assert terminal.modes() != terminal.first_modes
    terminal.type(key)
    assert b"\x1b[?1049l" in terminal.finish(None)
    assert terminal.modes() == terminal.first_modes


def test_top_ends_with_its_terminal(tether):
    terminal = Terminal(tether, "sh", "-c", "trap '' HUP; exec tether top")
    terminal.expect(b"q quit")
    terminal.hang_up()
    terminal.command.finish()
