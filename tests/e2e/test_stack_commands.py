"""What add, restart and signal do to a stack of services, and the shell of its commands."""

import signal

import pytest

from support import gate, sh
from support.stacks import await_lines, await_task, group_file, lines, service, write

STACK = {
    "db": service("sleep 600"),
    "web": service("sleep 600", after="db"),
    "worker": service("sleep 600"),
}


def test_an_added_task_leaves_a_stack_running_however_it_ends(tether, crash):
    group = tether.submit(*group_file(tether, STACK))
    tether("add", group, "--", "true")
    tether("add", group, "--name", "bad", "--", *sh(f"{gate()}; exit 3"))
    crash()
    tether.open_gate()
    await_task(tether, group, "true", state="succeeded")
    await_task(tether, group, "bad", state="failed", exit_code=3)
    await_task(tether, group, "web", state="running")
    assert (tether.status(group)["state"], tether.status(group)["cause"]) == ("running", None)


def test_an_added_task_gets_the_groups_variables_that_its_adder_lacks(tether):
    write(tether, ".env", "FILE=file\nBOTH=group\n")
    write(tether, "Procfile", "a: sleep 600\nb: sleep 600\n")
    group = tether.submit("-f", "Procfile", "-e", "FLAG=flag", env={"SHELLS": "shell"})
    script = 'echo "$FILE $FLAG $SHELLS $BOTH ${PS-unset}" > trace'
    tether("add", group, "--", *sh(script), env={"BOTH": "adder"})
    assert await_lines(tether, 1) == ["file flag shell adder unset"]


def test_restart_of_one_service_of_an_ended_stack_brings_back_all(tether):
    tether("interrupt", tether.submit(*group_file(tether, STACK, name="dev")))
    tether.wait(1, 130)
    result = tether("restart", "dev/web")
    assert (
        result.err
        == "tether: group 1 had ended, so it runs again as group 2, with db, web, worker\n"
    )
    assert list(tether.task_states(int(result.out))) == list(STACK)


def test_restart_of_one_job_says_what_it_leaves_out(tether):
    tether("run", *group_file(tether, STACK | {"test": {"command": "true", "after": "db"}}))
    assert "with db, test; left out: web, worker" in tether("restart", "1/test").err


def test_restart_waits_for_the_newest_group_that_it_came_after(tether, crash):
    extract = sh(f"[ -e fixed ] && {gate()} && echo extract >> trace")
    tether("run", "--name", "extract", "--", *extract, code=1)
    tether.wait(
        tether.submit("--name", "load", "--after", "extract", "--", *sh("echo load >> trace")), 130
    )
    assert (
        'after "extract", which failed; first run `tether restart 1`'
        in tether("restart", "load", code=1).err
    )
    tether.open_gate("fixed")
    tether("restart", "extract")
    crash()
    load = int(tether("restart", "load").out)
    assert tether.status(load)["waiting_for"] == "group 3"
    tether.open_gate()
    tether.wait(load)
    assert lines(tether) == ["extract", "load"]
    for group in (1, 3):
        tether("rm", group)
    tether.wait(int(tether("restart", "load").out))


def test_restart_refuses_to_run_after_an_unnamed_group_that_failed(tether):
    tether("run", "--", "false", code=1)
    tether.wait(tether.submit("--after", 1, "--", "true"), 130)
    assert "after group 1, which failed" in tether("restart", 2, code=1).err


@pytest.mark.parametrize(
    "before", ["true && ", "cd .; ", ". ./activate && ", "source activate && "]
)
def test_a_signal_reaches_the_server_that_ends_a_list(tether, before):
    write(tether, "activate", "export READY=yes\n")
    write(
        tether,
        "server.sh",
        "trap 'echo HUP >> trace' HUP; echo $$ > pid; while :; do sleep 0.02; done",
    )
    group = tether.submit("-f", write(tether, "Procfile", f"web: {before}sh server.sh\n"))
    server = tether.announced()
    tether("signal", f"{group}/web", signal.SIGHUP.name)
    assert await_lines(tether, 1) == ["HUP"]
    assert await_task(tether, group, "web", state="running")["pid"] == server.pid


def test_what_only_bash_can_run_is_run_by_it(tether):
    write(tether, "lib.sh", "greet() { echo hello $1; }\n")
    tasks = {"a": {"command": "source lib.sh && [[ -e lib.sh ]] && greet you"}}
    assert tether("run", *group_file(tether, tasks)).out == "hello you\n"
    assert tether(
        "run", "--each", write(tether, "items", "source lib.sh; greet me\n")
    ).out.endswith("hello me\n")
