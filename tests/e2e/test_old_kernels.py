"""Kernels without usable pidfds, and a /proc that hides processes.

`--kernel old` runs all other tests on such a kernel too.
"""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import announce, gate, need, need_root, py, sh, wait_for
from support.kernels import kernel
from support.stacks import await_task, group_file, service

# A folder of /proc takes signals as a pidfd does, but poll(2) says at once that it is readable.
UNPOLLABLE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>

long syscall(long call, long a, long b, long c, long d, long e, long f) {
  char path[32];
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  if (call != 434) return real(call, a, b, c, d, e, f);
  snprintf(path, sizeof path, "/proc/%d", (int)a);
  return open(path, O_RDONLY | O_CLOEXEC);
}
"""


@pytest.fixture(scope="module")
def unpollable(tmp_path_factory):
    need(shutil.which("cc"), "a C compiler")
    library = tmp_path_factory.mktemp("unpollable") / "pidfd.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=UNPOLLABLE, text=True, check=True)
    return library


@pytest.fixture(params=["old", "sandboxed", "unpollable"])
def old(request, tether, unpollable):
    """`tether`, on each kind of kernel that has no usable pidfds."""
    if request.param == "unpollable":
        tether.env["LD_PRELOAD"] = str(unpollable)
        tether.env["ASAN_OPTIONS"] = (
            tether.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        )
    else:
        tether.kernel = kernel(request.param)
    return tether


def test_a_run_lasts_as_long_as_its_task_and_daemon_stop_awaits_the_exit(old):
    run = old.start("run", "--", *sh(f"{announce()}; {gate()}; echo done; exit 3"))
    old.announced()
    old.daemon().kill()
    old("daemon", "start")
    old.open_gate()
    assert run.finish(3).out == "done\n"
    daemon = old.daemon()
    old("daemon", "stop")
    assert not daemon.alive


def test_a_killed_run_stops_every_process_with_the_stop_signal(old):
    escaped = f'trap "touch saved; exit" TERM; {announce("escaped")}; {gate()}'
    run = old.start("run", "--grace", "10m", "--", *sh(f"(setsid sh -c '{escaped}' &); {gate()}"))
    process = old.announced("escaped")
    run.signal(signal.SIGKILL)  # Nobody reaps it yet, so it stays as a zombie.
    old.await_state(1, "interrupted")
    assert not process.alive and (old.folder / "saved").exists()


def test_a_task_is_paused_resumed_and_signalled(old):
    group = old.submit("--", *sh(f"trap 'exit 7' USR1; {announce()}; sleep 600 & wait"))
    task = old.announced()
    old("pause", group)
    wait_for(lambda: task.stopped, "the task to stop")
    old("resume", group)
    old("signal", group, "USR1")
    old("wait", group, code=7)


def test_a_lock_is_held_until_its_holder_dies(old):
    holder = old.start("lock", "a", "--", *sh(f"{announce()}; {gate()}"))
    command = old.announced()
    old("lock", "--timeout", "250ms", "a", "--", "true", code=124)
    holder.signal(signal.SIGKILL)
    old("lock", "a", "--", "true")
    assert not command.alive


def test_a_readiness_command_is_awaited(old):
    probe = {"command": f"{announce()}; {gate()}"}
    group = old.submit(*group_file(old, {"db": service("sleep 600", ready=probe)}))
    old.announced()
    old.open_gate()
    await_task(old, group, "db", ready=True)


def test_a_member_whose_first_thread_has_exited_is_alive(tether, python):
    tether.kernel = kernel("old")
    script = """
        import ctypes
        member = Member.without_group()
        lock = member.lock("a")
        announce()
        ctypes.CDLL(None).pthread_exit(None)
    """
    member = python.start(script)
    pid = int(tether.await_file("pid"))
    wait_for(lambda: "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text(), "the thread to exit")
    tether("lock", "--timeout", "500ms", "a", "--", "true", code=124)
    member.signal(signal.SIGKILL)
    tether("lock", "a", "--", "true")


@pytest.mark.parametrize("kind", [None, "old"])
def test_under_hidepid_a_process_that_is_not_dumpable_gets_the_stop_signal(tether, kind):
    need_root()
    tether.kernel = kind and kernel(kind)
    mount = 'mount -t proc -o hidepid=2 proc /proc && exec "$@"'
    tether.prefix += ["unshare", "--mount", "sh", "-c", mount, "sh"]
    tether.drop_privileges()
    hidden = py("""
        import ctypes, os, signal, sys
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("saved"))
        print(os.getpid(), file=open("pid", "w"), flush=True)
        while True: signal.pause()
    """)
    group = tether.submit("--grace", "10m", "--", *hidden)
    task = tether.announced()
    tether.shell(f"! test -e /proc/{task.pid}")
    tether("interrupt", group)
    tether.await_state(group, "interrupted")
    assert "saved" in tether("logs", group).err
