"""Python members' callbacks and clean-ups."""

import secrets
from pathlib import Path


def resources(tether, group):
    return {resource["name"]: resource for resource in tether.status(group)["resources"]}


def test_callbacks_run_newest_first_and_once_before_the_signal(tether, each_python):
    script = """
        m = Member.join()
        for name in "abc":
            m.add_resource(name, lambda cause, name=name: say(name, m.stopped, cause.message))
        m.add_resource("withdrawn", lambda cause: say("withdrawn")).release()
        signal.signal(signal.SIGTERM, lambda *_: (say("signal"), os._exit(0)))
        announce()
        m.wait()
        m.leave()
        time.sleep(600)
    """
    group = each_python.submit(script, "--grace", "10m")
    tether.announced()
    tether("interrupt", group, "--reason", "why", "--no-wait")
    tether("interrupt", group)
    assert each_python.output(group) == ["c True why", "b True why", "a True why", "signal"]


def test_a_callback_that_throws_or_hangs_holds_up_no_other_and_is_shown(tether, python):
    script = """
        with Member.join() as m:
            m.add_resource("fine", lambda cause: say("ran"))
            m.add_resource("throws", lambda cause: {}["key"])
            m.add_resource("hangs", lambda cause: time.sleep(600))
            announce()
            m.wait()
    """
    group = python.submit(script, "--grace", "6s")
    tether.announced()
    tether("interrupt", group)
    assert tether("logs", group, "--stdout").out == "ran\n"
    found = resources(tether, group)
    assert found["fine"]["state"] == "released"
    assert "KeyError: 'key'" in found["throws"]["error"]
    assert "still running when the time was up" in found["hangs"]["error"]


def test_a_slow_callback_goes_on_beside_the_next(tether, python):
    script = """
        with Member.join() as m:
            older = threading.Event()
            m.add_resource("older", lambda cause: older.set())
            m.add_resource("newer", lambda cause: say(older.wait()))
            announce()
            m.wait()
    """
    group = python.submit(script, "--grace", "6s")
    tether.announced()
    tether("interrupt", group)
    assert python.output(group) == ["True"]
    assert resources(tether, group)["newer"]["state"] == "released"


def test_release_and_leave_wait_for_a_claimed_callback(python):
    python.run("""
        ran = []
        def slow(name):
            return lambda cause: (time.sleep(0.2), ran.append(name))
        with Member.open() as m:
            m.add_resource("left", slow("left"))
            with m.add_resource("released", slow("released")):
                m.group.interrupt()
                m.wait()
            assert ran[0] == "released"
        assert ran == ["released", "left"]
    """)


def test_a_callback_may_release_itself_and_another_and_leave(python):
    python.run("""
        ran = []
        def newer(cause):
            for handle in handles:
                handle.release()
            m.leave()
            ran.append("newer")
        m = Member.open(group=GroupSpec())
        handles = [m.add_resource("a", lambda _: ran.append("older")), m.add_resource("b", newer)]
        m.group.interrupt()
        assert m.group.wait().state == "interrupted"
        assert ran == ["newer", "older"]
    """)


def test_a_duplicate_name_and_a_stopping_group_are_refused(python):
    python.run("""
        with Member.open() as m:
            m.add_resource("feed", lambda cause: None)
            with refused("already_exists", "feed"):
                m.add_resource("feed", print)
            with refused("invalid_argument", "exactly one"):
                m.add_path("")
            m.group.interrupt("enough")
            with refused("stopped", "enough"):
                m.add_resource("late", print)
    """)


def test_use_after_release_names_the_file_and_line(python):
    python.run("""
        here = lambda: f"{__file__}:{sys._getframe(1).f_lineno}"
        with Member.open() as m:
            a, b = m.add_resource("a", print), m.add_path("kept")
            assert a.id != b.id and not a.released
            a.release(); released_at = here()
            a.release()
            b.keep(); kept_at = here()
            assert a.released and b.released
            with refused("failed_precondition", f"'a' was released at {released_at}"):
                m.lock(a)
            with refused("failed_precondition", released_at):
                a.keep()
            with refused("failed_precondition", f"kept at {kept_at}"), b:
                pass
            with m.lock("x") as lock: locked_at = here()
            with refused("failed_precondition", locked_at):
                lock.fence
    """)


def test_release_cleans_up_now_and_keep_withdraws(tether, python):
    python.run("""
        for name in ("now", "kept", "real", "target"):
            os.mkdir(name)
        os.symlink("real", "link")
        os.symlink("../target", "real/last")
        with Member.open() as m:
            with m.add_path("now/"), m.add_path(Path("link/last")), m.add_path("kept") as kept:
                kept.keep()
            assert not os.path.lexists("now") and not os.path.lexists("real/last")
            os.chdir("real")
            os.environ["WORD"] = "mine"
            m.add_command(["sh", "-c", "echo $WORD > out"]).release()
            assert Path("out").read_text() == "mine\\n"
            with refused("internal", "cannot clean up 'bad'"):
                m.add_command(["false"], name="bad").release()
        m.group.wait()
    """)
    assert (tether.folder / "kept").is_dir()
    assert (tether.folder / "target").is_dir()


def test_clean_ups_run_though_the_member_and_the_daemon_were_killed(tether, python):
    daemon = tether.start_daemon()
    shm = Path("/dev/shm", f"tether-test-{secrets.token_hex(6)}")
    try:
        shm.touch()
        group = python.submit(f"""
            os.makedirs("shards/deep")
            m = Member.join()
            m.add_path("shards"), m.add_shm("{shm.name}"), m.add_command(["touch", "cleaned"])
            announce()
            m.wait()
        """)
        task = tether.announced()
        daemon.kill()
        task.kill()
        tether.wait(group, code=137)
        assert not shm.exists()
    finally:
        shm.unlink(missing_ok=True)
    assert not (tether.folder / "shards").exists()
    assert (tether.folder / "cleaned").exists()
