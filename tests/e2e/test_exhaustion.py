"""The machine runs out of disk, descriptors or processes."""

import re
import resource

from support import announce, gate, need, sh, wait_for

SLEEP = sh(f"{announce()}; exec sleep 600")
FULL = re.compile("disk is full|no space left", re.IGNORECASE)


def test_a_task_that_fills_the_disk_can_still_be_seen_and_stopped(tether, disk):
    tether("run", "--name", "old", "--", "echo", "history")
    disk.fill(4 << 20)
    group = tether.submit("--", *sh(f"head -c 20000000 /dev/zero; {announce()}; exec yes"))
    task = tether.announced()

    # The log leaves less free than one of its frames, which could still hold a small group.
    padding = "PADDING=" + "x" * 100_000
    assert FULL.search(tether("submit", "-e", padding, "--", "touch", "ran", code=1).err)
    assert [group["id"] for group in tether.groups()] == [2, 1]
    assert tether("logs", "old").out == "history\n"
    tether("interrupt", group)
    assert not task.alive
    assert tether.status(group)["dropped_bytes"] >= 20_000_000 - (12 << 20)
    assert "dropped" in tether("status", group).out

    disk.free()
    wait_for(lambda: tether("submit", "--", "true", code=None).code == 0, "submissions to work")
    tether("daemon", "stop")
    assert tether.status(group)["state"] == "interrupted"
    assert not (tether.folder / "ran").exists()


def test_output_that_a_full_disk_drops_is_counted_and_logging_recovers(tether, disk):
    script = f"""
        echo first; {gate()}; head -c 3000000 /dev/zero; echo > written
        {gate("freed")}; head -c 3000000 /dev/zero; echo last"""
    run = tether.start("run", "--", *sh(script))
    run.await_output(b"first\n")
    disk.fill()
    tether.open_gate()
    tether.await_file("written")
    disk.free()
    tether.open_gate("freed")

    result = run.finish(125)
    status, logs = tether.status(1), tether("logs", 1)
    assert status["state"] == "succeeded"
    assert logs.stdout == result.stdout
    assert logs.stdout.endswith(b"last\n")
    assert status["dropped_bytes"] == 6_000_000 - logs.stdout.count(0) > 0
    assert re.search("dropped|lost", result.err)
    assert re.search("dropped|lost", logs.err)


def test_an_exit_on_a_full_disk_with_no_daemon_is_not_lost(tether, disk):
    daemon = tether.start_daemon()
    group = tether.submit("--", *sh(f"{announce()}; {gate()}; exit 42"))
    keeper = tether.process(tether.announced().parent)
    daemon.kill()
    disk.fill()
    tether.open_gate()
    keeper.await_exit()
    disk.free()
    tether.wait(group, 42)


def test_a_daemon_can_start_on_a_full_disk_to_stop_a_task(tether, disk):
    daemon = tether.start_daemon()
    group = tether.submit("--", *SLEEP)
    task = tether.announced()
    daemon.kill()
    disk.fill()
    tether("interrupt", group)
    assert not task.alive
    disk.free()


def test_a_low_soft_limit_on_descriptors_does_not_bound_the_tasks(tether):
    need(resource.getrlimit(resource.RLIMIT_NOFILE)[1] >= 4096, "a hard limit of 4,096 descriptors")
    tether("daemon", "start", via=["prlimit", "--nofile=1024:"])
    script = sh("echo up; exec flock --shared lock true")
    holder = tether.spawn("flock", "--no-fork", "lock", *sh("echo held; exec sleep 600"))
    holder.await_output(b"held")
    run = tether.start("run", "-n", 600, "--", *script, via=["prlimit", "--nofile=1024:"])
    wait_for(lambda: run.stdout.count(b"up\n") == 600 or not run.running, "all to run at once")
    holder.close()
    assert run.finish().stdout.count(b"up\n") == 600


def test_running_out_of_descriptors_fails_only_that_launch(tether):
    tether.start_daemon(via=["prlimit", "--nofile=128"])
    bystander = tether.submit("--", *sh(gate()))
    result = tether("run", "-n", 200, "--", "sleep", 600, code=126)
    assert "Too many open files" in result.err
    assert tether.status(2)["cause"]["kind"] == "spawn"
    tether("run", "--", "true")
    tether.open_gate()
    tether.wait(bystander)


def test_running_out_of_processes_fails_only_that_launch(tether):
    tether.drop_privileges()
    bystander = tether.submit("--", *sh(f"{announce()}; {gate()}"))
    tether.announced()
    # The kernel counts all of a user's processes, so only a limit of 1 is sure to be reached.
    (spawner,) = tether.processes("tether-spawner")
    usual = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    tether.shell(f"prlimit --pid {spawner.pid} --nproc=1:")
    group = tether.submit("--", "true")
    wait_for(lambda: tether.status(group)["cause"], "the launch to fail")
    tether.shell(f"prlimit --pid {spawner.pid} --nproc={usual}:")

    cause = tether.wait(group, 126)["cause"]
    assert cause["kind"] == "spawn"
    assert "process" in cause["message"]
    tether("run", "--", "true")
    tether.open_gate()
    tether.wait(bystander)
