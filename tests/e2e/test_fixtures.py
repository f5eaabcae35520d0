"""Today's programs open a home that an earlier version of each format left behind."""

import json
import shutil

import pytest

from support import ROOT

FIXTURES = sorted((ROOT / "tests/fixtures").glob("v*"))


@pytest.fixture(params=FIXTURES, ids=lambda folder: folder.name)
def old(request, tether):
    """The fixture's folder, with a copy of its files as the home."""
    tether.configure('[history]\nmax_age = "3650d"\n')
    shutil.copy(request.param / "state.db", tether.home)
    shutil.copytree(request.param / "groups", tether.home / "groups")
    return request.param


def cut_to(shape, value):
    """`value` without the fields that have been added since `shape` was printed."""
    if isinstance(shape, dict) and isinstance(value, dict):
        return {key: cut_to(shape[key], value[key]) for key in shape}
    if isinstance(shape, list):
        return [cut_to(*pair) for pair in zip(shape, value, strict=True)]
    return value


def test_ended_groups_and_events_are_as_they_were(tether, old):
    ended = [group for group in json.loads((old / "status.json").read_text()) if group["ended_at"]]
    assert {group["state"] for group in ended} == {"succeeded", "failed", "interrupted"}
    assert cut_to(ended, [tether.status(group["name"]) for group in ended]) == ended

    events = [json.loads(line) for line in (old / "events.jsonl").read_text().splitlines()]
    assert cut_to(events, tether.events()[: len(events)]) == events


def test_logs_keep_every_byte_and_its_stream(tether, old):
    assert tether("logs", "hello", "--stdout").stdout == b"hello\n"
    both = tether("logs", "hello")
    assert both.stdout + both.stderr == b"hello\n\xff\n"

    rotated = tether("logs", "rotated")
    assert len(rotated.out) > 32 << 10
    assert "".join(f"{n}\n" for n in range(1, 20001)).endswith(rotated.out)
    assert "dropped" in rotated.err
    assert tether("logs", "rotated", "--tail", 2).out == "19999\n20000\n"


def test_a_group_that_was_live_in_another_boot_is_lost_and_ids_go_on(tether, old):
    live = tether.wait("live", code=1)
    assert live["cause"]["kind"] == "lost"
    assert tether.task_states("live") == {"rank.0": "lost", "rank.1": "skipped"}
    assert tether("logs", "live/rank.0").out == "working\n"
    assert tether.submit("--", "true") == live["id"] + 1


@pytest.mark.parametrize("old", FIXTURES[1:], indirect=True, ids=lambda folder: folder.name)
def test_items_that_came_later_are_kept_with_their_columns(tether, old):
    again = tether("restart", "streamed").out.strip()
    tether.wait(again)
    words = tether("logs", "--keep-order", again).out.split()
    assert words[::2] == ["first", "second"]


@pytest.mark.parametrize("old", FIXTURES[2:], indirect=True, ids=lambda folder: folder.name)
def test_packed_logs_keep_their_items_and_streams(tether, old):
    assert tether("logs", "packed/job.0", "--stdout").out == "one\n"
    assert tether("logs", "packed/job.1").out == ""
    assert tether("logs", "packed/job.2", "--stdout").out == ""
    last = tether("logs", "packed/job.2", "--stderr", "--tail", 1)
    assert last.out + last.err == "three\n"
