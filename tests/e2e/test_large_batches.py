"""A batch leaves few files, and one that has ended is read and removed in parts."""

import contextlib
import json
import re
import sqlite3

import pytest

from support import announce, gate, wait_for

COUNT = 2100  # More than two pages of tasks.
FAILING = (7, 1500, 2099)
RETRIED = 1200


def write_items(tether, count):
    (tether.folder / "items").write_text("".join(f"{number}\n" for number in range(count)))


def files_of(tether, group=1):
    return sorted(path.name for path in (tether.home / f"groups/{group}").iterdir())


def await_files(tether, wanted):
    wait_for(lambda: files_of(tether) == wanted, f"only {wanted} to be left")


@pytest.fixture
def batch(tether):
    """It has ended, and the daemon has none of it in memory."""
    write_items(tether, COUNT)
    script = f"""echo "line $0"
        case $0 in {"|".join(map(str, FAILING))}) echo "ValueError: bad $0" >&2; exit 3;; esac
        [ $0 != {RETRIED} ] || [ $TETHER_ATTEMPT = 2 ]"""
    options = ["--name", "b", "--each", "items", "-k", "--retries", 1]
    tether("run", *options, "--", "sh", "-c", script, code=3)
    tether("daemon", "stop")


def test_every_view_of_a_large_batch_agrees_with_what_happened(tether, batch, api):
    failed = [f"job.{number}" for number in FAILING]
    page = tether("why", "b").out
    assert "job.7: ValueError: bad 7" in page and "2097 succeeded" in page
    assert re.findall(r"(job\.\d+) \(\d+\): ValueError", page) == failed[1:]
    assert "Last lines of job.7\n  line 7\n" in page and f"job.{RETRIED}, attempt 1" in page
    assert re.search(r"group +failed\n$", page)

    status = tether("status", "b", "--json").json
    assert [task["item"] for task in status["tasks"]] == [str(number) for number in range(COUNT)]
    assert [task["name"] for task in status["tasks"] if task["state"] != "succeeded"] == failed
    assert status["counts"]["succeeded"] == COUNT - 3 and len(status["resources"]) == 1
    assert tether("why", "b", "--json").json == status | {"stacks": []}

    def names(**request):
        found, token = [], ""
        while True:
            answer = api.GetGroup(group="b", troubled_only=True, page_token=token, **request)
            found += [task.name for task in answer.group.tasks]
            if not (token := answer.next_page_token):
                return found

    assert names() == names(page_size=1) == failed
    assert names(with_retried=True, page_size=2) == [failed[0], f"job.{RETRIED}", *failed[1:]]
    assert tether("logs", "b/job.2000").out == "line 2000\n"
    assert "has no task" in tether("logs", "b/job.9999", code=1).err

    # This loads the whole group, from which the next answers come.
    lines = tether("logs", "b", "--keep-order", "--stdout").out.splitlines()
    assert lines == [f"line {number}" for number in range(COUNT)]
    assert tether("status", "b", "--json").json == status
    assert tether("why", "b").out == page

    tether("rm", "b")
    assert tether.groups() == []
    wait_for(lambda: not (tether.home / "groups/1").exists(), "its folder to go")

    def rows_left():
        tether("daemon", "stop")
        with contextlib.closing(sqlite3.connect(tether.home / "state.db")) as store:
            left = store.execute("SELECT count(*) FROM tasks UNION SELECT count(*) FROM trash")
            counts = left.fetchall()
        # The next daemon goes on where this one was stopped.
        tether("run", "--", "true")
        tether("rm", "--state", "ended")
        return counts

    wait_for(lambda: rows_left() == [(0,)], "its rows to go")


def test_why_counts_the_failures_that_it_does_not_fetch(tether):
    write_items(tether, 1100)
    tether("run", "--each", "items", "-k", "--", "false", code=1)
    page = tether("why", 1).out
    assert "… 1096 more" in page and "see `tether events`" in page and "1100 failed" in page


def test_why_finds_the_failure_among_many_retries(tether):
    write_items(tether, 1100)
    script = "[ $0 != 900 ] && [ $0$TETHER_ATTEMPT -gt 601 -o $TETHER_ATTEMPT = 2 ] || expr $0 / 0"
    tether("run", "--each", "items", "-k", "--retries", 1, "--", "sh", "-c", script, code=2)
    page = tether("why", 1).out
    assert re.search(r"item +900\n", page) and "Last lines of job.900\n  expr: " in page
    assert "also failed" not in page and "… at least" in page


def test_items_leave_two_files_unless_their_logs_are_long(tether):
    (tether.folder / "items").write_text("0\n3\n100000\n5\n")
    tether("run", "--each", "items", "--", "seq")
    await_files(tether, ["items.index", "items.pack", "t2-1", "t2-1.0"])
    assert tether("logs", "1/job.0").out == ""
    assert tether("logs", "1/job.1").out == "1\n2\n3\n"
    assert tether("logs", "1/job.2", "--tail", 1).out == "100000\n"
    assert tether("logs", "1/job.3", "--tail", 2).out == "4\n5\n"


def test_an_item_without_files_does_not_run_again_under_the_next_daemon(tether, crash):
    write_items(tether, 4)
    script = f"echo $0 | tee -a trace; [ $0 != 2 ] || {{ {announce()}; {gate()}; }}"
    tether.submit("--each", "items", "-j", 1, "--", "sh", "-c", script)
    tether.announced()
    await_files(tether, ["items.index", "items.pack", "t2-1", "t2-1.0"])
    crash()
    tether.open_gate()
    tether.wait(1)
    assert (tether.folder / "trace").read_text() == "0\n1\n2\n3\n"
    assert tether("logs", 1, "--keep-order").out == "0\n1\n2\n3\n"


def test_each_item_has_its_own_socket_and_its_own_notices(tether):
    write_items(tether, 4)
    script = 'test -S "$TETHER_KEEPER" && { [ $0 != 1 ] || tether fail "item $0"; }'
    result = tether("run", "--json", "--each", "items", "-j1", "-k", "sh", "-c", script, code=None)
    states = [task["state"] for task in json.loads(result.err)["tasks"]]
    assert states == ["succeeded", "failed", "succeeded", "succeeded"]
    wait_for(lambda: not any((tether.home / "k").iterdir()), "the socket to go")
