"""Python members' locks."""

import signal

from support import wait_for

HOLDER = "with Member.without_group() as m, m.lock('model'): announce('holder'); gate('let-go')"


def test_locks_share_exclude_nest_and_fence(each_python):
    each_python.run("""
        READ = tether.LockMode.READ
        with Member.without_group() as a, Member.without_group(name="b") as b:
            with a.lock("model", READ) as first, b.lock("model/layer", READ) as second:
                assert second.fence > first.fence
                held = Client().locks()[1]
                assert (held.name, held.mode, held.holder) == ("model/layer", "read", "b")
            with a.lock("model"), a.lock("model/layer"), b.lock("models", timeout=0):
                assert b.try_lock("model/layer", READ) is None
                with refused("deadline_exceeded"):
                    b.lock("model/layer", READ, timeout=0.05)
            assert Client().locks() == []
            with a.lock("x"), refused("invalid_argument"):
                a.lock("bad\\nname")
            a.lock("left behind")
        assert Client().locks() == []
    """)


def test_a_lock_counts_as_released_however_it_has_ended(python):
    python.run("""
        with Member.without_group() as m:
            first, second = m.lock("first"), m.lock("second")
            first.release()
            assert first.released and not second.released
            if os.fork() == 0:
                os._exit(0 if second.released else 1)
            assert os.wait()[1] == 0, "a forked child does not hold it"
            assert not second.released and repr(second) == "<tether.Lock 'second', held>"
        assert Client().locks() == []
        assert second.released and repr(second) == "<tether.Lock 'second', released>"
    """)


def test_a_new_thread_does_not_get_the_locks_of_one_that_has_ended(python):
    python.run("""
        codes = []
        def take():
            try:
                m.lock("a", timeout=0)
            except tether.Error as error:
                codes.append(error.code)
        with Member.without_group() as m:
            for _ in range(5):
                thread = threading.Thread(target=take)
                thread.start()
                thread.join()
        assert codes == ["deadline_exceeded"] * 4, codes
    """)


def test_a_deadlock_is_refused_with_its_cycle(python):
    python.run("""
        with Member.open() as m, m.add_resource("r", print) as resource, m.lock(resource):
            m.spawn("other", lambda stop: (m.lock("second"), m.lock(resource)))
            until(lambda: len(Client().locks()) == 3)
            with refused("deadlock", f"resource/{resource.id}", "second"):
                m.lock("second")
    """)


def test_the_stop_ends_a_wait(tether, python):
    python.start(HOLDER)
    tether.announced("holder")
    python.run("""
        with Member.open() as m:
            m.spawn("stopper", lambda stop: (
                until(lambda: len(Client().locks()) == 2), m.group.interrupt("enough")))
            with refused("stopped", "enough"):
                m.lock("model")
            m.lock("free").release()
    """)


def test_ctrl_c_ends_a_wait_and_leaves_no_lock(tether, each_python):
    holder = each_python.start(HOLDER)
    tether.announced("holder")
    waiter = each_python.start("""
        with Member.without_group() as m:
            m.spawn("watch", lambda stop: (until(lambda: len(Client().locks()) == 2), announce()))
            try:
                m.lock("model")
            except KeyboardInterrupt:
                say(len(Client().locks()))
            gate()
            say(len(Client().locks()))
    """)
    tether.announced().signal(signal.SIGINT)
    waiter.await_output(b"\n")
    tether.open_gate("let-go")
    holder.finish()
    tether.open_gate()
    assert waiter.finish().out == "1\n0\n"


def test_a_wait_and_a_release_outlast_the_daemon(tether, python):
    daemon = tether.start_daemon()
    python.submit("""
        with Member.join() as m:
            with m.lock("model"):
                announce("holder")
                gate()
            with refused("deadline_exceeded", "no daemon"):
                m.lock("other", timeout=0.05)
            announce("released")
            m.wait()
    """)
    tether.announced("holder")
    waiter = python.submit("""
        with Member.join() as m:
            m.spawn("watch", lambda stop: (until(lambda: len(Client().locks()) == 2), announce()))
            m.lock("model")
    """)
    tether.announced()
    daemon.kill()
    tether.open_gate()
    tether.announced("released")
    tether.wait(waiter)


def test_a_counter_under_a_lock_loses_no_update_while_daemons_are_killed(tether, each_python):
    daemon = tether.start_daemon()
    counter = tether.folder / "counter"
    counter.write_text("")
    script = """
        def count(stop):
            while not Path("go").exists():
                with m.lock("counter") as lock:
                    seen = len(Path("counter").read_text().splitlines())
                    time.sleep(0.001)
                    with open("counter", "a") as file:
                        file.write(f"{seen} {lock.fence}\\n")
        with Member.join() as m:
            for thread in [m.spawn("counter", count) for _ in range(2)]:
                thread.join()
    """
    group = each_python.submit(script, "-n", 3)
    for _ in range(4):
        goal = counter.read_text().count("\n") + 30
        wait_for(lambda goal=goal: counter.read_text().count("\n") > goal, "the count to rise")
        daemon.kill()
        daemon = tether.start_daemon()
    tether.open_gate()
    tether.wait(group)
    seen, fences = zip(
        *(map(int, x.split()) for x in counter.read_text().splitlines()), strict=True
    )
    assert list(seen) == list(range(len(seen)))
    assert list(fences) == sorted(set(fences))
