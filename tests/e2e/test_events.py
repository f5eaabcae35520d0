"""`tether events`."""

import json

from support import gate, sh


def test_a_groups_events_tell_its_life_in_order(tether):
    tether("run", "--", "false", code=1)
    story = [(event["type"], event["task"]) for event in tether.events(1)]
    milestones = [
        ("group_submitted", None),
        ("task_started", "main"),
        ("task_ended", "main"),
        ("group_ended", None),
    ]
    assert [event for event in story if event in milestones] == milestones
    assert tether.events(1)[-1]["state"] == "failed"
    assert len(tether("events", 1).out.splitlines()) >= len(story)


def test_events_are_numbered_without_gaps_across_groups_and_daemons(tether):
    tether("run", "-n", 3, "--", "true")
    tether("daemon", "stop")
    tether("run", "--", "true")
    events = tether.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert tether.events(1) + tether.events(2) == events
    assert tether.events("--since", 4) == events[4:]


def test_following_a_group_ends_with_it(tether):
    group = tether.submit("--", *sh(gate()))
    follower = tether.start("events", group, "-f", "--json")
    follower.await_output(b"task_started")
    tether.open_gate()
    assert list(map(json.loads, follower.finish().out.splitlines())) == tether.events(group)


def test_following_everything_shows_later_groups(tether):
    tether("run", "--", "true")
    follower = tether.start("events", "-f", "--json")
    follower.await_output(b"group_ended")
    tether("interrupt", tether.submit("--", "sleep", 600), "--reason", "a later group")
    follower.await_output(b"a later group")
    assert follower.running
