"""The Python package as it is installed, and its Client."""

import subprocess

from support import ROOT, gate, sh


def test_the_installed_package_is_typed_and_has_the_programs_version(tether, each_python, site):
    result = each_python.run("""
        import importlib.metadata
        say(Path(tether.__file__).parent, importlib.metadata.version("tether"))
        assert Path(tether.__file__).with_name("py.typed").exists()
        assert all(hasattr(tether, name) for name in tether.__all__)
    """)
    folder, version = result.out.split()
    assert folder == str(site / "tether")
    assert version in tether("--version").out


def test_a_users_own_stubs_load_beside_the_package(tether, python):
    protos = sorted((ROOT / "proto").rglob("*.proto"))
    flags = [f"-I{ROOT / 'proto'}", f"--python_out={tether.folder}"]
    subprocess.run(["protoc", *flags, *protos], check=True)
    python.run("""
        from tether.v1 import service_pb2
        assert service_pb2.WaitRequest(target="7").SerializeToString() == b"\\n\\x017"
        assert Client().list() == []
    """)


def test_specs_and_statuses_have_every_field_of_the_protocol(python):
    python.run("""
        import dataclasses
        from tether._rpc.wire import CLASSES
        renamed = {"stop_main_only": "stop_scope", "warn_on_stall": "on_stall"}
        renamed["stop_all_at_once"] = "stop_scope"
        between_nodes = {"waiting_by_stretch", "own_work_by_stretch", "comparison_notes", "places"}
        for name in tether.__all__:
            cls = getattr(tether, name)
            message = CLASSES.get(name.removesuffix("Status"))
            if dataclasses.is_dataclass(cls) and message and name != "LogChunk":
                theirs = {renamed.get(field, field) for field in message.DESCRIPTOR.fields_by_name}
                ours = {field.name for field in dataclasses.fields(cls)}
                assert ours - between_nodes == theirs - between_nodes, name
    """)


def test_a_client_starts_a_daemon_and_runs_a_group_in_its_surroundings(tether, each_python):
    each_python.run("""
        from datetime import UTC, datetime, timedelta
        os.environ["INHERITED"] = "yes"
        os.umask(0o027)
        script = 'echo "$INHERITED $OWN $(umask) $1"; pwd; echo oops >&2; exit 3'
        task = TaskSpec(command=["sh", "-c", script, "sh", b"\\xff"], env={"OWN": Path("a")},
                        grace=timedelta(seconds=1.5))
        client = Client()
        group = client.submit(GroupSpec(name="first", tasks=[task], timeout=60))
        status = group.wait()
        assert (status.state, status.exit_code, status.name) == ("failed", 3, "first")
        assert status.state is tether.GroupState.FAILED and status.state.ended
        cause = status.cause
        assert (cause.kind, cause.task, cause.exit_code, cause.signal) == ("exit", "main", 3, None)
        assert timedelta(0) <= datetime.now(UTC) - status.ended_at < timedelta(minutes=2)
        assert os.fsencode(status.command[-1]) == b"\\xff" and status.parent is None
        assert status.tasks[0].kind == "job" and status.counts.failed == 1
        out = b"".join(chunk.data for chunk in group.logs(stream=tether.OutputStream.STDOUT))
        assert out == b"yes a 0027 \\xff\\n" + os.getcwdb() + b"\\n", out
        assert [e.type for e in group.events()][-1] == "group_ended"
        assert client.group("first").summary().id == group.id
        assert [g.id for g in client.list("ended")] == [group.id] and client.list("live") == []
        assert client.daemon().address == client.address
        group.remove()
        with refused("not_found"):
            group.remove()
    """)


def test_a_home_whose_path_is_long_and_odd_is_found(tether, python):
    tether.env["TETHER_HOME"] = str(tether.scratch / "a b%41?#é")
    python.run("assert Client().list() == []")
    tether("daemon", "stop")
    tether.env["TETHER_HOME"] = str(tether.scratch / ("long" * 30))
    assert python.run("say(Client().daemon().pid)").out == f"{tether.daemon().pid}\n"


def test_without_a_daemon_or_a_way_to_start_one_the_error_says_so(tether, python):
    python.run("""
        with refused("unavailable", "no daemon runs at unix:"):
            Client(start_daemon=False).list()
        with refused("unavailable", os.getcwd() + "/none.sock"):
            Client("unix:none.sock").list()
        with refused("invalid_argument", "unix:PATH"):
            Client("nonsense")
    """)
    assert not tether.has_daemon()
    tether.configure("not toml")
    python.run("""
        with refused("unavailable", "tetherd.toml"):
            Client().list()
    """)


def test_a_bad_spec_is_refused_with_the_fields_name(each_python):
    each_python.run("""
        client = Client()
        for fields, *parts in [
            ({"command": "echo hello"}, "tasks[0].command", "list"),
            ({"command": ["sleep", 1]}, "tasks[0].command"),
            ({"replicas": -1}, "tasks[0].replicas"),
            ({"grace": -1}, "tasks[0].grace"),
            ({"timeout": float("nan")}, "tasks[0].timeout"),
            ({"timeout": "5s"}, "tasks[0].timeout", "seconds"),
            ({"kind": "demon"}, "tasks[0].kind", "job, service, setup"),
            ({"stop_scope": "some"}, "stop_scope", "all, main"),
            ({"env": {"A=B": "c"}}, "A=B"),
            ({"env": {"PORT": 80}}, "PORT"),
            ({"name": "\\udcff"}, "tasks[0].name"),
            ({"name": "a/b"}, "a/b"),
        ]:
            with refused("invalid_argument", *parts):
                client.submit(GroupSpec(tasks=[TaskSpec(**{"command": ["true"]} | fields)]))
        with refused("not_found", "nobody"):
            client.group("nobody")
        assert client.list() == []
    """)


def test_a_live_group_can_be_paused_signalled_added_to_and_interrupted(python):
    python.run("""
        script = "trap 'touch got' USR1; touch up; while :; do sleep 0.02; done"
        client = Client()
        spec = GroupSpec(tasks=[TaskSpec(command=["sh", "-c", script])])
        group = client.submit(spec, request_id="once")
        assert client.submit(spec, request_id="once").id == group.id
        gate("up")
        with refused("deadline_exceeded"):
            group.wait(0.05)
        group.pause()
        assert group.status().state == "paused"
        group.resume()
        client.target(f"{group.id}/main").signal(signal.SIGUSR1)
        gate("got")
        cat = group.add(TaskSpec(command=["cat"], open_stdin=True))
        assert cat.write_input(0, b"fed", close=True)
        assert cat.wait().tasks[1].state == "succeeded"
        assert b"".join(chunk.data for chunk in cat.logs()) == b"fed"
        group.interrupt("enough", grace=5)
        status = group.wait()
        assert (status.state, status.cause.message) == ("interrupted", "enough")
    """)


def test_queues_restarts_and_stacks(python):
    python.run("""
        client = Client()
        assert client.set_queue("q", slots=2, paused=True).slots == 2
        group = client.submit(GroupSpec(queue="q", tasks=[TaskSpec(command=["sleep", "600"])]))
        assert group.status().state == "queued"
        assert [(q.name, q.paused, q.queued) for q in client.queues()] == [("q", True, 1)]
        client.set_queue("q", paused=False)
        until(lambda: group.status().tasks[0].pid)
        process = group.stacks().groups[0].processes[0]
        assert process.pid == group.status().tasks[0].pid and process.threads
        assert group.task("main").restart().id == group.id
        until(lambda: group.status().tasks[0].attempt == 2)
        group.interrupt()
        group.wait()
        again = group.restart()
        assert again.id > group.id
        again.interrupt()
    """)


def test_start_times_chains_and_whole_queues(python):
    script = python.start("""
        from datetime import datetime, timedelta
        client = Client()
        tasks, later = [TaskSpec(command=["true"])], datetime.now() + timedelta(days=1)
        first = client.submit(GroupSpec(queue="night", start_at=later, tasks=tasks))
        second = client.submit(GroupSpec(after=[first.id], delay=3600, tasks=tasks))
        assert first.status().start_at == later.astimezone()
        assert second.status().start_at == second.status().created_at + timedelta(hours=1)
        assert [group.id for group in client.list(queue="night", limit=1)] == [first.id]
        assert [group.id for group in client.interrupt_queue("night", "enough")] == [first.id]
        assert first.wait().cause.message == "enough"
        second.wait()
        assert client.remove_queue("night").slots == 1 and not client.queues()
        links = client.restart_chain([first.id])
        assert [(link.id, link.new_id) for link in links] == [(1, 3), (2, 4)]
        assert client.group(3).status().start_at == later.astimezone()
    """)
    assert script.finish().err.count('created the queue "night"') == 2


def test_a_status_has_all_tasks_past_the_first_page(python):
    python.run("""
        client = Client()
        client.set_queue("held", paused=True)
        items = [str(number) for number in range(1200)]
        spec = GroupSpec(queue="held", tasks=[TaskSpec(command=["true"], items=items)])
        assert [task.item for task in client.submit(spec).status().tasks] == items
    """)


def test_logs_events_and_wait_go_on_across_a_daemon_kill(tether, each_python):
    daemon = tether.start_daemon()
    group = tether.submit("--", *sh(f"echo one; {gate()}; echo two"))
    reader = each_python.start(f"""
        from concurrent.futures import ThreadPoolExecutor
        group = Client().group({group})
        with ThreadPoolExecutor() as pool:
            events = pool.submit(lambda: [event.seq for event in group.events(follow=True)])
            status = pool.submit(group.wait)
            for chunk in group.logs(follow=True):
                os.write(1, chunk.data)
        assert events.result() == [event.seq for event in group.events()]
        assert status.result().state == "succeeded"
    """)
    reader.await_output(b"one\n")
    daemon.kill()
    tether.open_gate()
    assert reader.finish().out == "one\ntwo\n"


def test_a_signal_is_sent_once_on_a_connection_that_has_outlived_its_daemon(tether, python):
    daemon = tether.start_daemon()
    group = tether.submit("--", "sleep", 600)
    sender = python.start(f"""
        group = Client().group({group})
        until(lambda: group.status().tasks[0].pid)
        announce()
        gate()
        group.signal(signal.SIGUSR1)
    """)
    tether.announced()
    daemon.kill()
    tether.start_daemon()
    tether.open_gate()
    sender.finish()
    assert tether.wait(group, code=None)["cause"]["signal"] == "SIGUSR1"


def test_dropped_clients_and_abandoned_streams_do_not_pile_up(each_python):
    each_python.run("""
        group = Client().submit(GroupSpec(tasks=[TaskSpec(command=["sleep", "600"])])).id
        def use():
            next(Client().group(group).events(follow=True))
            return len(os.listdir("/proc/self/fd"))
        counts = [use() for _ in range(40)]
        assert counts[-1] < counts[1] + 15, counts
    """)


def test_ctrl_c_at_any_moment_of_a_call_leaves_the_client_usable(each_python):
    each_python.run("""
        import random
        random.seed(1)
        sys.unraisablehook = lambda _: None
        client = Client()
        client.daemon()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for round in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.003))
                for _ in range(100):  # Python drops an exception that lands in a finalizer.
                    client.daemon()
            except KeyboardInterrupt:
                pass
            assert client.list() == []
            if round % 10 == 0:
                client.close()
    """)
