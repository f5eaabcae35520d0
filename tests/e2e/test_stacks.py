"""`tether stacks`, and the program behind it."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROGRAMS, announce, gate, need, need_tool, py, sh, wait_for

# Built without optimisation, so that its frames cannot be unwound without the frame pointer.
NATIVE = r"""
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

void ready(void) { puts("ready"); fflush(stdout); }
void* idle(void* unused) { for (;;) pause(); }
void load_batch(void) { ready(); for (;;) pause(); }
void spin(void) { ready(); for (;;) {} }
int receive(long seconds) {
  int ends[2];
  struct timeval limit = {seconds};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  ready();
  return recv(ends[0], ends, 1, 0);
}

int main(int argc, char** argv) {
  pthread_t thread;
  struct epoll_event event;
  for (int i = 0; i < 3; ++i) pthread_create(&thread, NULL, idle, NULL);
  switch (argv[1][argc > 2 ? atoi(getenv("RANK")) : 0]) {
    case 'l': load_batch();
    case 's': spin();
    case 'r': return receive(0);
    case 't': return receive(3600);
    case 'e': ready(); return epoll_wait(epoll_create1(0), &event, 1, -1);
    case 'n': prctl(PR_SET_DUMPABLE, 0); load_batch();
    case 'v': if (vfork() == 0) load_batch();
  }
}
"""


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    need(shutil.which("cc"), "a C compiler")
    folder = tmp_path_factory.mktemp("native")
    (folder / "job.c").write_text(NATIVE)
    subprocess.run(["cc", "-g", "-pthread", "job.c", "-o", "job"], cwd=folder, check=True)
    return folder / "job"


def start(tether, native, ways):
    """A group with a replica for each letter, once they are all in place."""
    shutil.copy(native, tether.folder)
    group = tether.submit("-n", len(ways), "--", "./job", ways, "by-rank")
    wait_for(lambda: tether("logs", group).out.count("ready") == len(ways), "the replicas")
    return group


def stacks(tether, target):
    return tether("stacks", target, "--json").json


def main_thread(group):
    return group["processes"][0]["threads"][0]


def functions(frames):
    return [frame["function"] for frame in frames]


def await_asleep(tether, group):
    def are_asleep():
        taken = stacks(tether, group)
        return all(main_thread(g)["state"] in "SDT" for g in taken["groups"]) and taken

    return wait_for(are_asleep, "the tasks to sleep")


def test_equal_stacks_merge_and_the_odd_one_comes_first(tether, native):
    group = start(tether, native, "rrlr")
    odd, rest = await_asleep(tether, group)["groups"]
    assert (odd["tasks"], odd["odd"], odd["summary"]) == (["rank.2"], True, "load_batch (job.c:14)")
    assert (rest["tasks"], rest["odd"]) == (["rank.0", "rank.1", "rank.3"], False)
    assert functions(main_thread(odd)["native_frames"])[1:3] == ["load_batch", "main"]
    assert [len(thread["ids"]) for thread in odd["processes"][0]["threads"]] == [1, 3]
    assert tether("stacks", group).out.startswith("rank.2: load_batch (job.c:14)")
    assert [g["tasks"] for g in stacks(tether, f"{group}/rank.1")["groups"]] == [["rank.1"]]
    assert tether("why", group, "--json").json["stacks"] == []


def test_a_busy_thread_has_frames_and_runs_on(tether, native):
    group = start(tether, native, "s")
    wait_for(
        lambda: stacks(tether, group)["groups"][0]["summary"].startswith("spin (job.c"), "a frame"
    )
    [task] = tether.processes("job")
    assert (task.field("State"), task.field("TracerPid")) == ("R", "0")


def test_calls_that_a_stop_would_break_are_left_alone(tether, native):
    group = start(tether, native, "et")
    wait_for(lambda: all(job.field("State") == "S" for job in tether.processes("job")), "sleep")
    for _ in range(3):
        assert all(main_thread(g)["native_frames"] for g in stacks(tether, group)["groups"])
    assert set(tether.task_states(group).values()) == {"running"}


def test_a_paused_group_stays_paused(tether, native):
    group = start(tether, native, "l")
    tether("pause", group)
    assert "load_batch" in stacks(tether, group)["groups"][0]["summary"]
    [task] = tether.processes("job")
    wait_for(lambda: task.stopped, "it to be stopped as before")
    tether("resume", group)
    wait_for(lambda: task.field("State") == "S", "it to go on")


def test_a_rank_that_someone_stopped_is_odd(tether, native):
    group = start(tether, native, "rr")
    task = tether.process(tether.status(group)["tasks"][1]["pid"])
    task.signal(signal.SIGSTOP)
    wait_for(lambda: task.stopped, "it to stop")
    first = await_asleep(tether, group)["groups"][0]
    assert (first["tasks"], first["odd"]) == (["rank.1"], True)


def test_a_process_in_uninterruptible_sleep_does_not_hold_it_up(tether, native):
    group = start(tether, native, "v")
    [found] = await_asleep(tether, group)["groups"]
    assert main_thread(found)["state"] == "D"
    assert len(found["processes"]) == 2


def test_when_tracing_is_denied_the_state_is_left(tether, native):
    tether.drop_privileges()
    group = start(tether, native, "n")
    [found] = await_asleep(tether, group)["groups"]
    assert "denied" in found["processes"][0]["note"]
    assert main_thread(found)["native_frames"] == []
    assert "state S" in tether("stacks", group).out


SLEEPER = """
    import os, time
    def load_batch():
        print(os.getpid(), file=open("pid", "w"), flush=True)
        time.sleep(3600)
    load_batch()
"""


@pytest.mark.parametrize("where", ["in PATH", "beside the interpreter"])
def test_python_frames_come_from_py_spy(tether, where):
    tools = need_tool("py-spy").parent
    python, *arguments = py(SLEEPER)
    if where == "in PATH":
        tether.env["PATH"] += f":{tools}"
    else:
        python = tools / "python"
    group = tether.submit("--", *sh('"$@"; true'), "sh", python, *arguments)
    tether.announced()
    [found] = await_asleep(tether, group)["groups"]
    assert found["summary"].startswith("load_batch (<string>:")
    frames = found["processes"][1]["threads"][0]["python_frames"]
    assert functions(frames) == ["load_batch", "<module>"]


def test_it_says_when_py_spy_is_missing(tether):
    (tether.folder / "python3").write_bytes(Path(sys.executable).read_bytes())
    (tether.folder / "python3").chmod(0o755)
    group = tether.submit("--", "./python3", *py(SLEEPER)[1:], env={"PATH": str(PROGRAMS)})
    tether.announced()
    assert "py-spy is not installed" in tether("stacks", group).out


def test_a_py_spy_that_hangs_holds_up_neither_the_daemon_nor_the_answer(tether):
    fake = tether.folder / "py-spy"
    fake.write_text(f"#!/bin/sh\ntouch {tether.folder}/asked; exec /bin/sleep 3600\n")
    fake.chmod(0o755)
    group = tether.submit("--", *py(SLEEPER), env={"PATH": str(tether.folder)})
    tether.announced()
    command = tether.start("stacks", group)
    wait_for((tether.folder / "asked").exists, "py-spy to start")
    assert tether.status(group)["state"] == "running"
    assert "py-spy gave no answer" in command.finish().out


def test_an_ended_group_has_no_stacks(tether):
    tether("run", "--", "true")
    assert "has ended" in tether("stacks", 1, code=1).err
    assert "no stored stacks" in tether("stacks", 1, "--stored", code=1).err


def test_a_command_line_that_is_not_text_is_shown_safely(tether):
    group = tether.submit("--", *sh(f"{announce()}; {gate()}"), b"\xff\x1b[2J")
    tether.announced()
    assert "\ufffd\\x1b[2J" in tether("stacks", group).out


def identity(process):
    return f"{process.pid}.{process.read('stat').rsplit(b') ')[1].split()[19].decode()}"


def test_a_pid_that_has_passed_to_another_process_is_left_alone(tether):
    sleeper = tether.process(tether.spawn("sleep", 3600).process.pid)
    subjects = ["--process", "old", f"{sleeper.pid}.1", "--process", "new", identity(sleeper)]
    result = tether.spawn(PROGRAMS / "tether-stacks", "--within", 30000, *subjects).finish()
    assert [group["tasks"] for group in json.loads(result.stdout)["groups"]] == [["new"]]


def test_a_process_runs_on_if_the_taking_of_its_stacks_is_killed(tether, native):
    command = tether.spawn(native, "s")
    command.await_output(b"ready")
    busy = tether.process(command.process.pid)
    subjects = ["--process", "job", identity(busy)] * 1000
    for _ in range(5):
        taker = tether.spawn(PROGRAMS / "tether-stacks", "--within", 30000, *subjects)
        while taker.running and busy.field("TracerPid") == "0":
            pass
        taker.close()
        wait_for(
            lambda: (busy.field("State"), busy.field("TracerPid")) == ("R", "0"), "its release"
        )


def deny_tracing_to_the_helper(tether):
    """As Yama does to all but a task's ancestors. The helper may still trace its own children."""
    tether.copy_programs()
    helper = tether.programs / "tether-stacks"
    real = helper.rename(tether.programs / "real-stacks")
    helper.write_text(f"""#!{sys.executable}
import errno, os, seccomp, sys
rules, denied = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
rules.add_rule(denied, "process_vm_readv")
rules.add_rule(denied, "ptrace", seccomp.Arg(0, seccomp.EQ, 0x4206))  # PTRACE_SEIZE
rules.load()
os.execv("{real}", sys.argv)
""")
    helper.chmod(0o755)


def test_the_keeper_stops_a_busy_thread_for_a_helper_that_may_not(tether, native):
    deny_tracing_to_the_helper(tether)
    group = tether.submit("--", *sh(f"env -i {native} s; true"))
    wait_for(lambda: tether.status(group)["tasks"][0]["pid"], "its start")
    wait_for(
        lambda: stacks(tether, group)["groups"][0]["summary"].startswith("spin (job.c"), "a frame"
    )
    assert tether.status(group)["state"] == "running"


def test_py_spy_is_given_the_memory_that_it_may_not_read(tether):
    deny_tracing_to_the_helper(tether)
    tether.env["PATH"] += f":{need_tool('py-spy').parent}"
    group = tether.submit("--", *sh('"$@"; true'), "sh", *py(SLEEPER))
    tether.announced()
    [found] = await_asleep(tether, group)["groups"]
    assert found["summary"].startswith("load_batch (<string>:")


def test_a_keeper_gives_out_the_memory_of_its_own_task_only(tether):
    tether.submit("--", *sh(f"echo $TETHER_KEEPER > keeper; {announce()}; {gate()}"))
    task = tether.announced()
    outsider = tether.process(tether.spawn("sleep", 3600).process.pid)

    def descriptors_for(process):
        start = int(identity(process).split(".")[1])
        request = struct.pack("12sIQii", b"TRACE=1\n", 0, start, process.pid, process.pid)
        ours, theirs = socket.socketpair()
        with ours, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as keeper:
            with theirs:
                keeper.connect(tether.await_file("keeper").strip())
                socket.send_fds(keeper, [request], [theirs.fileno()])
            passed = socket.recv_fds(ours, 100, 1)[1]
        return [os.close(fd) for fd in passed]

    assert (len(descriptors_for(task)), len(descriptors_for(outsider))) == (1, 0)
