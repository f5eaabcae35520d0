"""`tether run`: outcomes, exit codes and causes."""

import signal

import pytest

from support import announce, gate, sh, wait_for


@pytest.mark.parametrize("code", [0, 1, 42, 255])
def test_run_exits_with_the_commands_code(tether, code):
    tether("run", "--", *sh(f"exit {code}"), code=code)
    assert tether.status(1)["exit_code"] == code


def test_a_death_by_signal_gives_128_plus_its_number(tether):
    result = tether("run", "--", *sh("kill -KILL $$"), code=128 + signal.SIGKILL)
    assert "SIGKILL" in result.err
    cause = tether.status(1)["cause"]
    assert (cause["kind"], cause["signal"], cause["exit_code"]) == ("signal", "SIGKILL", None)


def test_the_first_failure_stops_the_others_and_is_the_cause(tether):
    script = f"if [ $RANK = 1 ]; then {gate()}; exit 7; fi; {announce('pid$RANK')}; exec sleep 600"
    run = tether.start("run", "-n", 3, "--", *sh(script))
    tether.announced("pid0"), tether.announced("pid2")
    tether.open_gate()

    assert "rank.1" in run.finish(7).err
    assert tether.task_processes() == []
    group = tether.status(1)
    assert (group["state"], group["first_failure"]) == ("failed", "rank.1")
    assert group["cause"].items() >= {"kind": "exit", "task": "rank.1", "exit_code": 7}.items()
    assert [task["state"] for task in group["tasks"]] == ["interrupted", "failed", "interrupted"]
    assert group["tasks"][0]["signal"] == "SIGTERM"
    tether("wait", 1, code=7)


def test_an_error_exit_that_the_stop_brings_about_is_no_failure(tether):
    script = f"""
        if [ $RANK = 0 ]; then {gate("pid")}; exit 7; fi
        trap 'exit 9' TERM; {announce()}; {gate("never")}"""
    tether("run", "-n", 2, "--", *sh(script), code=7)
    sibling = tether.status(1)["tasks"][1]
    assert (sibling["state"], sibling["exit_code"]) == ("interrupted", 9)


def test_keep_going_lets_the_others_finish_and_still_fails(tether):
    run = tether.start("run", "-k", "-n", 2, "--", *sh(f"[ $RANK = 0 ] && exit 5; {gate()}"))
    wait_for(tether.groups, "the group")
    wait_for(lambda: tether.task_states(1)["rank.0"] == "failed", "the failure")
    tether.open_gate()
    run.finish(5)
    assert tether.task_states(1) == {"rank.0": "failed", "rank.1": "succeeded"}


def test_a_task_that_succeeds_leaves_the_others_running(tether):
    group = tether.submit("-n", 2, "--", *sh(f"[ $RANK = 0 ] || {gate()}"))
    wait_for(lambda: tether.task_states(group)["rank.0"] == "succeeded", "the first to end")
    assert tether.status(group)["state"] == "running"
    tether.open_gate()
    assert tether.wait(group)["cause"] is None


@pytest.mark.parametrize("option", ["--timeout", "--task-timeout"])
@pytest.mark.parametrize("duration", ["200ms", "0.2"])
def test_a_timeout_gives_124(tether, option, duration):
    tether("run", option, duration, "--", "sleep", 600, code=124)
    group = tether.status(1)
    assert (group["state"], group["cause"]["kind"]) == ("failed", "timeout")
    assert tether.task_processes() == []


def test_a_timeout_fails_a_task_that_answers_the_stop_with_zero(tether):
    tether("run", "--timeout", "300ms", "--", *sh(f"trap 'exit 0' TERM; {gate()}"), code=124)


@pytest.mark.parametrize("duration", ["30s", "1.5m", "1h30m", "2d", "600"])
def test_a_timeout_that_is_not_reached_changes_nothing(tether, duration):
    assert tether("run", "--timeout", duration, "--", "echo", "in time").out == "in time\n"


def test_j_bounds_how_many_run_at_once(tether):
    script = f"{announce('pid$RANK')}; {gate('go$RANK')}"
    group = tether.submit("-n", 3, "-j", 2, "--", *sh(script))
    tether.announced("pid0"), tether.announced("pid1")
    assert tether.task_states(group)["rank.2"] == "pending"
    tether.open_gate("go1")
    tether.announced("pid2")
    tether.open_gate("go0"), tether.open_gate("go2")
    tether.wait(group)


def test_nothing_starts_after_a_failure(tether):
    tether("run", "-n", 3, "-j", 1, "--", *sh("echo $RANK >> ran; exit 4"), code=4)
    assert (tether.folder / "ran").read_text() == "0\n"
    assert list(tether.task_states(1).values()) == ["failed", "skipped", "skipped"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--", "no-such-program"], 127, ["no-such-program", "not found"]),
        (["--", "./no-such-program"], 127, ["./no-such-program"]),
        (["--", "./plain"], 126, ["plain", "executable"]),
        (["--", "./orphan"], 126, ["orphan", "interpreter", "/no/such/python"]),
        (["--", "./windows"], 126, ["windows", "interpreter"]),
        (["--cwd", "no-such-folder", "--", "true"], 126, ["no-such-folder"]),
    ],
)
def test_a_command_that_cannot_start_is_told_why(tether, arguments, code, words):
    (tether.folder / "plain").write_text("#!/bin/sh\n")
    for name, content in {"orphan": b"#!/no/such/python\n", "windows": b"#!/bin/sh\r\n"}.items():
        (tether.folder / name).write_bytes(content)
        (tether.folder / name).chmod(0o755)

    result = tether("run", "-q", *arguments, code=code)
    cause = tether.status(1)["cause"]
    assert cause["kind"] == "spawn"
    for word in words:
        assert word in cause["message"]
        assert word in result.err


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ([], "command"),
        (["--no-such-option", "--", "true"], "--no-such-option"),
        (["--timeout", "soon", "--", "true"], "soon"),
        (["--timeout=-5s", "--", "true"], "-5s"),
        (["--stop-signal", "SIGNOPE", "--", "true"], "SIGNOPE"),
        (["-n", "0", "--", "true"], "-n"),
        (["-e", "=value", "--", "true"], "=value"),
        (["--name", "123", "--", "true"], "123"),
        (["--name", "a/b", "--", "true"], "a/b"),
    ],
)
def test_a_misuse_of_run_gives_125_and_starts_nothing(tether, arguments, word):
    result = tether("run", *arguments, code=125)
    assert word in result.err
    assert result.out == ""
    assert tether.groups() == []


def test_options_after_the_dashes_are_the_commands(tether):
    result = tether("run", "--", "printf", "%s|", "--json", "-n", "--", "--help", "[a,b]")
    assert result.out == "--json|-n|--|--help|[a,b]|"


def test_quiet_run_says_nothing_of_its_own(tether):
    result = tether("run", "-q", "-n", 2, "--", "true")
    assert (result.out, result.err) == ("", "")
