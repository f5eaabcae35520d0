"""Who gets the stop signal when, and what is said of a task that crashes then."""

from pathlib import Path

import pytest

from support import announce, gate, need_tool, py, sh, wait_for

SAVER = Path(__file__).parent / "programs/saver.py"
WRAPPER = [*sh('"$@"; touch next-command'), "sh"]


def saver(start_method="fork"):
    return [need_tool("python"), "-B", SAVER, start_method]


def interrupt_when_started(tether, group, ranks=1):
    for rank in range(ranks):
        wait_for((tether.folder / f"started.{rank}").exists, "training to begin", 300)
    tether("interrupt", "--no-wait", group)


@pytest.mark.parametrize("how", ["plain", "in a shell", "spawned workers", "torchrun"])
def test_a_trainer_with_loader_workers_saves(tether, how):
    ranks = 2 if how == "torchrun" else 1
    torchrun = [need_tool("torchrun"), "--standalone", "--nproc-per-node", ranks]
    command = {
        "plain": saver(),
        "in a shell": [*WRAPPER, *saver()],
        "spawned workers": saver("spawn"),
        "torchrun": [*torchrun, SAVER, "fork"],
    }[how]
    group = tether.submit("--grace", "10m", "--", *command)
    interrupt_when_started(tether, group, ranks)
    for rank in range(ranks):
        tether.announced(f"saving.{rank}")
    tether.open_gate()
    assert tether.wait(group, 130)["notes"] == []
    assert len(list(tether.folder.glob("saved.*"))) == ranks
    assert not (tether.folder / "next-command").exists()
    assert tether.task_processes() == []


def test_with_the_scope_all_it_crashes_and_that_is_mentioned(tether):
    group = tether.submit("--grace", "10m", "--stop-scope", "all", "--", *WRAPPER, *saver())
    interrupt_when_started(tether, group)
    summary = tether("wait", group, code=130).err
    assert "main crashed while stopping: " in summary and "DataLoader worker" in summary
    assert not (tether.folder / "saved.0").exists()


def test_with_the_scope_main_a_child_gets_the_signal_when_the_first_process_has_gone(tether):
    child = f"trap 'echo child; exit' TERM; {announce()}; {gate('never')}"
    script = f"""trap '{announce("told")}; {gate()}; echo first; exit' TERM; sh -c "$0" & wait"""
    group = tether.submit("--grace", "10m", "--stop-scope", "main", "--", *sh(script), child)
    tether.announced()
    tether("interrupt", "--no-wait", group)
    tether.announced("told")
    tether.open_gate()
    tether.wait(group, 130)
    assert tether("logs", group, "--stdout").out == "first\nchild\n"


def test_a_forked_worker_that_was_held_back_gets_the_signal_in_the_end(tether):
    script = """
        import os, signal, time
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if os.fork() == 0:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            print(os.getpid(), file=open("started.0", "w"))
            signal.sigwait([signal.SIGTERM])
            print("told")
        else:
            time.sleep(600)
    """
    group = tether.submit("--grace", "10m", "--", *py(script))
    interrupt_when_started(tether, group)
    tether.wait(group, 130)
    assert tether("logs", group).out == "told\n"


def test_the_traceback_of_the_stop_signal_itself_is_no_crash(tether):
    script = "import time; open('started.0', 'w'); time.sleep(600)"
    group = tether.submit("--stop-signal", "INT", "--", *py(script))
    interrupt_when_started(tether, group)
    assert tether.wait(group, 130)["notes"] == []
    assert "KeyboardInterrupt" in tether("logs", group).err


def test_a_crash_in_the_stop_is_mentioned_beside_the_cause(tether):
    script = """
        import os, signal, time
        if os.environ["RANK"] == "0":
            while not os.path.exists("ready"):
                time.sleep(0.01)
            raise ValueError("loss is NaN")
        signal.signal(signal.SIGTERM, lambda *_: open("/nowhere/checkpoint", "w"))
        open("ready", "w")
        time.sleep(600)
    """
    summary = tether("run", "-n", 2, "--grace", "10m", "--", *py(script), code=1).err
    note = "rank.1 crashed while stopping: FileNotFoundError"
    assert "failed: rank.0: ValueError" in summary and f"tether: {note}" in summary
    assert note in tether("why", 1).out and note in tether("status", 1).out
    assert [e["task"] for e in tether.events(1) if e["type"] == "task_crashed"] == ["rank.1"]
