"""The order in which a group's tasks start and stop, and the tests of readiness."""

import socket

import pytest

from support import gate, py, sh, wait_for
from support.stacks import await_lines, await_task, group_file, lines, service, task

FOREVER = "while :; do sleep 0.02; done"
SERVER = py("""
    import http.server, os, time
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204 if os.path.exists("go") and self.path == "/health" else 503)
            self.end_headers()
    while os.environ.get("LATE") and not os.path.exists("go"):
        time.sleep(0.02)
    http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
""")
NOTIFIER = py("""
    import os, signal, socket, time
    while not os.path.exists("go"):
        time.sleep(0.02)
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    signal.pause()
""")
# Each becomes ready when the gate opens.
SERVICES = {
    "notify": service(NOTIFIER, ready={"notify": True}),
    "log": service(f"echo not up; {gate()}; echo up >&2; {FOREVER}", ready={"log": "^up$"}),
    "command": service(FOREVER, ready={"command": 'test -e go -a "$TETHER_TASK" = db'}),
    "port": service(SERVER, ready={"port": "PORT"}, env={"LATE": "1"}),
    "http": service(SERVER, ready={"port": "PORT", "http": "/health"}),
}


@pytest.mark.parametrize("kind", SERVICES)
def test_a_dependent_starts_when_the_service_is_ready(tether, crash, kind):
    tasks = {"db": SERVICES[kind], "job": {"command": "test -e go", "after": ["db"]}}
    group = tether.submit(*group_file(tether, tasks, free_ports=["PORT"]))
    await_task(tether, group, "db", state="running", ready=False)
    crash()
    assert "db" in await_task(tether, group, "job", state="pending")["waiting_for"]
    tether.open_gate()
    tether.wait(group)
    assert tether.task_states(group) == {"db": "interrupted", "job": "succeeded"}


@pytest.mark.parametrize("kind", SERVICES)
def test_a_service_can_become_ready_while_no_daemon_runs(tether, kind):
    daemon = tether.start_daemon()
    tasks = {"db": SERVICES[kind], "job": {"command": "true", "after": ["db"]}}
    group = tether.submit(*group_file(tether, tasks, free_ports=["PORT"]))
    wait_for(lambda: task(tether, group, "db")["pid"], "the service to start")
    daemon.kill()
    tether.open_gate()
    tether.wait(group)


def test_a_task_does_not_wait_for_what_it_does_not_need(tether):
    tasks = {
        "slow": {"command": gate()},
        "quick": {"kind": "setup", "command": "true"},
        "opener": {"command": "touch go", "after": ["quick"]},
    }
    tether("run", *group_file(tether, tasks))


def test_a_dependent_waits_for_every_replica(tether, crash):
    tasks = {
        "w": {"command": f"[ $RANK = 0 ] || {gate()}", "replicas": 2},
        "last": {"command": "test -e go", "after": ["w"]},
    }
    group = tether.submit(*group_file(tether, tasks))
    await_task(tether, group, "w.0", state="succeeded")
    crash()
    tether.open_gate()
    tether.wait(group)


def test_what_comes_after_a_failure_is_skipped_even_if_the_rest_goes_on(tether):
    tasks = {
        "bad": {"command": "exit 3"},
        "child": {"command": "true", "after": ["bad"]},
        "grandchild": {"command": "true", "after": ["child"]},
        "other": {"command": gate()},
    }
    group = tether.submit(*group_file(tether, tasks, on_failure="continue"))
    await_task(tether, group, "grandchild", state="skipped")
    tether.open_gate()
    tether.wait(group, 3)
    assert list(tether.task_states(group).values()) == ["failed", "skipped", "skipped", "succeeded"]


def test_a_probe_that_never_passes_is_quoted_with_the_tasks_last_lines(tether):
    db = service(
        f"echo no such volume; touch said; {FOREVER}",
        ready={"command": "echo refused; exit 7"},
        ready_timeout="3s",
    )
    tasks = {"db": db, "job": {"command": "true", "after": ["db"]}}
    group = tether.submit(*group_file(tether, tasks))
    assert "the command exited with 7: refused" in tether("wait", group, code=124).err
    assert "no such volume" in tether("why", group).out
    assert tether.task_states(group) == {"db": "failed", "job": "skipped"}


def test_a_port_that_a_stranger_holds_is_not_taken_for_ready(tether):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = stranger.getsockname()[1]
        db = service(FOREVER, ready={"port": port}, ready_timeout="3s")
        tasks = {"db": db, "job": {"command": "true", "after": ["db"]}}
        result = tether("run", *group_file(tether, tasks), code=124)
    assert f"port {port} is held by another process" in result.err
    assert tether.task_states(1)["job"] == "skipped"


def test_a_service_that_dies_before_it_is_ready_fails_the_group_at_once(tether):
    db = service("exit 5", ready={"log": "never"}, ready_timeout="1h")
    tether("run", *group_file(tether, {"db": db, "j": {"command": "true", "after": "db"}}), code=5)


def test_a_dependent_outwaits_a_restart_of_what_it_needs(tether, crash):
    script = f"[ $TETHER_ATTEMPT = 1 ] && exit 1; {gate()}; echo up; {FOREVER}"
    db = service(script, ready={"log": "up"}, restart="on-failure")
    tasks = {"db": db, "job": {"command": "test -e go", "after": ["db"]}}
    group = tether.submit(*group_file(tether, tasks))
    await_task(tether, group, "db", attempt=2, state="running")
    crash()
    assert task(tether, group, "job")["state"] == "pending"
    tether.open_gate()
    tether.wait(group)


def test_a_database_is_signalled_only_when_its_workers_are_gone(tether, crash):
    note = "echo $TETHER_TASK $1 >> trace"
    worker = f"""
        say() {{ {note}; }}
        trap 'say told; {gate("go.$RANK")}; say gone; exit' TERM; say up; {FOREVER}"""
    db = f"trap 'echo db told >> trace; exit' TERM; echo up; {FOREVER}"
    tasks = {
        "db": service(db, ready={"log": "up"}),
        "migrate": {"kind": "setup", "command": "true", "after": ["db"]},
        "w": service(worker, replicas=2, after=["migrate"], grace="1h"),
    }
    group = tether.submit(*group_file(tether, tasks))
    await_lines(tether, 2)
    tether("interrupt", "--no-wait", group)
    await_lines(tether, 4)
    tether.open_gate("go.0")
    await_task(tether, group, "w.0", state="interrupted")
    crash()
    assert task(tether, group, "db")["state"] == "running"
    tether.open_gate("go.1")
    tether.wait(group, 130)
    assert lines(tether)[4:] == ["w.0 gone", "w.1 gone", "db told"]


def test_each_task_has_its_own_stop_signal_and_grace(tether):
    polite = f"trap 'echo got INT >> trace; exit' INT; echo up; {FOREVER}"
    tasks = {
        "polite": service(polite, stop_signal="SIGINT", grace="1h", ready={"log": "up"}),
        "deaf": service(f"trap '' TERM; echo up; {FOREVER}", grace="50ms", ready={"log": "up"}),
        "job": {"command": "true", "after": ["polite", "deaf"]},
    }
    tether("run", *group_file(tether, tasks))
    assert lines(tether) == ["got INT"]
    assert task(tether, 1, "deaf")["signal"] == "SIGKILL"


def test_with_the_scope_main_a_child_without_a_handler_finishes(tether):
    script = f"""
        sh -c '{gate()}; echo finished >> trace' &
        trap 'touch go; wait; exit' TERM; echo up; wait"""
    tasks = {
        "parent": service(sh(script), stop_scope="main", ready={"log": "up"}),
        "job": {"command": "true", "after": ["parent"]},
    }
    tether("run", *group_file(tether, tasks))
    assert lines(tether) == ["finished"]


def test_cleanups_run_last_and_newest_first_past_an_error(tether, crash):
    cleanups = [{"command": "echo old >> trace"}, {"command": "echo new >> trace; false"}]
    tasks = {"job": {"command": f"echo job >> trace; {gate()}"}}
    group = tether.submit(*group_file(tether, tasks, cleanup=cleanups))
    await_lines(tether, 1)
    crash()
    tether.open_gate()
    assert tether.wait(group, 1)["cause"]["kind"] == "cleanup"
    assert lines(tether) == ["job", "new", "old"]


def test_live_groups_get_different_free_ports_and_keep_them(tether, crash):
    tasks = {
        "first": {"command": f"echo $A $B >> trace; {gate()}"},
        "second": {"command": "echo $A $B >> again", "after": ["first"]},
    }
    file = group_file(tether, tasks, free_ports=["A", "B"])
    groups = [tether.submit(*file), tether.submit(*file)]
    assert len({int(port) for line in await_lines(tether, 2) for port in line.split()}) == 4
    crash()
    tether.open_gate()
    tether("wait", *groups)
    assert sorted(lines(tether, "again")) == sorted(lines(tether))
