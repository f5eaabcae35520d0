"""Restarts of tasks and of groups, by policy and by `tether restart`."""

import re
import signal
from datetime import datetime
from itertools import pairwise

import pytest

from support import announce, gate, py, sh, wait_for
from support.stacks import await_lines, await_task, group_file, lines, service, task

NOTE = "echo $TETHER_TASK $TETHER_ATTEMPT >> trace"


def await_event(tether, group, kind):
    wait_for(lambda: any(event["type"] == kind for event in tether.events(group)), kind)


def test_a_task_is_retried_and_each_attempt_keeps_its_log_and_cause(tether, crash):
    script = f"echo try $TETHER_ATTEMPT; [ $TETHER_ATTEMPT = 2 ] && {gate()}; exit $TETHER_ATTEMPT"
    group = tether.submit("--retries", 2, "--", *sh(script))
    await_task(tether, group, "main", attempt=2, state="running")
    crash()
    tether.open_gate()
    (main,) = tether.wait(group, 3)["tasks"]
    assert [earlier["cause"]["exit_code"] for earlier in main["earlier_attempts"]] == [1, 2]
    for attempt in (1, 2, 3):
        assert tether("logs", group, "--attempt", attempt).out == f"try {attempt}\n"


def test_run_shows_all_attempts_and_tells_of_the_restart_unless_quiet(tether):
    command = ["--retries", 5, "--", *sh("echo $TETHER_ATTEMPT; [ $TETHER_ATTEMPT = 2 ]")]
    result = tether("run", *command)
    assert result.out == "1\n2\n"
    assert result.err.startswith("tether: ") and "main" in result.err
    assert tether("run", "-q", *command).err == ""


def test_the_delay_doubles(tether):
    keys = {"command": "false", "restart": "on-failure", "max_restarts": 3, "restart_delay": 0.1}
    tether("run", *group_file(tether, {"a": keys}), code=1)
    starts = [event for event in tether.events(1) if event["type"] == "task_started"]
    times = [datetime.fromisoformat(event["time"]) for event in starts]
    gaps = [(after - before).total_seconds() for before, after in pairwise(times)]
    assert all(gap > least for gap, least in zip(gaps, (0.09, 0.19, 0.39), strict=True))


def test_the_count_starts_afresh_after_a_healthy_while(tether):
    script = f"{NOTE}; [ $TETHER_ATTEMPT -le 3 ] && sleep 0.6; exit 1"
    flaky = service(script, restart="on-failure", max_restarts=1, healthy_after="500ms")
    tether("run", *group_file(tether, {"s": flaky}), code=1)
    assert len(lines(tether)) >= 4


def test_always_restarts_after_a_success_too(tether):
    tasks = {
        "s": service(f"[ $TETHER_ATTEMPT = 3 ] && touch go; {NOTE}", restart="always"),
        "job": {"command": gate()},
    }
    tether("run", *group_file(tether, tasks))
    assert lines(tether)[:2] == ["s 1", "s 2"]


def test_an_attempt_starts_only_when_the_last_ones_processes_are_gone(tether, crash):
    child = f"trap 'echo told >> trace; {gate()}; echo gone >> trace; exit' TERM; touch armed"
    script = f"""
        [ $TETHER_ATTEMPT = 2 ] && exec echo second >> trace
        sh -c "{child}; while :; do sleep 0.02; done" &
        {gate("armed")}; exit 1"""
    group = tether.submit("--retries", 1, "--grace", "1h", "--", *sh(script))
    await_lines(tether, 1)
    crash()
    tether.open_gate()
    tether.wait(group)
    assert lines(tether) == ["told", "gone", "second"]


def test_an_interrupt_during_the_delay_leads_to_no_restart(tether, crash):
    keys = {"command": f"{NOTE}; false", "restart": "always", "restart_delay": "1h"}
    group = tether.submit(*group_file(tether, {"a": keys}, max_restarts=3))
    await_event(tether, group, "task_restarting")
    crash()
    tether("interrupt", group)
    assert tether.status(group)["state"] == "interrupted"
    assert lines(tether) == ["a 1"]


def test_ctrl_c_leads_to_no_restart(tether):
    script = f"trap 'exit 1' TERM; {NOTE}; {gate()}"
    run = tether.start("run", "--retries", 3, "--max-restarts", 3, "--", *sh(script))
    await_lines(tether, 1)
    run.signal(signal.SIGINT)
    run.finish(-signal.SIGINT)
    assert lines(tether) == ["main 1"]


def test_a_group_restarts_whole_with_a_fresh_port_and_torchruns_count(tether, crash):
    script = f"""
        echo $TORCHELASTIC_RESTART_COUNT $TORCHELASTIC_MAX_RESTARTS $MASTER_PORT >> trace
        [ $TETHER_ATTEMPT = 2 ] && exit
        [ $RANK = 0 ] && exec sleep 600
        {gate()}; exit 9"""
    group = tether.submit("-n", 2, "--max-restarts", 4, "--", *sh(script))
    await_lines(tether, 2)
    crash()
    tether.open_gate()
    status = tether.wait(group)
    assert (status["attempt"], status["cause"]) == (2, None)
    assert status["earlier_attempts"][0]["cause"]["task"] == "rank.1"
    first, same, second, again = (line.split() for line in lines(tether))
    assert (first, second) == (same, again)
    assert (first[:2], second[:2]) == (["0", "4"], ["1", "4"])
    assert first[2] != second[2]


def test_a_group_fails_when_its_restarts_are_used_up(tether):
    tether("run", "--max-restarts", 2, "--", *sh(f"{NOTE}; exit 6"), code=6)
    assert lines(tether) == ["main 1", "main 2", "main 3"]


def test_restart_of_a_live_task_fails_nothing_and_spares_the_rest(tether, crash):
    tasks = {"s": service(f"{NOTE}; exec sleep 600"), "job": {"command": gate()}}
    group = tether.submit(*group_file(tether, tasks))
    await_lines(tether, 1)
    assert tether("restart", f"{group}/s").out == ""
    crash()
    assert await_lines(tether, 2) == ["s 1", "s 2"]
    tether.open_gate()
    assert [found["attempt"] for found in tether.wait(group)["tasks"]] == [2, 1]


def test_restart_of_a_live_group_keeps_its_id(tether, crash):
    group = tether.submit("--", *sh(f"{NOTE}; {gate()}"))
    await_lines(tether, 1)
    assert tether("restart", group, "--json").json == {"id": group}
    crash()
    assert await_lines(tether, 2) == ["main 1", "main 2"]
    tether.open_gate()
    tether.wait(group)


def test_restarting_a_task_that_still_waits_runs_it_once_and_in_order(tether, crash):
    tasks = {
        "db": service("sleep 600", ready={"command": "test -e go"}),
        "job": {"command": "test -e go && echo ran >> trace", "after": ["db"]},
    }
    group = tether.submit(*group_file(tether, tasks))
    tether("restart", f"{group}/job")
    crash()
    tether("restart", f"{group}/job")
    assert task(tether, group, "job")["state"] == "pending"
    tether.open_gate()
    tether.wait(group)
    assert lines(tether) == ["ran"]


def test_an_ended_group_is_submitted_again_with_its_own_surroundings(tether, crash):
    command = py("import os; print(os.environ['WHO'], file=open('trace', 'a'))")
    tether("run", "--name", "once", "--", *command, env={"WHO": "first"})
    crash()
    again = int(tether("restart", "once", env={"WHO": "second"}, cwd="/").out)
    assert (again, tether.wait(again)["name"]) == (2, "once")
    assert lines(tether) == ["first", "first"]


def test_restart_of_what_is_not_there_is_refused(tether):
    tether("run", "--", "true")
    assert "9" in tether("restart", 9, code=1).err
    assert "nope" in tether("restart", "1/nope", code=1).err
    tether("restart", "--failed", "1/nope", code=1)


def test_whoever_runs_a_group_gets_the_notices_from_before_it_asked_for_output(tether, api):
    spec = api.spec("false", max_restarts=1)
    spec["tasks"][0] |= {"restart": "RESTART_POLICY_ON_FAILURE", "max_restarts": 1}
    group = api.Submit(spec=spec, attached=True, hold_output=True).id
    tether.wait(group, 1)
    answers = api.ReadLogs(target=str(group), follow=True, progress=True)
    assert [notice for answer in answers for notice in answer.notices] == [
        "main: exited with code 1; restarting in 100ms",
        "restarting all tasks, attempt 2: main: exited with code 1",
        "main: exited with code 1; restarting in 100ms",
    ]


def test_an_exit_that_asks_for_another_run_spends_no_restart(tether):
    script = f"{NOTE}; case $TETHER_ATTEMPT in 1) exit 75;; 2) exit 76;; 3) exit 1;; esac"
    tether("run", "--again-on", 75, "--again-on", 76, "--max-restarts", 1, "--", *sh(script))
    assert lines(tether) == [f"main {attempt}" for attempt in (1, 2, 3, 4)]


def test_all_ranks_run_again_when_one_asks(tether):
    script = f"""{NOTE}; [ $TETHER_ATTEMPT = 2 ] && exit
        [ $RANK = 0 ] && {{ touch go; exec sleep 600; }}; {gate()}; exit 75"""
    tether("run", "-n", 2, "--again-on", 75, "--", *sh(script))
    assert sorted(lines(tether)) == ["rank.0 1", "rank.0 2", "rank.1 1", "rank.1 2"]


@pytest.mark.parametrize("code", [0, 256, "x"])
def test_again_on_takes_only_the_codes_of_failures(tether, code):
    assert "--again-on" in tether("run", "--again-on", code, "--", "true", code=125).err


FAILS_ALIKE = py("import os; raise ValueError(f'bad {object()} in process {os.getpid()}')")


@pytest.mark.parametrize("option", ["--max-restarts", "--retries"])
def test_like_errors_end_the_restarts_at_their_limit(tether, option):
    summary = tether("run", option, 9, "--max-same-failures", 3, "--", *FAILS_ALIKE, code=1).err
    assert "3 attempts, and all failed alike, which is the limit of max-same-failures" in summary
    assert tether.status(1)["tasks"][0]["attempt"] == 3


@pytest.mark.parametrize("option", ["--max-restarts", "--retries"])
def test_the_summary_says_that_the_attempts_were_alike(tether, option):
    summary = tether("run", option, 2, "--", *FAILS_ALIKE, code=1).err
    assert summary.endswith("3 attempts, and all failed alike\n")


def test_why_names_the_item_and_keeps_the_restart_that_set_the_failure_off(tether):
    (tether.folder / "items").write_text("".join(f"shard-{n}\n" for n in range(60)))
    script = f"""case $1:$TETHER_ATTEMPT in
        shard-30:1) {announce()}; exec sleep 600;; shard-30:2) exit 3;;
        *:1) exit $((75 + ${{1#*-}} % 2));; esac"""
    options = ["--each", "items", "-j", 1, "-k", "--again-on", 75, "--again-on", 76]
    group = tether.submit(*options, "--", *sh(script), "sh")
    tether.announced()
    tether("restart", f"{group}/job.30")
    tether.wait(group, 3)
    causes, timeline = tether("why", group).out.split("Timeline")
    assert re.search(r"item +shard-30\n", causes)
    assert re.search(r"job\.30 +restarting: on request", timeline) and "more; see" in timeline


def test_restart_takes_several_targets_and_goes_on_past_a_wrong_one(tether):
    group = tether.submit("-n", 3, "--", "sleep", 600)
    targets = [f"{group}/{task}" for task in ("rank.0", "nobody", "rank.2")]
    assert "nobody" in tether("restart", *targets, code=1).err
    wait_for(
        lambda: [task["attempt"] for task in tether.status(group)["tasks"]] == [2, 1, 2],
        "two restarts",
    )
