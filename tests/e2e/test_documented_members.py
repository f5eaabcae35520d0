"""The opening examples of the libraries' manuals, and callbacks that a process did not finish."""

import re

import pytest

from support import BUILD, ROOT, wait_for
from support.members import member, resources, said

# What the Python example takes for granted.
PYTHON_PARTS = """
batches = iter(int, 1)
trained = []

def train(batch):
    if not trained:
        trained.append(say("step"))
    time.sleep(0.01)

def save(cause):
    time.sleep(0.2)
    say("saved")

"""


def callbacks(tether, group):
    found = resources(tether, group).values()
    return {each["name"]: each["state"] for each in found if each["kind"] == "callback"}


def stop_two_replicas(tether, command):
    group = tether.submit("-n", 2, "--grace", "10m", "--", *command)
    wait_for(lambda: len(said(tether, group)) == 2, "both replicas to take a step")
    tether("interrupt", group)
    assert tether.status(group)["notes"] == []
    return group


def test_the_cpp_example_runs_every_callback_in_every_replica(tether):
    group = stop_two_replicas(tether, [BUILD / "tests/client/documented_member"])
    for task in ("rank.0", "rank.1"):
        assert said(tether, f"{group}/{task}") == ["step", "closed", "saved"]
        assert tether("logs", f"{group}/{task}", "--stderr").err == "interrupted on request\n"
    assert list(callbacks(tether, group).values()) == ["released"] * 4
    assert not list(tether.folder.glob("shards-*"))


def test_the_python_example_runs_its_callback_in_every_replica(tether, python):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    group = stop_two_replicas(tether, python.command(PYTHON_PARTS + example))
    for task in ("rank.0", "rank.1"):
        assert said(tether, f"{group}/{task}") == ["step", "saved"]
        assert tether("logs", f"{group}/{task}", "--stderr").err == "interrupted on request\n"
    assert list(callbacks(tether, group).values()) == ["released"] * 2


@pytest.fixture(params=["cpp", "python"])
def stopped(request, tether):
    """Stops a member with three callbacks. The middle one is slow, or ends the process."""

    def run(dies):
        if request.param == "cpp":
            middle = "exit 1" if dies else "sleep 200ms; say b"
            steps = f"callback a {{ say a }}; callback b {{ {middle} }}; callback c {{ say c }}"
            steps = steps.replace("exit 1", "gate; exit 1")
            command = member(f"join; {steps}; announce; thread {{ wait_for 1h; check }}")
        else:
            middle = "gate(), os._exit(1)" if dies else "time.sleep(0.2), say('b')"
            command = request.getfixturevalue("python").command(f"""
                m = Member.join()
                m.add_resource("a", lambda cause: say("a"))
                m.add_resource("b", lambda cause: ({middle}))
                m.add_resource("c", lambda cause: say("c"))
                announce()
                m.wait()
                m.throw_if_stopped()
            """)
        group = tether.submit("--grace", "10m", "--", *command)
        tether.announced()
        tether("interrupt", group, "--no-wait")
        wait_for(lambda: callbacks(tether, group)["c"] == "released", "the first callback")
        tether.open_gate()
        tether.wait(group, code=130)
        return group

    return run


def test_callbacks_run_even_if_nothing_catches_the_stop(tether, stopped):
    group = stopped(dies=False)
    assert [line for line in said(tether, group) if line != "stop"] == ["c", "b", "a"]
    assert set(callbacks(tether, group).values()) == {"released"}


def test_callbacks_that_were_cut_short_or_never_ran_are_shown_so(tether, stopped):
    group = stopped(dies=True)
    assert callbacks(tether, group) == {"a": "failed", "b": "failed", "c": "released"}
    assert tether("status", group).out.count("cut short or never ran") == 2
