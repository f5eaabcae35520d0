"""Homes that several hosts see, file systems without locks, gVisor, and `tether doctor`."""

import errno
import os
import shutil
import subprocess
import uuid

import pytest

from support import announce, gate, need, need_root, sh, wait_for
from support.kernels import failing, kernel


def on_host(tether, name, boot=None):
    """A wrapper for a command in a container of that name. With `boot`, on another kernel too."""
    need_root()
    script = f"echo {name} > /proc/sys/kernel/hostname"
    if boot:
        (file := tether.scratch / boot).write_text(f"{uuid.uuid5(uuid.NAMESPACE_DNS, boot)}\n")
        script += f" && mount --bind {file} /proc/sys/kernel/random/boot_id"
    return ["unshare", "--uts", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]


def leave_a_task(tether, via):
    daemon = tether.start_daemon(via=via)
    group = tether.submit("--", *sh(f"{announce()}; {gate()}; exit 4"))
    tether.announced()
    daemon.kill()
    return group


@pytest.mark.parametrize("boot", ["second", None], ids=["machine", "container"])
def test_a_second_host_is_refused_while_the_first_has_tasks(tether, boot):
    first = on_host(tether, "node1")
    group = leave_a_task(tether, first)
    result = tether("submit", "--", "true", via=on_host(tether, "node2", boot), code=1)
    assert 'belongs to the host "node1"' in result.err and "TETHER_HOME" in result.err
    tether.open_gate()
    tether("wait", group, via=first, code=4)


def test_a_home_that_was_left_in_good_order_passes_to_another_host(tether):
    tether("run", "--", "true", via=on_host(tether, "node1"))
    tether("daemon", "stop")
    assert tether.submit("--", "true", via=on_host(tether, "node2", "second")) == 2


def test_the_file_that_the_refusal_names_frees_the_home(tether):
    tether.start_daemon(via=on_host(tether, "node1")).kill()
    second = on_host(tether, "node2", "second")
    mark = tether.home / "host"
    assert f"remove the file {mark}" in tether("daemon", "start", via=second, code=1).err
    mark.unlink()
    tether("run", "--", "true", via=second)


def test_a_container_that_was_killed_is_followed_by_one_of_a_new_name(tether):
    with open(f"/proc/{tether.start_daemon(via=on_host(tether, 'a1')).pid}/ns/uts"):
        tether.daemon().kill()  # Its namespace is held, so that the next cannot get its number.
        tether("run", "--", "true", via=on_host(tether, "b2"))


def test_a_renamed_host_keeps_its_tasks(tether):
    holder = tether.spawn(*on_host(tether, "old"), *sh(f"{announce('host')}; exec sleep 600"))
    tether.announced("host")
    inside = ["nsenter", "--uts", "--target", holder.process.pid]
    group = leave_a_task(tether, inside)
    tether.spawn(*inside, *sh("echo new > /proc/sys/kernel/hostname")).finish()
    tether("daemon", "start", via=inside)
    tether.open_gate()
    tether("wait", group, code=4)


@pytest.mark.parametrize("error", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_gets_advice(tether, error):
    tether.kernel = failing(error, "flock")
    result = tether("run", "--", "true", code=125)
    assert os.strerror(error) in result.err
    assert "set TETHER_HOME to a folder on a local disk" in result.err


def test_clients_find_the_socket_unit_of_a_home_with_a_long_path(tether):
    tether.env["TETHER_HOME"] = str(tether.scratch / ("long" * 30))
    path = tether.scratch / "unit.sock"
    manager = tether.spawn("systemd-socket-activate", "-E", "TETHER_HOME", "-l", path, "tetherd")
    wait_for(lambda: b"Listening" in manager.stderr, "the socket")
    tether.spawn("tetherd", "--link-socket", path).finish()
    tether("run", "--", "true")
    status = tether("daemon", "status", "--json").json
    assert status["pid"] == manager.process.pid
    tether("daemon", "stop")
    os.unlink(status["address"].removeprefix("unix:"))


def test_the_controllers_that_are_delegated_are_used_and_the_others_named(tether):
    # A plain folder stands in for the cgroup, so the task is only queued, and never started.
    (cgroup := tether.scratch / "cgroup").mkdir()
    for name, text in {"events": "", "subtree_control": "", "controllers": "memory pids\n"}.items():
        (cgroup / f"cgroup.{name}").write_text(text)
    tether.configure(f'cgroup = "{cgroup}"')
    tether("queue", "set", "held", "--slots", 1)
    tether("queue", "pause", "held")
    tether.submit("--queue", "held", "--memory", "1G", "--max-processes", 9, "--", "true")
    refusal = tether("submit", "--cpus", 1, "--", "true", code=1).err
    assert "cannot limit its CPUs" in refusal and "Delegate=cpu" in refusal
    assert "only the memory and pids controllers" in tether("daemon", "status").out


def test_without_peer_groups_a_daemon_serves_its_own_user_and_no_others(tether):
    need_root()
    tether.kernel = kernel("no-peer-groups")
    tether("run", "--", "true")
    tether("daemon", "stop")
    tether.configure('[users]\ngroup = "0"\n')
    assert "a daemon of their own" in tether("daemon", "start", code=1).err


@pytest.fixture
def gvisor(tether):
    """Runs a shell script in a sandbox of gVisor's, whose files are gone afterwards."""
    need_root()
    need(shutil.which("runsc"), "runsc")
    runsc = [
        "runsc",
        "--network=none",
        "--ignore-cgroups",
        "--root",
        tether.scratch / "runsc",
        "do",
    ]
    if subprocess.run([*runsc, "true"], capture_output=True).returncode != 0:
        pytest.skip("gVisor does not start on this machine")
    tether.copy_programs()
    return lambda script: tether.spawn(*runsc, "bash", "-ec", script).finish()


def test_under_gvisor_a_killed_run_stops_its_task_with_one_signal(gvisor):
    result = gvisor("""
        export TETHER_HOME=/dev/shm/home; cd /dev/shm
        tether run -- sh -c 'exit 3' || echo code $?
        tether run --grace 1s -- python3 -c "if True:
            import signal, threading, time
            signal.signal(signal.SIGTERM, lambda *_: print('term', flush=True))
            for _ in range(3): threading.Thread(target=threading.Event().wait).start()
            open('ready', 'w')
            while True: time.sleep(1)" &
        until [ -e ready ]; do sleep 0.1; done
        kill -KILL $!
        tether wait 2 || echo code $?
        tether logs 2
        tether daemon stop
    """)
    assert result.out.splitlines() == ["code 3", "code 130", "term"]


def findings(tether, code=0):
    return {found["subject"]: found for found in tether("doctor", "--json", code=code).json}


def test_the_doctor_fits_a_screen_and_has_advice_for_all_that_is_limited(tether):
    tether.kernel = kernel("old")
    found = findings(tether)
    assert found["daemon"]["state"] == "ok" and found["home"]["detail"] == str(tether.home)
    assert found["kernel"]["state"] == "limited" and "5.3" in found["kernel"]["advice"]
    assert "systemctl --user" in found["limits"]["advice"]
    assert all(each["advice"] for each in found.values() if each["state"] == "limited")
    lines = tether("doctor").out.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80


def test_the_doctor_tells_why_no_daemon_starts_and_still_checks_the_rest(tether):
    tether.kernel = failing(errno.ENOLCK, "flock")
    found = findings(tether, code=1)
    assert found["daemon"]["state"] == "broken" and "flock" in found["daemon"]["detail"]
    assert found["/proc"]["state"] == "ok"
