"""Commands for a whole queue, start times, and `rm` by state or age."""

import re
from datetime import UTC, datetime, timedelta

from support import gate, sh, wait_for
from support.terminal import Terminal


def ids(tether, *options):
    return [group["id"] for group in tether("status", "--json", *options).json]


def test_only_the_submission_that_creates_a_queue_says_so(tether):
    tether("queue", "set", "night", "--slots", 2)
    assert tether("submit", "--queue", "night", "--", "true").err == ""
    said = tether("submit", "--queue", "nigth", "--", "true").err
    assert said == 'tether: created the queue "nigth", with one slot; did you mean "night"?\n'
    assert tether("submit", "--queue", "nigth", "--", "true").err == ""
    assert '"day"' in tether("run", "--queue", "day", "--", "true").err
    assert tether("run", "-q", "--queue", "dusk", "--", "true").err == ""
    (tether.folder / "g.toml").write_text("name = 'g'\nqueue = 'dawn'\n[tasks.a]\ncommand = 'true'")
    assert tether("apply", "-f", "g.toml", "--dry-run").err == ""
    assert '"dawn"' in tether("apply", "-f", "g.toml").err


def test_status_shows_the_queue_and_can_keep_to_one(tether):
    tether("run", "--", "true")
    assert "QUEUE" not in tether("status").out
    tether("run", "--queue", "night", "--", "true")
    tether.submit("--queue", "day", "--", *sh(gate()))
    assert [line.split()[7] for line in tether("status").out.splitlines()] == [
        *("QUEUE", "day", "night", "-")
    ]
    assert (ids(tether, "--queue", "night"), ids(tether, "-a", "--queue", "day")) == ([2], [3])
    assert 'did you mean "night"' in tether("status", "--queue", "nigth", code=1).err
    tether("status", 1, "--queue", "day", code=2)


def test_wait_shows_progress_and_ends_with_the_command_of_each_failure(tether):
    tether("run", "--queue", "q", "--", "false", "early", code=1)
    tether.submit("--queue", "q", "--", *sh(gate()))
    failing = tether.submit("--queue", "q", "--name", "bad", "--", *sh("exit 3"))
    tether.submit("--queue", "q", "--after", failing, "--", "echo", "a\x1b[2Jb")
    terminal = Terminal(tether, "tether", "wait", "--queue", "q")
    terminal.expect(rb"0/3 done \(0%\), 1 running")
    tether.open_gate()
    said = terminal.finish(3).decode()
    assert said[said.index('queue "q" is done') :].replace("tether: ", "").splitlines()[:5] == [
        'queue "q" is done with 3 groups: 1 succeeded, 1 failed, 1 interrupted',
        "  group 3 (bad) failed with 3: sh -c 'exit 3'",
        "  group 4 never started: echo 'a\\x1b[2Jb'",
        "before this wait began, and so no part of its exit code:",
        "  group 1 failed with 1: false early",
    ]
    assert tether("wait", "-q", "--queue", "q").err == ""


def test_interrupting_a_queue_starts_nothing_and_lets_it_be_removed(tether, crash):
    other = tether.submit("--", *sh(gate()))
    tether("queue", "set", "q", "--slots", 1)
    groups = [tether.submit("--queue", "q", "--", *sh(gate())) for _ in range(3)]
    groups.append(tether.submit("--queue", "q", "--delay", "1h", "--", "true"))
    assert "4 live groups" in tether("queue", "rm", "q", code=1).err
    crash()
    assert "4 groups" in tether("interrupt", "--queue", "q", "--reason", "enough").err
    ended = [tether.status(group) for group in groups]
    assert {(g["state"], g["cause"]["message"]) for g in ended} == {("interrupted", "enough")}
    assert [g["started_at"] for g in ended[1:]] == [None] * 3
    assert tether.status(other)["state"] == "running"
    tether("queue", "rm", "q")
    crash()
    assert tether("queue", "list", "--json").json == []
    assert ids(tether, "--queue", "q") == groups[::-1]
    for command in (["queue", "rm", "q"], ["interrupt", "--queue", "q"]):
        assert 'no queue "q"' in tether(*command, code=1).err
    tether("interrupt", code=2)
    tether("interrupt", other, "--queue", "q", code=2)


def test_rm_chooses_ended_groups_by_state_age_and_queue(tether):
    for options in ([], ["--queue", "q"]):
        tether("run", *options, "--", "true")
        tether("run", *options, "--", "false", code=1)
    tether.submit("--queue", "q", "--", *sh(gate()))
    for bad in ([], ["--state", "running"], ["--state", ""], [1, "--queue", "q"], [1, "--dry-run"]):
        tether("rm", *bad, code=2)
    assert tether("rm", "--state", "failed", "--dry-run").out.splitlines() == [
        f"group {group}: failed, exit code 1: false" for group in (2, 4)
    ]
    assert "removed 0 groups" in tether("rm", "--state", "ended", "--older-than", "1h").err
    assert tether("rm", "--state", "succeeded", "--queue", "q", "--json").json == {"id": 3}
    tether("rm", "--state", "failed,interrupted")
    assert ids(tether) == [5, 1]
    tether("rm", "--older-than", "1ms")
    assert ids(tether) == [5]


def test_a_delay_outlasts_an_idle_and_a_killed_daemon_with_no_client(tether):
    tether.configure('idle_exit = "1s"')
    group = tether.submit("--delay", "2s", "--", *sh("echo ran >> trace"))
    tether.daemon().kill()
    assert tether.await_file("trace") == "ran\n"
    status = tether.wait(group)
    created, started = (datetime.fromisoformat(status[key]) for key in ("created_at", "started_at"))
    assert started - created >= timedelta(seconds=2)
    assert status["start_at"] is None


def test_a_time_is_in_the_callers_zone_and_holds_up_nobody(tether, crash):
    zone = {"TZ": "JST-9"}
    tether("daemon", "start")
    day = (datetime.now(UTC) + timedelta(days=3)).date()
    result = tether("submit", "--queue", "q", "--at", f"{day}T18:00", "--", "true", env=zone)
    assert f"group 1 starts at {day} 18:00:00, in " in result.err
    crash()
    assert tether.status(1)["start_at"] == f"{day}T09:00:00.000Z"
    for arguments in ([], [1]):
        assert re.search(f"starts at +{day} 18:00:00", tether("status", *arguments, env=zone).out)
    tether("run", "--queue", "q", "--", "true")
    run = tether.start("run", "--delay", "1h30m", "--", "true")
    wait_for(lambda: b"waits for its start time, in 1h" in run.stderr, "a word about the time")


def test_a_time_that_makes_no_sense_is_refused(tether):
    for options, words in (
        (["--at", "25:00"], "is not a time"),
        (["--at", "2020-01-01T00:00"], "has passed"),
        (["--at", "2199-01-01"], "ten years"),
        (["--at", "02:00", "--delay", "1h"], "not both"),
    ):
        assert words in tether("submit", *options, "--", "true", code=2).err
    assert not tether.has_daemon()
