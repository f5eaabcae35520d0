"""A process joins a group through the C++ library, hears of its stop, and can fail it."""

import importlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support import PATIENCE, announce, gate, sh, wait_for
from support.api import generated
from support.members import SCRIPTED, lines, member, resources, said, start


def test_a_program_outside_tether_finds_that_out_and_carries_on(tether):
    outside, refusal = lines(start(tether, "try_join; try { join }"))
    assert outside == "outside"
    assert "failed_precondition" in refusal and "tether run" in refusal
    assert tether.processes() == []


def test_a_process_joins_the_task_that_started_it(tether):
    group = tether.submit("--", *member("try_join; place; wait_for 1ms; token; announce; gate"))
    process = tether.announced()
    (joined,) = tether.status(group)["members"]
    assert (joined["pid"], joined["task"]) == (process.pid, "main")
    tether.open_gate()
    assert tether.wait(group)["members"] == []
    assert said(tether, group) == ["inside", f"{group}/main", "no stop", "token clear"]


def test_a_member_hears_of_the_stop_before_any_signal(tether):
    script = "report_term; join; announce; wait; token; wait_for 1h; try { check }; leave; hang"
    group = tether.submit("--grace", "10m", "--", *member(script))
    tether.announced()
    tether("interrupt", group, "--reason", "enough")
    assert said(tether, group) == [
        "stop: interrupt [] enough",
        "token set",
        "stop",
        "Stopped: interrupt [] enough",
        "SIGTERM",
    ]


def test_throw_if_stopped_throws_the_real_cause(tether):
    group = tether.submit("--", *member("join; check; announce; wait_for 1h; check"))
    tether.announced()
    tether("add", group, "--name", "culprit", "--", *sh("exit 7"))
    cause = tether.wait(group, code=7)["cause"]
    assert said(tether, f"{group}/main") == ["stop", f"uncaught: culprit: {cause['message']}"]


@pytest.mark.parametrize(("verb", "kind"), [("fail", "reported"), ("fail_oom", "oom")])
@pytest.mark.parametrize("inside", [True, False])
def test_a_reported_failure_becomes_the_cause(tether, verb, kind, inside):
    script = f"{verb} the loss is NaN; wait"
    if inside:
        group = tether.submit("--", *member(f"join; {script}"))
    else:
        group = tether.submit("--", "sleep", 600)
        start(tether, f"join {group}; {script}").finish()
    cause = tether.wait(group, code=1)["cause"]
    assert cause["kind"] == kind
    assert "the loss is NaN" in cause["message"]


def test_a_task_reports_its_failure_and_exits_while_no_daemon_runs(tether):
    daemon = tether.start_daemon()
    script = "join; lock l a; callback c; announce; gate; status last; beat; fail in the gap"
    group = tether.submit("--", *member(script))
    task = tether.announced()
    daemon.kill()
    tether.open_gate()
    task.await_exit()
    assert tether.wait(group, code=1)["cause"]["message"] == "in the gap"


def test_inside_a_task_a_members_death_is_judged_by_the_tasks_exit(tether):
    tether("run", "--", *sh(f"{SCRIPTED} 'join; exit 3'; true"))


def test_the_death_of_a_member_from_outside_fails_the_group(tether):
    group = tether.submit("--name", "train", "--", "sleep", 600)
    start(tether, "join train; announce; hang")
    tether.announced().kill()
    assert tether.wait(group, code=None)["state"] == "failed"


def test_a_member_from_outside_may_leave_and_is_never_signalled(tether):
    group = tether.submit("--grace", "200ms", "--", "sleep", 600)
    start(tether, f"join {group}").finish()
    assert tether.status(group)["state"] == "running"

    stayer = start(tether, f"report_term; join {group}; announce; wait; gate; say alive")
    tether.announced()
    tether("interrupt", group, "--reason", "enough")
    tether.open_gate()
    assert lines(stayer) == ["stop: interrupt [] enough", "alive"]


def test_a_group_that_is_missing_or_has_ended_cannot_be_joined(tether):
    tether("run", "--name", "over", "--", "true")
    missing, over = lines(start(tether, "try { join nowhere }; try { join over }"))
    assert missing.startswith("not_found") and "nowhere" in missing
    assert over.startswith("failed_precondition")


def test_an_opened_group_lasts_until_its_opener_leaves(tether):
    opener = start(tether, "open session; announce; gate")
    tether.announced()
    tether("add", "session", "--name", "quick", "--", "true")
    wait_for(lambda: tether.task_states("session") == {"quick": "succeeded"}, "the task to end")
    assert tether.status("session")["state"] == "running"
    tether.open_gate()
    opener.finish()
    assert tether.wait("session")["state"] == "succeeded"


def test_a_member_that_has_left_refuses_further_use(tether):
    script = "open g; leave; leave; token; try { lock l a }; try { path p x }; try { fail no }"
    refusal = "failed_precondition: the member has left"
    assert lines(start(tether, script)) == ["token set", refusal, refusal, refusal]


@pytest.mark.parametrize("inside", [True, False])
def test_a_member_keeps_its_resources_and_locks_across_daemon_restarts(tether, inside):
    daemon = tether.start_daemon()
    script = "callback feed; lock l model; announce; wait_for 1h"
    if inside:
        group = tether.submit("--", *member(f"join; {script}"))
    else:
        group = tether.submit("--", "sleep", 600)
        outsider = start(tether, f"join {group}; {script}")
    tether.announced()
    before = tether.status(group)["members"], tether("locks", "--json").json

    daemon.kill()
    tether.start_daemon()
    tether("daemon", "stop", "--keep-tasks")
    tether.start_daemon()
    assert (tether.status(group)["members"], tether("locks", "--json").json) == before
    assert resources(tether, group)["feed"]["state"] == "held"
    tether("interrupt", group, "--reason", "enough")
    assert "feed: interrupt [] enough" in (said(tether, group) if inside else lines(outsider))


def test_a_member_from_outside_waits_for_a_daemon_to_leave(tether):
    daemon = tether.start_daemon()
    opener = start(tether, "open g; announce; gate; announce leaving")
    tether.announced()
    daemon.kill()
    tether.open_gate()
    tether.await_file("leaving")
    opener.finish()
    assert tether.wait("g")["state"] == "succeeded"


def test_a_forked_child_is_no_member_and_releases_nothing(tether):
    (tether.folder / "data").mkdir()
    script = "open g; path p data; callback c; lock l a; fork { try { beat } }; announce; gate"
    parent = start(tether, script)
    tether.announced()
    assert len(tether.status("g")["members"]) == 1
    assert {held["state"] for held in resources(tether, "g").values()} == {"held"}
    assert len(tether("locks", "--json").json) == 1
    assert (tether.folder / "data").exists()
    tether.open_gate()
    refusal, status = lines(parent)
    assert "forked child" in refusal and status == "child status 0"
    assert tether.wait("g")["state"] == "succeeded"


def test_the_librarys_threads_take_no_signals(tether):
    start(tether, "open g; announce; wait")
    process = tether.announced()
    threads = {name: status for name, status in thread_statuses(process) if "tether-" in name}
    assert "tether-member" in threads
    for status in threads.values():
        assert int(status["SigBlk"], 16) & 1 << signal.SIGTERM - 1


def thread_statuses(process):
    for thread in os.listdir(f"/proc/{process.pid}/task"):
        text = process.read(f"task/{thread}/status").decode()
        status = dict(line.split(":\t", 1) for line in text.splitlines() if ":\t" in line)
        yield status.get("Name", ""), status


# Threads


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [("throw no such shard", "reported", "no such shard"), ("throw_oom", "oom", "bad_alloc")],
)
def test_an_exception_that_escapes_a_thread_becomes_the_cause(tether, body, kind, text):
    group = tether.submit("--", *member(f"join; spawn prefetch {{ {body} }}; wait"))
    cause = tether.wait(group, code=1)["cause"]
    assert cause["kind"] == kind
    assert "prefetch" in cause["message"] and text in cause["message"]


def test_leaving_stops_and_joins_the_threads_and_fails_nothing(tether):
    script = "join; spawn a { wait_for 1h; sleep 50ms; say ended; check }; leave; say left"
    result = tether("run", "--", *member(f"{script}; try {{ spawn late {{ say no }} }}"))
    assert result.out.splitlines()[:3] == ["stop", "ended", "left"]
    assert result.out.splitlines()[3].startswith("Stopped")


def test_leaving_interrupts_a_blocked_thread_again_and_names_one_that_will_not_end(tether):
    script = "open g; spawn blocked { pause; say woken }; spawn stubborn { gate }; leave; say left"
    process = start(tether, script)
    wait_for(lambda: b'"stubborn" has not ended' in process.stderr, "the thread to be named")
    process.await_output(b"woken")
    tether.open_gate()
    assert lines(process) == ["woken", "left"]


def test_a_thread_may_make_its_member_leave(tether):
    assert lines(start(tether, "open g; spawn a { leave }; wait_for 1h")) == ["stop"]
    assert tether.wait("g")["state"] == "succeeded"


def test_without_a_group_an_escaping_exception_stops_the_member(tether):
    script = "alone; try { path p x }; spawn a { throw broken }; wait"
    refusal, stop = lines(start(tether, script))
    assert "without a group" in refusal
    assert stop == 'stop: reported [] thread "a": broken'


# Signs of life


def test_a_member_sets_its_tasks_status_and_readiness(tether, api):
    spec = api.spec(*member("join; status epoch 3; gate; ready; wait"))
    spec["tasks"][0]["ready"] = {"notify": True}
    group = api.Submit(spec=spec).id
    wait_for(lambda: tether.status(group)["tasks"][0]["status"] == "epoch 3", "the status")
    assert not tether.status(group)["tasks"][0]["ready"]
    tether.open_gate()
    wait_for(lambda: tether.status(group)["tasks"][0]["ready"], "the task to be ready")


@pytest.mark.parametrize("inside", [True, False])
def test_beats_hold_off_a_stall_until_they_cease(tether, inside):
    script = "repeat 60 { repeat 1000 { beat }; sleep 50ms }; announce beaten; wait"
    if inside:
        group = tether.submit("--heartbeat", "2s", "--", *member(f"join; {script}"))
    else:
        start(tether, f"gate; join g; {script}")
        group = tether.submit("--name", "g", "--stall", "2s", "--", *sh("touch go; sleep 600"))
    tether.await_file("beaten")
    assert tether.status(group)["state"] == "running"
    assert tether.wait(group, code=124)["cause"]["kind"] == "stall"


def test_a_script_beats_and_reports_while_no_daemon_runs(tether, connect):
    daemon = tether.start_daemon()
    api = connect()
    report = "tether ready && tether beat --status 'step 1\nTETHER_FAIL=no' --json"
    spec = api.spec(*sh(f"{announce()}; {gate()}; {report}; {announce('told')}; {gate('end')}"))
    spec["tasks"][0]["ready"] = {"notify": True}
    group = api.Submit(spec=spec).id
    tether.announced()
    daemon.kill()
    tether.open_gate()
    tether.await_file("told")
    tether.start_daemon()
    task = wait_for(lambda: (t := tether.status(group)["tasks"][0])["status"] and t, "the status")
    assert (task["ready"], task["status"]) == (True, "step 1 TETHER_FAIL=no")
    tether.open_gate("end")
    tether.wait(group)
    assert said(tether, group) == [f'{{"id":{group},"task":"main"}}']


@pytest.mark.parametrize(("option", "kind"), [("", "reported"), ("--oom", "oom")])
def test_a_script_fails_its_task_with_a_message(tether, option, kind):
    group = tether.submit("--", *sh(f"tether fail {option} 'the input is empty'; exit 0"))
    cause = tether.wait(group, code=1)["cause"]
    assert (cause["kind"], cause["message"]) == (kind, "the input is empty")


@pytest.mark.parametrize("command", [["beat"], ["ready"], ["fail", "why"]])
def test_the_commands_for_a_task_are_refused_outside_one(tether, command):
    assert "only inside a task" in tether(*command, code=1).err
    assert tether.processes() == []


# Leases, from a daemon that is played by the test


class LeasingDaemon(grpc.GenericRpcHandler):
    """Gives each member a lease, and answers Renew with `refusal` once that is set."""

    def __init__(self):
        generated()
        self.messages = importlib.import_module("tether.v1.members_pb2")
        self.renewals = 0
        self.refusal = None

    def service(self, details):
        if details.method.endswith("/Join"):
            return grpc.unary_stream_rpc_method_handler(self.join)
        if details.method.endswith("/Renew"):
            return grpc.unary_unary_rpc_method_handler(self.renew)
        added = self.messages.AddResourceResponse(resource={"id": 1}).SerializeToString()
        return grpc.unary_unary_rpc_method_handler(lambda *_: added)

    def join(self, _, context):
        state = self.messages.JoinResponse(member=1, group=1, lease={"seconds": 2})
        yield state.SerializeToString()
        wait_for(lambda: not context.is_active(), "the member to hang up")

    def renew(self, _, context):
        if self.refusal:
            context.abort(self.refusal, "no")
        self.renewals += 1
        return b""


@pytest.mark.parametrize("refusal", [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.NOT_FOUND])
def test_a_lease_is_renewed_and_its_lapse_runs_the_callbacks(tether, refusal):
    daemon, address = LeasingDaemon(), f"unix:{tether.scratch}/leasing.sock"
    server = grpc.server(ThreadPoolExecutor(16), [daemon])
    server.add_insecure_port(address)
    server.start()
    try:
        script = "join far; callback feed; wait_for 1h; try { lock l a }"
        process = start(tether, script, env={"TETHER_ADDRESS": address})
        wait_for(lambda: daemon.renewals >= 4, "more than a lease to pass")
        assert process.stdout == b""
        daemon.refusal = refusal
        lapse = "lost [] the member's lease has lapsed"
        assert sorted(lines(process)) == [f"Stopped: {lapse}", f"feed: {lapse}", "stop"]
    finally:
        server.stop(0).wait(PATIENCE)
