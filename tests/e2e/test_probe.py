"""tether-probe by itself: what it takes for ready, and the reasons that it gives."""

import os
import socket
from pathlib import Path

import pytest

from support import gate, need, py, sh, wait_for
from support.stacks import await_lines, lines

# Its parent stands in for the keeper.
SERVER = """
    import os, socket, sys
    host = sys.argv[1]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = socket.create_server((host, 0), family=family)
    print(server.getsockname()[1], file=open("port", "w"), flush=True)
    held = []
    while True:
        client = server.accept()[0]
        client.recv(4096)
        if answer := open("answer", "rb").read():
            client.sendall(answer)
        held.append(client)
"""


def start_probe(tether, keeper, *arguments, task="1/main", **options):
    start = Path(f"/proc/{keeper}/stat").read_text().rpartition(") ")[2].split()[19]
    words = ["--task", task, "--attempt", 1, "--keeper", f"{keeper}.{start}", *arguments]
    env = {"TETHER_ADDRESS": f"unix:{tether.home}/tether.sock"}
    return tether.spawn(tether.programs / "tether-probe", *words, env=env, **options)


def await_reason(probe, reason):
    wait_for(lambda: reason.encode() in probe.stderr, f"the probe to say {reason!r}")
    assert probe.running


def answer(tether, text):
    (tether.folder / "next").write_bytes(text)
    (tether.folder / "next").rename(tether.folder / "answer")


@pytest.fixture
def serve(tether):
    """Starts the server, and returns the pid of its parent and its port."""

    def start(host="127.0.0.1"):
        parent = tether.spawn("sh", "-c", '"$@" & wait', "sh", *py(SERVER), host)
        return parent.process.pid, int(tether.await_file("port"))

    yield start
    for process in tether.processes():
        process.kill()


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.7", "::1"])
def test_a_descendants_port_counts_at_any_local_address(tether, serve, host):
    need(":" not in host or Path("/proc/net/if_inet6").read_text(), "IPv6")
    answer(tether, b"HTTP/1.1 200 OK\r\n\r\n")
    keeper, port = serve(host)
    start_probe(tether, keeper, "--port", port, "--http", "/").finish()


def test_a_strangers_port_is_named_and_a_change_of_reason_is_said_once(tether, serve):
    keeper, _ = serve()
    with socket.socket() as stranger:
        stranger.bind(("127.0.0.1", 0))
        port = stranger.getsockname()[1]
        probe = start_probe(tether, keeper, "--port", port)
        await_reason(probe, f"nothing listens on port {port}\n")
        stranger.listen()
        await_reason(probe, f"port {port} is held by another process (pid {os.getpid()}, ")
        assert len(probe.stderr.splitlines()) == 2
    tether.process(keeper).kill()
    probe.finish(1)


def test_http_is_tried_until_the_status_is_good(tether, serve):
    answer(tether, b"")
    keeper, port = serve()
    probe = start_probe(tether, keeper, "--port", port, "--http", "/health")
    await_reason(probe, "GET /health got no answer in 2s")
    answer(tether, b"-ERR unknown command\r\n")
    await_reason(probe, 'not HTTP: "-ERR unknown command"')
    answer(tether, b"HTTP/1.0 503 Busy\r\n\r\n")
    await_reason(probe, "GET /health got 503")
    answer(tether, b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 302 Found\r\n\r\n")
    probe.finish()


@pytest.mark.parametrize(
    "text",
    [b"HTTP/1.1 200 OK\n\nhello", b"HTTP/1.1 204\r\n\r\n", b"HTTP/1.0 200 OK\r\nno header\r\n"],
    ids=["bare newlines", "no reason", "bad header"],
)
def test_a_good_status_counts_even_from_a_sloppy_server(tether, serve, text):
    answer(tether, text)
    keeper, port = serve()
    start_probe(tether, keeper, "--port", port, "--http", "/").finish()


def test_a_command_that_hangs_is_ended_with_its_children_and_tried_again(tether):
    script = "[ -e pid ] && exit; sleep 600 & echo $! > pid; echo stuck; wait"
    probe = start_probe(tether, os.getpid(), "--", *sh(script))
    assert probe.finish().err.endswith("the command did not end in 2s: stuck\n")
    wait_for(lambda: not tether.processes("sleep"), "the child to be gone")


def test_a_command_is_tried_even_before_it_exists(tether):
    probe = start_probe(tether, os.getpid(), "--", "./ok")
    await_reason(probe, 'cannot run "./ok": No such file')
    (tether.folder / "ok").symlink_to("/bin/true")
    probe.finish()


def test_a_line_counts_when_it_is_whole_whatever_its_colour(tether):
    daemon = tether.start_daemon()
    script = rf"""
        printf ready; echo said >> trace; {gate("one")}; echo ' soon'
        printf '\033[32mrea'; echo noise >&2; echo said >> trace; {gate("two")}
        printf 'dy\033[0m\r\n'; {gate()}"""
    group = tether.submit("--", *sh(script))
    probe = start_probe(tether, os.getpid(), "--log", "^ready$", task=f"{group}/main")
    await_reason(probe, 'no line of its output matches "^ready$"')
    tether.open_gate("one")
    await_lines(tether, 2)
    daemon.kill()
    assert probe.running
    tether.open_gate("two")
    tether.start_daemon()
    probe.finish()
    assert lines(tether) == ["said", "said"]


def test_a_last_line_counts_without_its_newline(tether):
    tether("run", "--", "printf", "ready")
    start_probe(tether, os.getpid(), "--log", "^ready$").finish()


def test_it_gives_up_only_on_what_can_never_pass(tether):
    tether("run", "--", "echo", "bye")
    assert "no line" in start_probe(tether, os.getpid(), "--log", "hello").finish(1).err
    assert "not an RE2 pattern" in start_probe(tether, os.getpid(), "--log", "(").finish(2).err
    assert "not a port" in start_probe(tether, os.getpid(), "--port", 70000).finish(2).err
