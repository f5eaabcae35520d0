"""The limits in tetherd.toml."""

import re
import subprocess

from support import announce, gate, sh, wait_for
from support.needs import is_sanitized

MIB = 1 << 20


def disk_use(folder):
    return sum(file.stat().st_size for file in folder.rglob("*"))


def ids(tether):
    return [group["id"] for group in tether.groups()]


def test_too_many_tasks_are_refused(tether):
    tether.configure("[limits]\ntasks_per_group = 3\nrunning_tasks_per_group = 2")
    assert "tasks_per_group" in tether("submit", "-n", 4, "-j", 1, "--", "true", code=1).err
    assert "running_tasks_per_group" in tether("submit", "-n", 3, "--", "true", code=1).err
    group = tether.submit("-n", 3, "-j", 2, "--", "sleep", 600)
    assert "tasks_per_group" in tether("add", group, "--", "true", code=1).err
    assert ids(tether) == [group]


def test_an_absurd_number_of_replicas_is_refused(api):
    tasks = [{"name": name, "command": [b"true"], "replicas": 2**31} for name in "ab"]
    code, message = api.refusal("Submit", spec=api.spec(tasks=tasks, max_parallel=1))
    assert (code, "tasks_per_group" in message) == ("RESOURCE_EXHAUSTED", True)


def test_a_group_can_have_100000_tasks_when_j_bounds_them(tether, api):
    group = tether.submit(
        "-n", 100_000, "-j", 2, "--", *sh(f"{announce('pid$RANK')}; exec sleep 600")
    )
    tether.announced("pid0"), tether.announced("pid1")
    tether("interrupt", group)
    counts = api.GetGroup(group=str(group)).group.counts
    assert (counts.total, counts.interrupted, counts.skipped) == (100_000, 2, 99_998)


def test_status_shows_all_tasks_of_a_group_of_several_pages(tether):
    tether("run", "-n", 2500, "-j", 1, "--", "false", code=1)
    assert list(tether.task_states(1)) == [f"rank.{n}" for n in range(2500)]


def test_too_many_live_groups_are_refused(tether):
    tether.configure("[limits]\nlive_groups = 1")
    group = tether.submit("--", "sleep", 600)
    assert "live_groups" in tether("submit", "--", "true", code=1).err
    tether("interrupt", group)
    tether("run", "--", "true")


def test_a_request_that_is_too_large_is_refused(tether):
    tether.configure('[limits]\nrequest_size = "1M"')
    assert "request_size" in tether("submit", "--", "true", *["x" * 100_000] * 12, code=1).err
    assert tether.groups() == []


def test_a_request_may_be_larger_than_grpcs_own_default(api):
    tasks = [{"name": f"t{n}", "command": [b"false", b"x" * 100_000]} for n in range(60)]
    group = api.Submit(spec=api.spec(tasks=tasks, max_parallel=1)).id
    assert api.Wait(target=str(group)).group.counts.total == 60


def test_a_long_log_keeps_its_end_and_the_reader_is_told_what_was_dropped(tether):
    tether.configure('[limits]\nlog_size = "256K"')
    tether.wait(tether.submit("--", "seq", 1_000_000))
    everything = b"".join(b"%d\n" % n for n in range(1, 1_000_001))
    logs = tether("logs", 1)
    assert len(logs.stdout) >= 64 << 10
    assert everything.endswith(logs.stdout)
    assert str(len(everything) - len(logs.stdout)) in logs.err.replace(",", "")
    assert disk_use(tether.home / "groups/1") < 400 << 10
    assert tether("logs", 1, "--tail", 1).out == "1000000\n"


def test_a_slow_reader_of_run_blocks_the_task_and_loses_nothing(tether):
    tether.configure('[limits]\nlog_size = "64K"')
    script = f"{announce()}; exec seq 3000000"
    run = tether.start("run", "--", *sh(script), stdout=subprocess.PIPE)
    task = tether.announced()
    tether("wait", 1, "--timeout", "1s", code=124)
    assert task.alive
    assert run.process.stdout.read() == b"".join(b"%d\n" % n for n in range(1, 3_000_001))
    run.finish()


def test_a_follower_that_never_reads_slows_nobody_and_takes_bounded_memory(tether):
    tether.configure('[limits]\nlog_size = "32M"')
    group = tether.submit("--", *sh(f"echo up; {gate()}; head -c 300000000 /dev/zero"))
    follower = tether.start("logs", "-f", group, stdout=subprocess.PIPE)
    assert follower.process.stdout.readline() == b"up\n"
    tether.open_gate()
    tether.wait(group)
    if not is_sanitized():  # The sanitizer holds on to freed memory.
        assert max(process.peak_memory for process in tether.processes()) < 100 * MIB

    assert len(follower.process.stdout.read()) < 300_000_000
    assert re.search("dropped|rotated", follower.finish(None).err)


def test_old_groups_are_forgotten_but_never_a_live_one(tether):
    tether.configure('[history]\nmax_age = "1s"')
    live = tether.submit("--", *sh("echo kept; exec sleep 600"))
    tether("run", "--", "echo", "forgotten")
    wait_for(lambda: ids(tether) == [live], "the ended group to be forgotten")
    wait_for(lambda: not (tether.home / "groups/2").exists(), "its logs to be deleted")
    assert tether("logs", live).out == "kept\n"


def test_the_oldest_groups_make_room_but_never_a_live_one(tether):
    tether.configure('[history]\nmax_size = "5M"')
    live = tether.submit("--", *sh("head -c 500000 /dev/zero; exec sleep 600"))
    for _ in range(4):
        tether("run", "--", "head", "-c", 2_000_000, "/dev/zero")
    wait_for(lambda: ids(tether) == [5, 4, live], "the two oldest to be forgotten")
    assert len(tether("logs", live).stdout) == 500_000


def test_only_the_newest_events_are_kept(tether):
    tether.configure("[history]\nmax_events = 20")
    tether("run", "-n", 50, "--", "true")
    wait_for(lambda: len(tether.events()) <= 20, "old events to be forgotten")
    events = tether.events()
    assert events[-1]["type"] == "group_ended"
    assert [event["seq"] - events[0]["seq"] for event in events] == list(range(len(events)))
    assert tether("events", "--since", 1).err
