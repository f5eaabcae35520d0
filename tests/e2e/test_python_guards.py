"""Python members' stall guards."""


def test_a_guard_is_seen_to_expire_while_the_gil_is_held(tether, each_python):
    script = """
        import ctypes
        with Member.join() as m, m.stall_guard("epoch", 600), m.stall_guard("hog", 0.3):
            ctypes.PyDLL(None).sleep(600)  # Unlike CDLL, it keeps the GIL.
    """
    cause = tether.wait(each_python.submit(script, "--grace", "0.5s"), code=124)["cause"]
    assert (cause["kind"], cause["task"]) == ("stall", "main")
    assert "hog" in cause["message"]


def test_a_guard_that_only_warns_runs_its_callback_once(tether, python):
    group = python.submit("""
        calls = []
        with Member.join() as m:
            guard = tether.StallGuard(m, "é" * 99, 0.05, lambda: calls.append(1), warn_only=True)
            for round in (1, 2):
                with guard:
                    until(lambda: len(calls) == round)
                    # Another expiry makes the daemon name this one again.
                    with m.stall_guard("inner", 0.05, warn_only=True) as inner:
                        until(lambda: inner.expired)
                assert guard.expired and len(calls) == round and not m.stopped
    """)
    tether.wait(group)
    assert any("é" * 48 in event["message"] for event in tether.events(group) if event["message"])


def test_guards_that_end_in_time_raise_no_alarm_and_have_a_limit(tether, python):
    group = python.submit("""
        def work(stop):
            for _ in range(2000):
                with m.stall_guard("step", 1):
                    pass
        with Member.join() as m:
            for thread in [m.spawn("work", work) for _ in range(3)]:
                thread.join()
            # Once this has expired, all the others would have.
            with m.stall_guard("clock", 1.2, warn_only=True) as clock:
                until(lambda: clock.expired)
            assert not m.stopped
            with contextlib.ExitStack() as stack:
                for _ in range(1024):
                    guard = stack.enter_context(m.stall_guard("deep", 600))
                with refused("resource_exhausted", "1,024"), m.stall_guard("deeper", 600):
                    pass
                with refused("failed_precondition", "armed already"), guard:
                    pass
            with refused("invalid_argument", "more than 0"):
                m.stall_guard("none", 0)
    """)
    tether.wait(group)


def test_a_guard_first_armed_while_no_daemon_runs_is_watched_by_the_next(tether, python):
    daemon = tether.start_daemon()
    group = python.submit("""
        with Member.join() as m:
            announce()
            gate()
            with m.stall_guard("load", 0.2):
                announce("armed")
                say(m.wait().kind)
    """)
    tether.announced()
    daemon.kill()
    tether.open_gate()
    tether.announced("armed")
    tether.wait(group, code=124)
    assert python.output(group) == ["stall"]
