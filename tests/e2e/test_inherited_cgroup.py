"""A SIGKILL is explained from the cgroup that tether was started in. Plain files stand for it."""

import pytest

from support import need_root, sh
from support.stacks import write

# In a mount namespace of its own, the process finds the test's files in place of the real ones.
# Each process has its own list of cgroups, which leads to a folder below these that is not there.
IN_OWN_FILES = [
    *("unshare", "--mount", "--propagation", "private"),
    *sh('mount --bind cgroups /sys/fs/cgroup && exec "$@"'),
    "sh",
]
VERSIONS = {
    1: (":memory:", "memory/memory.oom_control", "memory/memory.limit_in_bytes"),
    2: ("0::", "memory.events", "memory.max"),
}


@pytest.fixture(params=VERSIONS, ids="v{}".format)
def counter(request, tether):
    """The file that counts kills. It has three already."""
    need_root()
    listed, kills, limit = VERSIONS[request.param]
    with open("/proc/self/cgroup") as own:
        if listed not in own.read():
            pytest.skip(f"this host has no cgroups of version {request.param}")
    write(tether, f"cgroups/{limit}", f"{2 << 30}\n")
    return write(tether, f"cgroups/{kills}", "oom_kill_disable 0\noom 9\noom_kill 3\n")


def cause_of(tether, script, code):
    tether("run", "--", *sh(script), via=IN_OWN_FILES, code=code)
    return tether.status(1)["cause"]


@pytest.mark.parametrize("death", ["kill -9 $$", "sh -c 'kill -9 $$'; exit $?"])
def test_a_sigkill_that_the_cgroup_has_counted_is_a_lack_of_memory(tether, counter, death):
    cause = cause_of(tether, f"echo oom_kill 4 > {counter}; {death}", 137)
    assert cause["kind"] == "oom"
    assert "lack of memory" in cause["message"] and "2 GiB" in cause["message"]


def test_kills_from_before_the_task_explain_nothing(tether, counter):
    assert cause_of(tether, "kill -9 $$", 137)["kind"] == "signal"


def test_for_another_failure_a_kill_is_only_evidence(tether, counter):
    cause = cause_of(tether, f"echo oom_kill 5 > {counter}; exit 3", 3)
    assert cause["kind"] == "exit"
    assert any("killed 2 processes" in line for line in cause["evidence"])
