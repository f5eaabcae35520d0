"""Nothing is left behind, for an ordinary user with no cgroup."""

import signal

import pytest

from support import announce, gate, py, sh

LINGER = f"{announce('child')}; exec sleep 600"
ESCAPES = {
    "background": f"sh -c '{LINGER}' &",
    "setsid": f"setsid sh -c '{LINGER}' &",
    "double-fork": f"( (sh -c '{LINGER}' &) & )",
    "daemonised": f"setsid --fork sh -c '{LINGER}' </dev/null >/dev/null 2>&1",
    "deaf": f"setsid --fork sh -c 'trap \"\" TERM HUP INT; {LINGER}'",
}


@pytest.fixture(autouse=True)
def ordinary_user(tether):
    tether.drop_privileges()


@pytest.mark.parametrize("escape", ESCAPES)
@pytest.mark.parametrize(("ending", "code"), [("exit 0", 0), ("exit 3", 3), ("interrupt", 130)])
def test_a_descendant_ends_with_its_group(tether, escape, ending, code):
    run = tether.start(
        "run", "--grace", "200ms", "--", *sh(f"{ESCAPES[escape]}\n{gate()}; {ending}")
    )
    child = tether.announced("child")
    assert child.field("Uid") != "0"
    if ending == "interrupt":
        tether("interrupt", 1)
    else:
        tether.open_gate()
    run.finish(code)
    assert not child.alive
    assert tether.task_processes() == []


def test_status_counts_the_leftovers(tether):
    tether(
        "run", "--", *py("import subprocess; [subprocess.Popen(['sleep', '600']) for _ in 'abc']")
    )
    group = tether.status(1)
    assert (group["state"], group["stragglers"]) == ("succeeded", 3)
    assert "3 leftover" in tether("status", 1).out


def test_children_that_were_waited_for_are_no_leftovers(tether):
    tether("run", "--", *sh("/bin/true & /bin/true & wait"))
    assert tether.status(1)["stragglers"] == 0


def test_a_daemonised_child_gets_its_grace(tether):
    child = f"trap 'sleep 1; echo saved > saved; exit' TERM; {announce('child')}; {gate()}"
    (tether.folder / "child.sh").write_text(child)
    script = "setsid --fork sh child.sh </dev/null >/dev/null 2>&1; exec sleep 600"
    group = tether.submit("--grace", "10m", "--", *sh(script))
    child = tether.announced("child")
    tether("interrupt", group)
    assert (tether.folder / "saved").read_text() == "saved\n"
    assert not child.alive


def test_a_task_that_ignores_the_signal_is_killed_after_its_grace(tether):
    group = tether.submit("--grace", "200ms", "--", *sh(f"trap '' TERM; {LINGER}"))
    task = tether.announced("child")
    tether("interrupt", group)
    assert not task.alive
    assert tether.status(group)["tasks"][0]["signal"] == "SIGKILL"


def test_a_stopped_task_is_woken_to_hear_the_signal(tether):
    group = tether.submit("--grace", "10m", "--", *sh(LINGER))
    tether.announced("child").signal(signal.SIGSTOP)
    tether("interrupt", group)
    assert tether.status(group)["tasks"][0]["signal"] == "SIGTERM"


def test_a_task_that_keeps_forking_is_gone_after_its_grace(tether):
    # Each process lives only to start the next, in a new session, and holds the lock meanwhile. The
    # chain would end by itself, in time.
    script = """
        import fcntl, os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        end = time.monotonic() + 90
        if os.fork():
            time.sleep(600)
        with open("started", "w") as started:
            print(file=started)
        while time.monotonic() < end and os.fork() == 0:
            os.setsid()
        os._exit(0)"""
    group = tether.submit("--grace", "100ms", "--", *py(script))
    tether.await_file("started")
    tether.shell("flock --nonblock lock true", code=1)
    tether("interrupt", group)
    tether.shell("flock --nonblock lock true")


def test_a_child_of_a_thread_is_found(tether):
    script = f"""
        import subprocess, threading
        command = ["setsid", "sh", "-c", {LINGER!r}]
        threading.Thread(target=subprocess.run, args=[command]).start()"""
    group = tether.submit("--grace", "10m", "--", *py(script))
    child = tether.announced("child")
    tether("interrupt", group)
    assert not child.alive


def test_stopping_one_group_spares_another(tether):
    tether.submit("--", *sh(f"{ESCAPES['daemonised']}; exec sleep 600"))
    child = tether.announced("child")
    tether("interrupt", tether.submit("--", "sleep", 600))
    assert child.alive


def test_the_scratch_folder_goes_whatever_is_in_it(tether):
    script = """
        mkdir keep; echo mine > keep/file; here=$PWD
        cd "$TETHER_TMPDIR" && mkdir -p a/b && touch a/b/c && ln -s "$here/keep" link
        chmod 500 a/b; chmod 0 a; pwd"""
    scratch = tether("run", "--", *sh(script)).out.strip()
    assert scratch.startswith(str(tether.home))
    assert not (tether.home / scratch).exists()
    assert (tether.folder / "keep/file").read_text() == "mine\n"
