"""`tether logs` and `--log-dir`."""

import json
import re
import sys

import pytest

from support import gate, py, sh, wait_for


def test_following_starts_at_the_beginning_and_ends_with_the_group(tether):
    group = tether.submit("--", *sh(f"echo before; {gate()}; echo after; exit 3"))
    follower = tether.start("logs", "-f", group)
    follower.await_output(b"before\n")
    assert tether("logs", group).out == "before\n"
    tether.open_gate()
    assert follower.finish().out == "before\nafter\n"
    assert tether("logs", "-f", group).out == "before\nafter\n"


def test_following_takes_in_a_task_that_is_added(tether):
    group = tether.submit("-n", 2, "--", *sh(f"echo up; {gate()}"))
    follower = tether.start("logs", "-f", group)
    follower.await_output(b"up\n")
    tether("add", group, "--name", "late", "--", "echo", "here")
    follower.await_output(b"[late] here\n")


def test_logs_of_several_tasks_are_in_time_order(tether):
    script = f"""
        if [ $RANK = 1 ]; then echo 1; {gate("go3")}; echo 3; else {gate("go2")}; echo 2; fi"""
    run = tether.start("run", "-n", 2, "--", *sh(script))
    for line, next_gate in ((b"] 1\n", "go2"), (b"] 2\n", "go3")):
        run.await_output(line)
        tether.open_gate(next_gate)
    assert run.finish().out == tether("logs", 1).out == "[rank.1] 1\n[rank.0] 2\n[rank.1] 3\n"
    assert tether("logs", "1/rank.1").out == "1\n3\n"


def test_one_stream_can_be_picked(tether):
    tether("run", "--", *sh("echo out; echo err >&2"))
    only_out, only_err = tether("logs", 1, "--stdout"), tether("logs", 1, "--stderr")
    assert only_out.out + only_out.err == "out\n"
    assert only_err.out + only_err.err == "err\n"


def test_tail_gives_whole_lines_of_a_megabyte_of_korean(tether):
    tether("run", "--", *py("for n in range(10_000): print(n, '다람쥐 헌 쳇바퀴에 타고파' * 3)"))
    expected = "".join(f"{n} {'다람쥐 헌 쳇바퀴에 타고파' * 3}\n" for n in (9997, 9998, 9999))
    assert tether("logs", 1, "--tail", 3).stdout == expected.encode()


@pytest.mark.parametrize(("count", "tail"), [(0, ""), (1, "c"), (2, "\nc"), (99, "a\n\nc")])
def test_tail_counts_empty_and_unfinished_lines(tether, count, tail):
    tether("run", "--", "printf", "a\\n\\nc")
    assert tether("logs", 1, "--tail", count).out == tail


def test_timestamps_go_before_each_line(tether):
    tether("run", "--", "printf", "one\\ntwo\\n")
    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z"
    assert re.fullmatch(f"{stamp} one\n{stamp} two\n", tether("logs", 1, "--timestamps").out)


def test_an_unknown_task_is_named(tether):
    tether("run", "--", "true")
    assert "nobody" in tether("logs", "1/nobody", code=1).err


@pytest.mark.parametrize("command", ["run", "submit"])
def test_log_dir_has_a_plain_log_for_each_task_and_a_report(tether, command):
    script = "printf 'out %s\\377\\n' $RANK; [ $RANK = 0 ] || { echo err >&2; exit 6; }"
    tether(command, "-k", "-n", 2, "--log-dir", "new/logs", "--", *sh(script), code=None)
    if command == "submit":
        tether("wait", 1, code=6)
    folder = tether.folder / "new/logs"
    assert sorted(file.name for file in folder.iterdir()) == [
        "rank.0.log",
        "rank.1.log",
        "report.json",
    ]
    assert (folder / "rank.0.log").read_bytes() == b"out 0\xff\n"
    assert sorted((folder / "rank.1.log").read_bytes().splitlines()) == [b"err", b"out 1\xff"]
    report, status = json.loads((folder / "report.json").read_text()), tether.status(1)
    for field in ("id", "state", "exit_code", "cause", "tasks"):
        assert report[field] == status[field]


def test_a_log_dir_that_cannot_be_made_is_named(tether):
    (tether.folder / "taken").touch()
    result = tether("run", "--log-dir", "taken/logs", "--", "true", code=None)
    assert result.code != 0
    assert "taken/logs" in result.err


def test_the_logs_of_a_batch_too_large_for_one_turn_of_the_loop_are_whole(tether):
    items = [str(number) for number in range(2100)]
    (tether.folder / "items").write_text("\n".join(items))
    group = tether.submit("--each", "items", "-j", 4, "--", "echo")
    followed = tether("logs", "-f", group, patience=300)
    for result in (followed, tether("logs", group)):
        assert sorted((line.split()[-1] for line in result.out.splitlines()), key=int) == items


def test_several_targets_are_merged_in_time_order_and_each_task_comes_once(tether):
    script = f"echo a$RANK; {gate('go$RANK')}; echo b$RANK"
    one = tether.submit("--name", "one", "-n", 3, "--", *sh(script))
    wait_for(lambda: tether("logs", one).out.count("\n") == 3, "the first lines")
    follower = tether.start("logs", "-f", "one/rank.2", "one/rank.0")
    tether.open_gate("go2")
    follower.await_output(b"[rank.2] b2")
    tether("run", "--name", "two", "--", "echo", "between")
    tether.open_gate("go0")
    assert follower.finish().out.splitlines()[2:] == ["[rank.2] b2", "[rank.0] b0"]
    merged = tether("logs", "--tail", 1, "two", "one/rank.0", "one").out.splitlines()
    assert merged == ["[one/rank.1] a1", "[one/rank.2] b2", "[two/main] between", "[one/rank.0] b0"]

    result = tether("logs", "one/nobody", "nothing", "two", code=1)
    assert result.out == "[two/main] between\n"
    assert "nobody" in result.err and "nothing" in result.err


def test_fast_output_arrives_whole_through_a_larger_pipe_that_shrinks_afterwards(tether):
    script = """if True:
        import fcntl, random, sys, time
        def size(): return fcntl.fcntl(1, fcntl.F_GETPIPE_SZ)
        usual, copy, chance = size(), open("copy", "wb"), random.Random(1)
        while size() == usual or copy.tell() < 20_000_000:
            data = chance.randbytes(700_001)
            copy.write(data)
            sys.stdout.buffer.write(data)
        sys.stdout.flush()
        while size() != usual:
            time.sleep(0.05)
    """
    tether.wait(tether.submit("--", sys.executable, "-c", script))
    assert tether("logs", 1).stdout == (tether.folder / "copy").read_bytes()


@pytest.mark.parametrize(("loud", "quiet"), [(1, 2), (2, 1)])
def test_a_last_word_is_not_buried_under_the_other_streams_earlier_output(tether, loud, quiet):
    (tether.folder / "lines").write_text("progress\n" * 3_000_000)
    for _ in range(5):
        script = f"cat lines >&{loud}; echo 'ValueError: it is this' >&{quiet}; exit 1"
        group = tether.submit("--", *sh(script))
        assert tether.wait(group, code=1)["cause"]["exit_code"] == 1
        assert re.search(r"\n  ValueError: it is this\n\nTimeline", tether("why", group).out)
