"""What a daemon and its keepers do when files of the home are removed under them."""

import shutil
import signal

import pytest

from support import announce, gate, sh, wait_for
from support.members import member

SLEEP = sh(f"{announce()}; exec sleep 600")


def remove(tether):
    shutil.rmtree(tether.home)


def empty(tether):
    for path in list(tether.home.iterdir()):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def move(tether):
    tether.home.rename(tether.scratch / "moved")


def move_its_parent(tether):
    tether.home.parent.rename(tether.scratch / "moved")


def remove_database(tether):
    (tether.home / "state.db").unlink()
    (tether.home / "state.db-wal").unlink(missing_ok=True)


def use_home(tether, name):
    tether.env["TETHER_HOME"] = str(tether.scratch / "above" / name)


def daemon_log(tether):
    return (tether.home / "tetherd.log").read_text()


@pytest.fixture(params=["home", "long" * 20], ids=["short", "long"])
def each_home(request, tether):
    """The sockets are in the home, or outside it because its path is too long for them."""
    use_home(tether, request.param)


@pytest.mark.parametrize("lose", [remove, empty, move, move_its_parent, remove_database])
def test_a_daemon_that_loses_its_home_stops_its_groups_and_exits(tether, each_home, lose):
    script = f"trap '' TERM; {announce()}; echo $0 >> ran; while :; do sleep 1; done"
    waiter = tether.start(
        "run", "--grace", "10m", "--each", "-", "-j1", "--", *sh(script), stdin=items(tether)
    )
    task, daemon = tether.announced(), tether.daemon()
    lose(tether)
    task.await_exit()
    daemon.await_exit()
    assert "the daemon was stopped" in waiter.finish(130).err
    assert (tether.folder / "ran").read_text() == "1\n"
    assert tether("run", "--", "echo", "new").out == "new\n"


def items(tether):
    file = tether.folder / "items"
    file.write_text("1\n2\n3\n4\n5\n")
    return file.open()


def test_a_daemon_that_is_slow_to_notice_leaves_its_successor_alone(tether, each_home):
    old_script = f'touch "$TETHER_TMPDIR/old"; {announce("old")}; {gate("old.go")}; echo OLD'
    tether.submit("--each", "-", "-j1", "--", *sh(old_script), stdin=items(tether))
    old_task, old = tether.announced("old"), tether.daemon()
    address = tether("daemon", "status", "--json").json["address"]
    old.signal(signal.SIGSTOP)
    remove(tether)
    (tether.folder / address.removeprefix("unix:")).unlink(missing_ok=True)

    script = f'touch "$TETHER_TMPDIR/$0"; echo NEW; {announce()}; {gate()}; ls "$TETHER_TMPDIR"'
    new = tether.start("run", "--each", "-", "-j1", "--", *sh(script), stdin=items(tether))
    tether.announced()
    successor = tether.daemon()
    before = sorted(tether.home.rglob("*"))
    tether.open_gate("old.go")
    old_task.await_exit()
    old.signal(signal.SIGCONT)
    old.await_exit()

    assert sorted(tether.home.rglob("*")) == before
    assert tether.daemon().pid == successor.pid
    successor.kill()  # The next daemon needs the keeper's socket.
    tether.open_gate()
    out = new.finish().out
    assert (out.count("NEW"), out.count("OLD"), out.count("] 1\n")) == (5, 0, 5)


def test_clean_ups_outside_a_lost_home_still_run(tether):
    junk = tether.folder / "junk"
    junk.mkdir()
    tether.submit("--", *member(f"join; path junk {junk}; announce; hang"))
    tether.announced()
    daemon = tether.daemon()
    remove(tether)
    daemon.await_exit()
    assert not junk.exists()
    assert not tether.home.exists()


@pytest.mark.parametrize("lose", [remove, empty])
def test_a_keeper_with_no_daemon_stops_its_task_and_spares_the_new_home(tether, each_home, lose):
    loud = f"trap 'seq 100000; exit' TERM; {announce('old')}; while :; do sleep 0.02; done"
    tether.submit("--", *sh(loud))
    old_task = tether.announced("old")
    old_keeper = tether.process(old_task.parent)
    tether("daemon", "stop", "--keep-tasks")
    old_keeper.signal(signal.SIGSTOP)
    lose(tether)

    # No loop: a shell that is paused inside vfork stands still in the state D, and not in T.
    group = tether.submit("--", *sh(f"echo NEW; {announce()}; exec sleep 600"))
    tether.announced()
    old_keeper.signal(signal.SIGCONT)
    old_keeper.await_exit()
    assert not old_task.alive
    tether("daemon", "stop", "--keep-tasks")
    tether("pause", group)  # It takes the new keeper's socket to get this through.
    assert tether.announced().stopped
    assert tether("logs", group).out == "NEW\n"


def test_the_warden_does_not_bring_back_a_home_that_was_removed(tether):
    use_home(tether, "long" * 20)
    tether.submit("--", *SLEEP)
    tether.announced()
    daemon = tether.daemon()
    daemon.signal(signal.SIGSTOP)
    remove(tether)
    daemon.kill()
    wait_for(lambda: not tether.processes(), "all to exit")
    assert not tether.home.exists()


def socket_of(tether):
    return tether.folder / tether("daemon", "status", "--json").json["address"][len("unix:") :]


def test_a_daemon_makes_its_socket_again(tether, each_home):
    group = tether.submit("--", *SLEEP)
    task, daemon, socket = tether.announced(), tether.daemon(), socket_of(tether)
    socket.unlink()
    assert tether.status(group)["state"] == "running"
    socket.unlink()
    assert tether.daemon().pid == daemon.pid
    socket.unlink()
    tether("daemon", "stop")
    assert not task.alive and not daemon.alive and not socket.exists()


def test_a_task_can_be_stopped_after_all_sockets_were_removed(tether):
    use_home(tether, "long" * 20)
    group = tether.submit("--", *SLEEP)
    task, daemon = tether.announced(), tether.daemon()
    shutil.rmtree(socket_of(tether).parent)
    assert tether.daemon().pid == daemon.pid
    daemon.kill()
    tether("interrupt", group)
    assert not task.alive


def test_tasks_that_a_new_database_does_not_know_are_stopped_and_named(tether):
    tether("run", "--", "true")
    tether.submit("--", *SLEEP)
    task = tether.announced()
    wait_for(lambda: task.name == "sleep", "the task to call exec")
    tether("daemon", "stop", "--keep-tasks")
    (tether.home / "state.db").write_text("not a database\n" * 100)
    assert "damaged" in tether("status", code=1).err
    remove_database(tether)

    result = tether("submit", "--", "echo", "new")
    name = f"task 0 of group 2 (sleep, pid {task.pid})"
    assert name in result.err
    task.await_exit()
    assert name in daemon_log(tether)
    assert result.out == "3\n"
    assert tether("logs", "-f", 3).out == "new\n"


def test_an_older_copy_of_the_database_reuses_no_id_and_abandons_no_task(tether):
    tether("run", "--", "true")
    tether("daemon", "stop")
    copy = (tether.home / "state.db").read_bytes()
    tether("run", "--", "echo", "old")
    tether.submit("--", *SLEEP)
    task = tether.announced()
    tether("daemon", "stop", "--keep-tasks")
    (tether.home / "state.db").write_bytes(copy)

    result = tether("run", "--", "echo", "new")
    assert result.out == "new\n"
    assert "task 0 of group 3" in result.err
    task.await_exit()
    assert [group["id"] for group in tether.groups()] in ([1, 4], [4, 1])
