"""Python members: joining, the stop, failures, threads and signs of life."""

import json
import signal

import pytest

from support import ROOT, announce, gate, sh, wait_for

EXAMPLE = ROOT / "config/examples/checkpoint.py"


def test_outside_tether_there_is_no_group_to_join(tether, python):
    python.run("""
        assert Member.try_join() is None
        with refused("failed_precondition", "not started by tether", "try_join"):
            Member.join()
    """)
    assert not tether.has_daemon()


def test_a_member_hears_of_the_stop_before_any_signal(tether, each_python):
    group = each_python.submit("""
        with Member.try_join(name="me") as m:
            assert m.task == "main" and m.group.id == int(os.environ["TETHER_GROUP"])
            assert [(x.id, x.name, x.pid) for x in m.group.status().members] == [
                (m.id, "me", os.getpid())
            ]
            m.throw_if_stopped()
            assert m.wait(0.01) is None and m.cause is None and not m.stopped
            announce()
            cause = m.wait()
            say(cause.kind, cause.message, m.stop_event.is_set())
    """)
    tether.announced()
    tether("interrupt", group, "--reason", "enough")
    assert each_python.output(group) == ["interrupt enough True"]


def test_throw_if_stopped_names_the_real_cause_and_is_no_failure(tether, python):
    script = """
        with Member.join() as m:
            if m.task == "rank.0":
                gate("pid")
                os._exit(7)
            announce()
            m.wait()
            try:
                m.throw_if_stopped()
            except tether.Stopped as stop:
                say(stop.code, stop.cause.task, stop.cause.exit_code, str(stop).split(":")[0])
                raise
    """
    group = python.submit(script, "-n", 2)
    tether.wait(group, code=7)
    assert tether("logs", f"{group}/rank.1", "--stdout").out == "stopped rank.0 7 rank.0\n"
    assert tether.task_states(group) == {"rank.0": "failed", "rank.1": "interrupted"}


@pytest.mark.parametrize(
    ("statement", "kind", "message"),
    [
        ("raise ValueError('loss\\nis NaN')", "reported", "ValueError: loss is NaN (script0.py:"),
        ("bytearray(1 << 60)", "oom", "MemoryError"),
        ("sys.exit('no data')", "reported", "SystemExit: no data"),
        ("m.fail('bad batch \\udcff'); m.wait()", "reported", "bad batch ?"),
        ("m.spawn('feed', lambda stop: 1 / 0); m.wait()", "reported", "feed: ZeroDivisionError"),
        ("m.spawn('feed', lambda stop: bytes(1 << 60)); m.wait()", "oom", "feed: MemoryError"),
    ],
)
def test_a_failure_becomes_the_cause(tether, python, statement, kind, message):
    cause = tether.wait(python.submit(f"with Member.join() as m: {statement}"), code=None)["cause"]
    assert (cause["kind"], cause["task"]) == (kind, "main")
    assert message in cause["message"]


def test_the_traceback_of_a_reported_exception_is_printed_before_the_signal(tether, python):
    group = python.submit("""
        try:
            with Member.join() as m:
                m.add_resource("bare", lambda cause: say("callback:", cause.kind))
                raise KeyError("k")
        finally:
            time.sleep(0.2)  # Unwinding takes its time.
    """)
    tether.wait(group, code=1)
    logs = tether("logs", group)
    assert logs.out == "callback: reported\n"
    assert logs.err.endswith("KeyError: 'k'\n")


@pytest.mark.parametrize("error", ["SystemExit(0)", "SystemExit", "KeyboardInterrupt"])
def test_some_exceptions_are_no_failure(tether, python, error):
    python.run(f"""
        with contextlib.suppress(SystemExit, KeyboardInterrupt), Member.open(group="g"):
            raise {error}
    """)
    assert tether.wait("g")["state"] == "succeeded"


def test_a_failure_is_reported_while_no_daemon_runs(tether, python):
    daemon = tether.start_daemon()
    group = python.submit("""
        with Member.join() as m:
            announce()
            gate()
            m.beat()
            raise MemoryError("no room")
    """)
    task = tether.announced()
    daemon.kill()
    tether.open_gate()
    task.await_exit()
    cause = tether.wait(group, code=None)["cause"]
    assert cause["kind"] == "oom"
    assert "MemoryError: no room (script0.py:" in cause["message"]


def test_a_member_is_the_same_after_daemon_kills(tether, each_python):
    daemon = tether.start_daemon()
    group = each_python.submit("""
        with Member.join() as m, m.lock("held") as lock:
            m.add_resource("r", lambda cause: say("callback:", cause.message))
            announce()
            m.wait()
            assert [x.id for x in m.group.status().members] == [m.id]
            assert [x.fence for x in Client().locks()] == [lock.fence]
            announce("checked")
    """)
    tether.announced()
    for _ in range(2):
        daemon.kill()
        daemon = tether.start_daemon()
    tether("interrupt", group, "--reason", "later")
    assert each_python.output(group) == ["callback: later"]
    assert (tether.folder / "checked").exists()


def test_a_task_joins_once_a_daemon_is_back(tether, python):
    daemon = tether.start_daemon()
    group = python.submit("""
        announce()
        gate()
        announce("joining")
        Member.join().leave()
    """)
    tether.announced()
    daemon.kill()
    tether.open_gate()
    tether.announced("joining")
    tether.wait(group)


def test_a_member_from_outside_is_told_of_the_failure_but_not_signalled(tether, python):
    tether.submit("--name", "train", "--", *sh(f"{gate()}; exit 5"))
    member = python.start("""
        with Member.join(Client(), "train") as m:
            announce()
            say(repr(m.task), m.wait().exit_code)
        say(m.group.wait().state)
    """)
    tether.announced()
    tether.open_gate()
    assert member.finish().out == "'' 5\nfailed\n"


def test_the_death_of_a_member_from_outside_fails_the_group(tether, python):
    group = tether.submit("--", *sh(f"{announce('task')}; {gate()}"))
    python.start(f"m = Member.join(group={group}); announce(); m.wait()")
    tether.announced().kill()
    assert tether.wait(group, code=None)["state"] == "failed"


def test_an_opened_group_lasts_until_its_opener_leaves(python):
    python.run("""
        with Member.open(Client(), GroupSpec(tasks=[TaskSpec(command=["true"])])) as m:
            assert m.group.task("main").wait().state == "running"
        assert m.group.wait().state == "succeeded"
        m.leave()
        with refused("failed_precondition", "has left"):
            m.lock("late")
    """)


@pytest.mark.parametrize(("end", "code"), [("pass", 0), ("raise OSError('disk')", 1)])
def test_a_member_without_a_with_block_leaves_at_exit(tether, each_python, end, code):
    each_python.run(
        f"m = Member.open(group='g'); m.spawn('t', lambda stop: stop.wait()); {end}", code
    )
    cause = tether.wait("g", code=code)["cause"]
    assert "OSError: disk" in cause["message"] if code else cause is None


def test_leaving_stops_and_joins_threads_and_names_one_that_will_not_end(tether, python):
    member = python.start("""
        with Member.without_group() as other, other.lock("taken"), Member.open(group="g") as m:
            threads = [
                m.spawn("polite", lambda stop: stop.wait()),
                m.spawn("locking", lambda stop: m.lock("taken")),
                m.spawn("stubborn", lambda stop: gate()),
            ]
            until(lambda: len(Client().locks()) == 2)
        assert not any(thread.is_alive() for thread in threads)
    """)
    wait_for(lambda: member.stderr.endswith(b"\n"), "a thread to be named")
    tether.open_gate()
    assert set(member.finish().err.splitlines()) == {
        "tether: waiting for the thread 'stubborn' to end"
    }
    tether.wait("g")


def test_ctrl_c_ends_the_wait_for_the_stop(tether, python):
    member = python.start("with Member.open(group='g') as m: announce(); m.wait()")
    tether.announced().signal(signal.SIGINT)
    member.finish(-signal.SIGINT)
    tether.wait("g")


def test_beats_keep_a_group_from_stalling_until_they_end(tether, python):
    script = """
        def beat_for(seconds):
            end = time.monotonic() + seconds
            while time.monotonic() < end and not m.wait(0.05):
                m.beat()
            return not m.stopped
    """
    inside = "with Member.join() as m: say(beat_for(3), m.wait().kind)"
    outside = "with Member.open(group=GroupSpec(stall=2)) as m: say(beat_for(3), m.wait().kind)"
    group = python.submit(script + "    " + inside, "--heartbeat", "2s")
    assert python.run(script + "    " + outside).out == "True stall\n"
    tether.wait(group, code=124)
    assert python.output(group) == ["True stall"]


def test_status_and_readiness_reach_the_daemon(tether, python):
    task = python.command("""
        with Member.join() as m:
            m.set_status("step 1\\nREADY=1")
            gate()
            m.ready()
            gate("started")
            m.set_status("last")
            m.wait()
    """)
    python.run(f"""
        group = Client().submit(GroupSpec(tasks=[
            TaskSpec(name="a", command={list(map(str, task))}, kind=tether.TaskKind.SERVICE,
                     ready=tether.Readiness(notify=True)),
            TaskSpec(name="b", command=["sh", "-c", "touch started; sleep 600"], after=["a"]),
        ]))
        until(lambda: group.status().tasks[0].status == "step 1 READY=1")
        assert [(t.ready, t.state) for t in group.status().tasks] == [
            (False, "running"), (False, "pending")
        ]
        announce("go")
        until(lambda: group.status().tasks[0].status == "last")
    """)


def test_a_lease_is_renewed_and_its_lapse_is_a_stop(each_python):
    each_python.run("""
        import grpc
        from concurrent.futures import ThreadPoolExecutor
        from tether._rpc.wire import CLASSES

        # A daemon gives a lease only to a member on another host, so a stand-in gives this one.
        renewals, cut_off = [], threading.Event()
        def join(request, context):
            answer = CLASSES["JoinResponse"](member=1, group=1, lease={"seconds": 2})
            yield answer.SerializeToString()
            until(lambda: not context.is_active())
        def renew(request, context):
            if cut_off.is_set():
                context.abort(grpc.StatusCode.UNAVAILABLE, "cut off")
            renewals.append(time.monotonic())
            return b""
        server = grpc.server(ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler(
            "tether.v1.TetherService", {
                "Join": grpc.unary_stream_rpc_method_handler(join),
                "Renew": grpc.unary_unary_rpc_method_handler(renew),
                "AddResource": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
                "AcquireLock": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            })])
        server.add_insecure_port("unix:mock.sock")
        server.start()

        causes = []
        with Member.join(Client("unix:mock.sock"), 1) as m:
            m.add_resource("r", causes.append)
            lock = m.lock("held")
            until(lambda: len(renewals) >= 4 or m.stopped)
            assert not m.stopped and not lock.released
            cut_off.set()
            assert m.wait().kind == "lost" and time.monotonic() - renewals[-1] > 1
            assert lock.released
            with refused("stopped", "lease"):
                m.lock("a")
        assert [cause.kind for cause in causes] == ["lost"]
        server.stop(60).wait()  # To cut off the last call would make gRPC log it.
    """)


def test_the_example_saves_when_a_sibling_fails_and_resumes(tether, each_python):
    train = [each_python.interpreter, EXAMPLE]
    # rank.1 starts last, so that its siblings have something to save.
    late = sh(f'[ "$RANK" = 1 ] && {{ {gate()}; }}; exec "$@"')
    run = tether.start("run", "-n", 3, "--", *late, "sh", *train, "--steps", 10**6, "--fail-at", 5)
    for rank in (0, 2):
        run.await_output(f"[rank.{rank}] training from step 0".encode())
    tether.open_gate()
    out = run.finish(1).out

    files = sorted((tether.folder / "checkpoints").iterdir())
    assert [file.name for file in files] == ["rank.0.json", "rank.2.json"]
    step = json.loads(files[0].read_text())["step"]
    assert f"[rank.0] saved step {step} (rank.1: FloatingPointError: loss is NaN at step 5" in out
    assert f"from step {step}\n" in tether("run", "--", *train, "--steps", step + 2).out
    assert (
        tether.spawn(*train, "--steps", step + 4).finish().out == f"saved step {step + 4} (done)\n"
    )
