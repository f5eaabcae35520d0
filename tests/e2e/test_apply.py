"""`apply`, `scale` and `--wait-ready`, on a stack whose services note each start and stop."""

import json

import pytest

from support import gate, wait_for
from support.terminal import Terminal


def service(name, run=":", stop=":", **keys):
    script = (
        f"trap 'echo stop $TETHER_TASK >> trace; {stop}; exit' TERM; {run}; "
        "echo start $TETHER_TASK >> trace; tether ready; while :; do sleep 0.02; done"
    )
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"command": script, **keys}.items()]
    return "\n".join([f"[tasks.{name}]", "kind = 'service'", "ready.notify = true", *lines, ""])


@pytest.fixture
def apply(tether):
    def apply(*parts, flags=("--wait-ready",), **options):
        (tether.folder / "s.toml").write_text("\n".join(["name = 'dev'", *parts]))
        return tether("apply", "-f", "s.toml", *flags, **options)

    return apply


def trace(tether):
    """What has happened since the last call."""
    file = tether.folder / "trace"
    lines = file.read_text().splitlines() if file.exists() else []
    file.unlink(missing_ok=True)
    return lines


def pids(tether):
    return {task["name"]: task["pid"] for task in tether.status("dev")["tasks"]}


def test_apply_starts_a_group_and_then_changes_only_what_differs_in_order(tether, apply):
    ports = "free_ports = ['P']"
    first = apply(
        ports,
        service("db"),
        service("web", after="db"),
        service("old", after="web"),
        service("mail"),
    )
    assert first.out.splitlines()[-1] == "group 1 (dev): submitted"
    before, port = pids(tether), tether.status("dev")["ports"]["P"]
    trace(tether)

    edit = [
        "free_ports = ['Q', 'P']",
        service("db", run="true"),
        service("web", run="echo $P > port", after="db"),
        service("new", after="web"),
        service("mail"),
    ]
    plan = apply(*edit, flags=["--dry-run", "--json"]).json
    assert [(change["action"], change["task"]) for change in plan["changes"]] == [
        ("update", None),
        ("stop", "old"),
        ("restart", "db"),
        ("restart", "web"),
        ("start", "new"),
    ]
    assert pids(tether) == before

    assert "mail" not in apply(*edit).out
    assert trace(tether) == [
        "stop old",
        "stop web",
        "stop db",
        "start db",
        "start web",
        "start new",
    ]
    assert set(pids(tether)) == {"db", "web", "mail", "new"}
    assert pids(tether)["mail"] == before["mail"]
    assert int(tether.await_file("port")) == tether.status("dev")["ports"]["P"] == port
    assert apply(*edit, env={"ANOTHER": "shell"}).out == "group 1 (dev): nothing to change\n"


def test_an_env_file_restarts_the_tasks_that_read_it_and_restart_tells_of_it(tether, apply):
    env = tether.folder / "web.env"
    env.write_text("KEY=secret1\n")
    stack = service("web", run="echo $KEY > key", env_file="web.env"), service("mail")
    apply(*stack)
    assert "changed" not in tether("restart", "dev/web", "--wait-ready").err
    env.write_text("KEY=secret2\n")
    assert f"{env} has changed since" in tether("restart", "dev/web", "--wait-ready").err
    assert tether.await_file("key") == "secret1\n"
    trace(tether)

    printed = apply(*stack).out
    assert "$KEY changed" in printed and "secret" not in printed
    assert trace(tether) == ["stop web", "start web"]
    assert tether.await_file("key") == "secret2\n"
    assert "changed" not in tether("restart", "dev/web").err


def test_a_bad_file_changes_nothing(tether, apply):
    apply(service("web"))
    before = tether.status("dev")["tasks"][0]["pid"], tether.events()
    changed = service("web", run="true")
    assert 'no task "dbb"' in apply(changed, service("x", after="dbb"), code=2).err
    assert "needs a duration" in apply("stall_match = 'x'", changed, code=2).err
    assert "cannot change" in apply("priority = 3", changed, code=1).err
    assert (pids(tether)["web"], tether.events()) == before


def test_a_dry_run_starts_nothing_and_a_group_needs_a_name(tether, apply):
    assert "start  web" in apply(service("web"), flags=["--dry-run"]).out
    assert tether.groups() == []
    (tether.folder / "Procfile").write_text("web: sleep 600\n")
    assert "--name" in tether("apply", "-f", "Procfile", code=2).err


def test_apply_waits_for_a_group_that_is_stopping_and_starts_a_new_one(tether, apply):
    apply(service("web", stop=gate()))
    tether("interrupt", "dev", "--no-wait")
    again = tether.start("apply", "-f", "s.toml", "--json")
    tether.open_gate()
    assert again.finish().json["id"] == 2


def test_apply_and_scale_outlast_the_daemon(tether, apply):
    daemon = tether.start_daemon()
    workers = service("worker", replicas=2)
    apply(service("db"), service("web", stop=gate(), after="db"), workers)
    before = pids(tether)
    trace(tether)
    apply(service("db", run="true"), service("web", after="db"), workers, flags=[])
    tether.await_file("trace")
    daemon.kill()
    tether.open_gate()
    daemon = tether.start_daemon()
    tether("scale", "dev/worker", 3)
    daemon.kill()
    tether.start_daemon()

    wait_for(
        lambda: all(task["ready"] for task in tether.status("dev")["tasks"]), "all to be ready"
    )
    happened = trace(tether)
    happened.remove("start worker.2")
    assert happened == ["stop web", "stop db", "start db", "start web"]
    assert pids(tether)["worker.1"] == before["worker.1"]


def test_scale_takes_the_highest_and_a_follower_sees_the_new_ones(tether, apply):
    apply(service("worker", run="echo rank $RANK", replicas=2), service("mail"))
    before = pids(tether)
    follower = tether.start("logs", "-f", "dev/worker")
    follower.await_output(b"rank 1")
    assert "from 2 to 4" in tether("scale", "dev/worker", 4, "--wait-ready").out
    follower.await_output(b"[worker.3] rank 3")
    trace(tether)

    tether("scale", "dev/worker", 1, "--wait-ready")
    assert sorted(trace(tether)) == ["stop worker.1", "stop worker.2", "stop worker.3"]
    assert pids(tether) == {name: before[name] for name in ("worker.0", "mail")}
    assert tether("logs", "dev/worker.3").out == "rank 3\n"
    assert "no replicas" in tether("scale", "dev/mail", 2, code=1).err
    assert "no number" in tether("scale", "dev/worker", "many", code=2).err

    tether("interrupt", "dev")
    tether("restart", "dev", "--wait-ready")
    assert set(pids(tether)) == {"worker.0", "mail"}


def test_wait_ready_waits_and_outlasts_the_daemon(tether):
    daemon = tether.start_daemon()
    (tether.folder / "s.toml").write_text(service("web", run=f"echo > began; {gate()}"))
    submit = tether.start("submit", "-f", "s.toml", "--wait-ready")
    submit.await_output(b"1\n")
    tether.await_file("began")
    daemon.kill()
    tether.start_daemon()
    assert submit.running
    tether.open_gate()
    submit.finish()
    assert trace(tether) == ["start web"]


def test_wait_ready_exits_with_the_cause(tether, apply):
    assert "web: exited with code 3" in apply(service("web", run="exit 3"), code=3).err
    assert tether.status("dev")["state"] == "failed"

    stack = "on_failure = 'continue'", service("mail")
    assert "runs on, but is not ready" in apply(*stack, service("web", run="exit 4"), code=4).err
    assert "running, with 1 failed task" in tether("status", "dev").out
    assert "(1 failed task)" in tether("status").out
    apply(*stack, service("web"))
    assert tether.status("dev")["cause"] is None


def test_only_leaves_the_other_tasks_as_they_are(tether, apply):
    stack = service("db"), service("web", after="db")
    apply(*stack, service("mail"), flags=["--only", "web", "--wait-ready"])
    assert trace(tether) == ["start db", "start web"]
    apply(service("web", run="true"), service("mail"), flags=["--only", "mail", "--wait-ready"])
    assert trace(tether) == ["start mail"]
    assert 'did you mean "web"' in apply(*stack, flags=["--only", "webb"], code=2).err


def test_status_shows_the_ports_and_the_file(tether, apply):
    apply("free_ports = ['P']", service("web"))
    status, file = tether.status("dev"), str(tether.folder / "s.toml")
    assert (status["file"], status["files"]) == (file, [file])
    assert tether.groups()[0]["ports"] == status["ports"]
    page = tether("status", "dev").out
    assert file in page and f"P={status['ports']['P']}" in page


def test_the_python_client_applies_scales_and_waits(tether, python):
    python.run("""
        web = tether.TaskSpec(name="web", command=["sleep", "600"], kind="service", replicas=1)
        spec = tether.GroupSpec(name="dev", tasks=[web], free_ports=["P"])
        client = Client()
        assert client.apply(spec, dry_run=True).id is None
        plan = client.apply(spec)
        assert plan.submitted and [change.action for change in plan.changes] == ["start"]
        group = client.group(plan.id)
        assert group.task("web").scale(2).changes[0].reason == "from 1 to 2"
        ready = group.wait_ready(30)
        assert ready.ready and ready.group.counts.running == 2

        web.command, web.ready = ["sh", "-c", "echo $URL; exit 5"], tether.Readiness(notify=True)
        web.env, web.templates = {"URL": "host:${P}"}, ["URL"]
        assert client.apply(spec).changes[0].action == tether.ChangeAction.RESTART
        failed = group.wait_ready()
        assert (failed.ready, failed.exit_code, failed.cause.task) == (False, 5, "web.0")
        printed = b"".join(chunk.data for chunk in group.logs())
        assert printed == b"host:%d\\n" % ready.group.ports["P"]
    """)


def test_apply_adds_and_removes_a_watch(tether, apply):
    source = tether.folder / "app.py"
    source.touch()
    apply(service("web"))
    assert "watch changed" in apply(service("web", watch=["*.py"])).out
    before = pids(tether)["web"]
    source.write_text("edited")
    wait_for(lambda: pids(tether)["web"] not in (before, None), "the change to restart it")
    apply(service("db"))
    wait_for(lambda: not tether.processes("tether-watch"), "the watcher to go with its task")


def test_wait_ready_gives_up_on_a_watched_service_that_fails(tether, apply):
    result = apply(service("db"), service("web", run="exit 7", watch=["*.py"]), code=7)
    assert "web" in result.err
    assert tether.status("dev")["state"] == "running"


def test_exec_expands_what_the_tasks_get_expanded(tether, apply):
    (tether.folder / "s.env").write_text("URL=port:${P}\n")
    own = "env.BOTH = { expand = '${URL}/x' }"
    apply("free_ports = ['P']", "env_file = 's.env'", service("web") + own)
    port = tether.status("dev")["ports"]["P"]
    shown = tether("exec", "dev/web", "--", "printenv", "URL", "BOTH").out
    assert shown.split() == [f"port:{port}", f"port:{port}/x"]


def test_a_restart_of_an_ended_stack_leaves_out_what_was_removed(tether, apply):
    apply(service("db"), service("web"), service("old"))
    apply(service("db"), service("web"))
    tether("interrupt", "dev")
    tether("restart", "dev/web", "--wait-ready")
    assert sorted(pids(tether)) == ["db", "web"]


def test_the_plan_warns_of_a_job_that_will_end_the_stack(apply):
    apply(service("db"))
    seed = "[tasks.seed]\ncommand = 'true'\n"
    assert "the group now ends" in apply(service("db"), seed, flags=["--dry-run"]).out
    assert "ends" not in apply(service("db"), seed + "kind = 'setup'", flags=["--dry-run"]).out


def test_run_goes_on_feeding_a_task_that_apply_restarts(tether, apply):
    def echo(version):
        script = f"echo begins {version}; while read -r l; do echo {version} got $l; done"
        return f"[tasks.echo]\nkind = 'service'\ntty = true\ncommand = '{script}'\n"

    (tether.folder / "s.toml").write_text(f"name = 'dev'\n{echo(1)}{service('db')}")
    terminal = Terminal(tether, "tether", "run", "-f", "s.toml", "-i")
    terminal.expect(b"begins 1")
    apply(echo(2), service("db"))
    terminal.expect(b"begins 2")
    terminal.type(b"this\r")
    terminal.expect(b"2 got this")
    tether("interrupt", "dev")
    terminal.finish(130)
