"""config/examples/stack, with real Redis and nginx."""

import re
import shutil
from pathlib import Path

import pytest

from support import ROOT, need, wait_for
from support.stacks import is_listening

STACK = ROOT / "config/examples/stack/stack.toml"


@pytest.fixture(autouse=True)
def _servers():
    for program in ("redis-server", "nginx"):
        need(shutil.which(program, path="/usr/bin:/usr/sbin"), f"Debian's {program}")


def check_the_run(tether, group):
    status = tether.wait(group)
    assert {task["name"]: task["state"] for task in status["tasks"]} == {
        "redis": "interrupted",
        "migrate": "succeeded",
        "web": "interrupted",
        "worker.0": "interrupted",
        "worker.1": "interrupted",
        "test": "succeeded",
    }
    # Both servers overwrite their environment, so only their pids can show that they are gone.
    assert not any(Path(f"/proc/{task['pid']}").exists() for task in status["tasks"])
    order = [(event["task"], event["type"][5:]) for event in tether.events(group)]
    chains = [[("redis", "ready"), ("migrate", "started")]]
    for name in ("web", "worker.0", "worker.1"):
        chains += [
            [("migrate", "ended"), (name, "started"), (name, "ready"), ("test", "started")],
            [("test", "ended"), (name, "stopping"), (name, "ended"), ("redis", "stopping")],
        ]
    for chain in chains:
        assert sorted(chain, key=order.index) == chain

    output = tether("logs", group).out
    assert sorted(re.findall(r"signed off, as number (\d)", output)) == ["1", "2"]
    ports = re.search(r"10 pages are right, on ports (\d+) and (\d+)", output).groups()
    assert not any(is_listening(int(port)) for port in ports)


def test_it_comes_up_in_order_goes_down_in_reverse_and_leaves_nothing(tether, crash):
    group = tether.submit("-f", STACK)
    wait_for(lambda: tether.task_states(group)["migrate"] != "pending", "Redis to be ready")
    crash()
    check_the_run(tether, group)
    assert not tether.task_processes()


def test_two_run_side_by_side(tether):
    for run in [tether.start("run", "-f", STACK) for _ in range(2)]:
        run.finish()
    for group in (1, 2):
        check_the_run(tether, group)
