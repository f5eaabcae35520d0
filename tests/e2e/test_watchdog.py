"""--stall, --heartbeat and sd_notify. A silence that must not count is longer than the period."""

import ctypes.util
import shutil
import signal
import subprocess
import time

import pytest

from support import announce, gate, need, py, sh, wait_for

PERIOD = 2
STALL = ["--stall", f"{PERIOD}s"]
HEARTBEAT = ["--heartbeat", f"{PERIOD}s"]
OUTLAST = PERIOD * 1.5
TALK = "until [ -e go ]; do echo .; sleep 0.1; done"
BEAT = "until [ -e go ]; do tether beat; sleep 0.1; done"
each_watchdog = pytest.mark.parametrize("watchdog", [STALL, HEARTBEAT], ids=["stall", "heartbeat"])


def stalls(tether, group):
    return [event for event in tether.events(group) if event["type"] == "stalled"]


def test_silence_is_a_stall_and_its_stacks_are_kept(tether):
    result = tether("run", "--stall", "300ms", "--", "sleep", 3600, code=124)
    assert "no output and no heartbeat for 300ms" in result.err
    assert "tether why 1" in result.err
    tether("daemon", "stop")
    why = tether("why", 1, "--json").json
    assert (why["cause"]["kind"], why["cause"]["task"]) == ("stall", "main")
    assert why["stacks"][0]["groups"][0]["processes"][0]["command"] == "sleep 3600"
    assert "nanosleep" in tether("why", 1).out.split("Stacks at")[1]
    assert "sleep 3600" in tether("stacks", 1, "--stored").out


@pytest.mark.parametrize("option", ["--timeout", "--task-timeout"])
def test_a_timeout_takes_stacks_first(tether, option):
    tether("run", option, "500ms", "--", "sleep", 3600, code=124)
    why = tether("why", 1, "--json").json
    assert why["cause"]["kind"] == "timeout"
    assert why["stacks"][0]["groups"][0]["tasks"] == ["main"]


@pytest.mark.parametrize("sign", [TALK, BEAT], ids=["output", "beats"])
def test_a_quiet_rank_beside_a_lively_one_is_fine(tether, sign):
    script = f"if [ $RANK = 0 ]; then {sign}; else {gate()}; fi"
    group = tether.submit("-n", 2, *STALL, "--", *sh(script))
    wait_for(lambda: (tether.status(group)["tasks"][1]["silent_seconds"] or 0) > OUTLAST, "silence")
    tether.open_gate()
    tether.wait(group)


def test_status_shows_the_silence_with_no_watchdog(tether):
    group = tether.submit("--", *sh(f"echo once; {gate()}; while :; do echo .; sleep 0.1; done"))
    wait_for(lambda: (tether.status(group)["tasks"][0]["silent_seconds"] or 0) > 2, "silence")
    assert "SILENT" in tether("status", group).out
    tether.open_gate()
    wait_for(lambda: tether.status(group)["tasks"][0]["silent_seconds"] < 2, "its end")


def test_output_is_no_heartbeat(tether):
    script = f"if [ $RANK = 0 ]; then {BEAT}; else tether beat; {TALK}; fi"
    tether("run", "-n", 2, *HEARTBEAT, "--", *sh(script), code=124)
    cause = tether.status(1)["cause"]
    assert (cause["kind"], cause["task"]) == ("stall", "rank.1")
    assert "no heartbeat for 2s" in cause["message"]


def test_the_first_beat_may_come_late(tether):
    tether("run", "--heartbeat", "200ms", "--", "sleep", 1)


@each_watchdog
def test_a_warning_is_recorded_once_for_each_silence(tether, watchdog):
    script = f"tether beat; {gate('again')}; tether beat; {gate()}"
    group = tether.submit(watchdog[0], "500ms", "--on-stall", "warn", "--", *sh(script))
    wait_for(lambda: stalls(tether, group), "the warning")
    wait_for(lambda: tether.status(group)["tasks"][0]["silent_seconds"] > 3, "more silence")
    before = len(stalls(tether, group))
    # On a busy machine the start itself may have been a stall.
    assert before == 1 or (before == 2 and watchdog == STALL)
    tether.open_gate("again")
    wait_for(lambda: len(stalls(tether, group)) > before, "the next warning")
    tether.open_gate()
    assert tether.wait(group)["cause"] is None
    assert tether("why", group, "--json").json["stacks"]


@each_watchdog
def test_a_pause_raises_no_alarm(tether, watchdog):
    group = tether.submit(*watchdog, "--", *sh(f"tether beat; {announce()}; {BEAT}; sleep 3600"))
    tether.announced()
    tether("pause", group)
    time.sleep(OUTLAST)
    tether("resume", group)
    assert stalls(tether, group) == []
    tether.open_gate()
    tether.wait(group, code=124)  # It is still watched.


@each_watchdog
def test_a_new_daemon_gives_a_fresh_period(tether, watchdog):
    daemon = tether.start_daemon()
    script = f"tether beat; {announce()}; {BEAT}; {announce('quiet')}; sleep 3600"
    group = tether.submit(*watchdog, "--", *sh(script))
    tether.announced()
    daemon.kill()
    tether.open_gate()
    task = tether.announced("quiet")
    time.sleep(OUTLAST)
    restarted = time.monotonic()
    tether.start_daemon()
    task.await_exit()
    assert time.monotonic() - restarted >= PERIOD
    tether.wait(group, code=124)


@each_watchdog
def test_a_machine_that_stood_still_raises_no_alarm(tether, watchdog):
    beat = py("""
        import os, socket, time
        keeper = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        while not os.path.exists("go"):
            keeper.sendto(b"WATCHDOG=1", os.environ["NOTIFY_SOCKET"])
            print(os.getpid(), file=open("pid", "w"), flush=True)
            time.sleep(0.1)
    """)
    daemon = tether.start_daemon()
    group = tether.submit(*watchdog, "--", *beat)
    frozen = [daemon, tether.announced()]
    for process in frozen:
        process.signal(signal.SIGSTOP)
    time.sleep(PERIOD + 2)
    daemon.signal(signal.SIGCONT)
    assert stalls(tether, group) == []
    frozen[1].signal(signal.SIGCONT)
    tether.open_gate()
    tether.wait(group)


def test_a_task_that_waits_for_its_reader_has_not_stalled(tether):
    size = 200 << 20
    run = tether.start("run", *STALL, "--", "head", "-c", size, "/dev/zero", stdout=subprocess.PIPE)
    [writer] = wait_for(lambda: tether.processes("head"), "the task")
    written, since = None, time.monotonic()

    def has_been_held():
        nonlocal written, since
        if (now := writer.read("io")) != written:
            written, since = now, time.monotonic()
        return time.monotonic() - since > OUTLAST

    wait_for(has_been_held, "the task to block")
    assert writer.alive
    assert sum(iter(lambda: len(run.process.stdout.read(1 << 20)), 0)) == size
    run.finish()


@pytest.fixture(params=["systemd-notify", "libsystemd"])
def notify(request, tether):
    """Puts `notify MESSAGE` in the tasks' folder. Both senders follow it with a barrier."""
    program = tether.folder / "notify"
    if request.param == "systemd-notify":
        need(shutil.which("systemd-notify"), "systemd-notify")
        program.write_text('#!/bin/sh\nexec systemd-notify "$@"\n')
    else:
        need(ctypes.util.find_library("systemd"), "libsystemd")
        python, _, _, code = py("""
            import ctypes, sys
            systemd = ctypes.CDLL("libsystemd.so.0")
            assert systemd.sd_notify(0, "\\n".join(sys.argv[1:]).encode()) > 0
            assert systemd.sd_notify_barrier(0, ctypes.c_uint64(5_000_000)) > 0
        """)
        program.write_text(f"#!{python} -S\n{code}")
    program.chmod(0o755)


def test_ready_and_status_are_taken_and_the_barrier_is_closed(tether, notify):
    (tether.folder / "group.toml").write_text(f"""
        [tasks.main]
        command = "set -e; {gate("start")}; ./notify READY=1 'STATUS=shard 3'; {gate()}"
        ready = {{ notify = true }}
    """)
    group = tether.submit("-f", "group.toml")
    assert not tether.status(group)["tasks"][0]["ready"]
    tether.open_gate("start")
    wait_for(lambda: tether.status(group)["tasks"][0]["ready"], "READY=1")
    wait_for(lambda: tether.status(group)["tasks"][0]["status"] == "shard 3", "STATUS=")
    tether.open_gate()
    tether.wait(group)


def test_watchdog_messages_are_beats(tether, notify):
    script = f"until [ -e go ]; do ./notify WATCHDOG=1; sleep 0.1; done; {announce()}; sleep 3600"
    group = tether.submit(*HEARTBEAT, "--", *sh(script))
    time.sleep(OUTLAST + 1)
    assert stalls(tether, group) == []
    tether.open_gate()
    assert "no heartbeat for 2s" in tether.wait(group, code=124)["cause"]["message"]


def test_a_task_can_trigger_the_watchdog(tether, notify):
    script = "./notify WATCHDOG=trigger; sleep 3600"
    assert "WATCHDOG=trigger" in tether("run", "--heartbeat", "1h", "--", *sh(script), code=124).err


def test_a_task_can_set_its_own_period(tether, notify):
    script = "./notify WATCHDOG_USEC=300000; sleep 3600"
    assert "for 300ms" in tether("run", "--heartbeat", "1h", "--", *sh(script), code=124).err


def test_a_task_can_ask_for_more_time(tether, notify):
    script = "./notify WATCHDOG=1 EXTEND_TIMEOUT_USEC=60000000; sleep 1"
    tether("run", "--heartbeat", "200ms", "--", *sh(script))


@pytest.mark.parametrize("restart", ["--retries", "--max-restarts"])
def test_time_that_was_asked_for_ends_with_the_attempt(tether, notify, restart):
    first = "./notify EXTEND_TIMEOUT_USEC=3600000000; exit 1"
    script = f"if [ $TETHER_ATTEMPT = 1 ]; then {first}; fi; {announce('second')}; sleep 3600"
    result = tether("run", *STALL, restart, 1, "--", *sh(script), code=124)
    assert "no output and no heartbeat for 2s" in result.err
    assert (tether.folder / "second").exists()


def test_libsystemd_sees_that_the_watchdog_is_on(tether):
    need(ctypes.util.find_library("systemd"), "libsystemd")
    ask = py("""
        import ctypes
        period = ctypes.c_uint64()
        systemd = ctypes.CDLL("libsystemd.so.0")
        print(systemd.sd_watchdog_enabled(0, ctypes.byref(period)), period.value)
    """)
    inherited = {"WATCHDOG_USEC": "7", "WATCHDOG_PID": "1"}
    assert tether("run", "--heartbeat", "30s", "--", *ask, env=inherited).out == "1 30000000\n"
    assert tether("run", "--", *ask, env=inherited).out == "0 0\n"
