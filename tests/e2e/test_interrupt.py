"""`tether interrupt`, `signal`, `pause` and `resume`."""

import pytest

from support import announce, gate, py, sh, wait_for

SLEEP = sh(f"{announce('pid$RANK')}; exec sleep 600")
DEAF = sh(f"trap '' TERM; {announce()}; exec sleep 600")


def test_interrupt_returns_when_the_group_is_gone(tether):
    group = tether.submit("-n", 2, "--", *SLEEP)
    tasks = [tether.announced("pid0"), tether.announced("pid1")]
    tether("interrupt", group, "--reason", "enough for today")
    assert not any(task.alive for task in tasks)
    status = tether.wait(group, 130)
    assert (status["state"], status["cause"]["kind"]) == ("interrupted", "interrupt")
    assert "enough for today" in status["cause"]["message"]
    assert status["first_failure"] is None


def test_interrupt_takes_several_targets_and_what_has_ended(tether):
    tether("run", "--", "true")
    tether.submit("--", "sleep", 600), tether.submit("--name", "last", "--", "sleep", 600)
    tether("interrupt", 1, 2, "last")
    assert [group["state"] for group in tether.groups()] == ["interrupted"] * 2 + ["succeeded"]


@pytest.mark.parametrize("haste", [["--force"], ["--grace", "50ms"]])
def test_a_second_interrupt_can_cut_the_grace_short(tether, haste):
    group = tether.submit("--grace", "10m", "--", *DEAF)
    task = tether.announced()
    tether("interrupt", "--no-wait", "--reason", "the first reason", group)
    assert tether.status(group)["state"] == "stopping"
    assert task.alive
    tether("interrupt", *haste, "--reason", "the second reason", group)
    assert not task.alive
    assert "the first reason" in tether.status(group)["cause"]["message"]


def test_the_stop_signal_is_sent_once_however_many_ask(tether):
    script = f"""
        trap 'echo stop >> heard' USR1; trap 'echo mark > mark' USR2; {announce()}; {gate()}"""
    group = tether.submit("--stop-signal", "USR1", "--grace", "10m", "--", *sh(script))
    task = tether.announced()
    tether("interrupt", "--no-wait", group)
    tether.await_file("heard")
    tether("interrupt", "--no-wait", group)
    tether("signal", group, "USR2")
    tether.await_file("mark")
    assert task.alive
    tether.open_gate()
    tether.wait(group, 130)
    assert tether.await_file("heard") == "stop\n"


def test_a_failure_during_an_interrupt_leaves_the_group_interrupted(tether):
    group = tether.submit("--", *sh(f"trap 'exit 9' TERM; {announce()}; {gate()}"))
    tether.announced()
    tether("interrupt", group)
    assert tether.wait(group, 130)["state"] == "interrupted"


def test_an_interrupt_during_a_failure_leaves_the_group_failed(tether):
    script = f"[ $RANK = 0 ] && {{ {gate('pid')}; exit 7; }}; {DEAF[-1]}"
    group = tether.submit("-n", 2, "--grace", "10m", "--", *sh(script))
    tether.await_state(group, "stopping")
    tether("interrupt", "--force", group)
    assert tether.wait(group, 7)["state"] == "failed"


def test_interrupting_one_task_leaves_the_rest_running(tether):
    group = tether.submit("-n", 2, "--", *sh(f"{announce('pid$RANK')}; {gate()}"))
    first, second = tether.announced("pid0"), tether.announced("pid1")
    tether("interrupt", f"{group}/rank.0")
    assert (first.alive, second.alive) == (False, True)
    tether.open_gate()
    assert tether.wait(group, 130)["state"] == "interrupted"
    assert tether.task_states(group) == {"rank.0": "interrupted", "rank.1": "succeeded"}


def test_a_target_can_name_all_replicas_of_a_task(tether):
    group = tether.submit("-n", 2, "--", *SLEEP)
    tether("add", group, "--name", "ranker", "--", *SLEEP)
    other = tether.announced()
    tether("interrupt", f"{group}/rank")
    assert other.alive
    assert [task.pid for task in tether.task_processes()] == [other.pid]


@pytest.mark.parametrize("name", ["HUP", "SIGHUP", "hup", "1"])
def test_signal_reaches_only_the_first_process(tether, name):
    script = f"sh -c '{announce('child')}; exec sleep 600' & trap 'echo > heard' HUP; {announce()}"
    group = tether.submit("--", *sh(f"{script}; {gate()}"))
    child, _ = tether.announced("child"), tether.announced()
    tether("signal", group, name)
    tether.await_file("heard")
    assert child.alive
    assert tether.status(group)["state"] == "running"


def test_signal_all_reaches_every_process(tether):
    script = f"setsid sh -c '{announce('child')}; exec sleep 600' & trap '' HUP; {announce()}"
    group = tether.submit("--", *sh(f"{script}; exec sleep 600"))
    child, first = tether.announced("child"), tether.announced()
    tether("signal", group, "HUP", "--all")
    child.await_exit()
    assert first.alive


def test_pause_stills_a_whole_pipeline_and_resume_frees_it(tether):
    counter = py("import itertools, time\nfor n in itertools.count(): print(n); time.sleep(0.005)")
    group = tether.submit("--", *sh('"$@" | cat'), "sh", *counter)
    wait_for(lambda: tether("logs", group).out, "the counter to count")
    tether("pause", group)
    assert [process.stopped for process in tether.task_processes()] == [True] * 3
    assert tether.status(group)["state"] == "paused"

    before = tether("logs", group).out
    tether("resume", group)
    wait_for(lambda: len(tether("logs", group).out) > len(before) + 100, "the counter to go on")
    assert tether.status(group)["state"] == "running"


def test_a_paused_group_can_be_interrupted(tether):
    group = tether.submit("--grace", "10m", "--", *sh(f"{announce()}; sleep 600 | cat"))
    wait_for(lambda: tether.processes("cat") and tether.processes("sleep"), "the pipeline")
    tether("pause", group)
    tether("interrupt", group)
    assert tether.task_processes() == []
    assert tether.status(group)["tasks"][0]["signal"] == "SIGTERM"


@pytest.mark.parametrize("option", ["--timeout", "--task-timeout"])
def test_time_paused_does_not_count_towards_a_timeout(tether, option):
    group = tether.submit(option, "3s", "--", *SLEEP)
    tether.announced()
    tether("pause", group)
    # A later group with the same timeout shows that the time has come and gone.
    tether("run", option, "3s", "--", "sleep", 600, code=124)
    assert tether.status(group)["state"] == "paused"
    tether("resume", group)
    tether.wait(group, 124)


def test_an_ended_group_cannot_be_paused(tether):
    tether("run", "--", "true")
    assert "ended" in tether("pause", 1, code=1).err
