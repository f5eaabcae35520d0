"""`--group-output` and `--keep-order`: each task's output in one piece."""

import signal
import subprocess

import pytest

from support import gate, sh, wait_for

MIB = 1 << 20


def batch(tether, items, script):
    """The words for a batch that runs all its items at once, each as $1."""
    (tether.folder / "items").write_text("".join(f"{item}\n" for item in items))
    return ["--each", "items", "-k", "-j", len(items), "--", *sh(script), "sh"]


def await_ends(tether, count):
    def ended():
        return sum(
            group["counts"]["succeeded"] + group["counts"]["failed"] for group in tether.groups()
        )

    wait_for(lambda: ended() == count, f"{count} tasks to end")


@pytest.mark.parametrize(("option", "order"), [("--group-output", "cab"), ("--keep-order", "abc")])
def test_each_item_comes_whole_and_with_nothing_added(tether, option, order):
    script = f"printf $1; printf $1 >&2; {gate('$1')}; printf '\\r\\033[2J'; [ $1 != a ]"
    run = tether.start("run", "-q", option, *batch(tether, "abc", script))
    wait_for(tether.groups, "the group")
    follower = tether.start("logs", "-f", option, 1)
    for count, item in enumerate("cab", 1):
        tether.open_gate(item)
        await_ends(tether, count)
        if item == order[0]:
            run.await_output(item.encode())
    expected = ("".join(f"{item}\r\x1b[2J" for item in order), order)
    for result in (run.finish(1), follower.finish(), tether("logs", option, 1)):
        assert (result.out, result.err) == expected


def test_a_silent_item_holds_nothing_back_and_logs_names_what_it_leaves_out(tether):
    script = f"case $1 in silent) ;; slow) echo slow; {gate()} ;; *) echo $1 ;; esac"
    items = ["silent", "first", "slow", "last"]
    run = tether.start("run", "--keep-order", *batch(tether, items, script))
    await_ends(tether, 3)
    run.await_output(b"first\n")
    so_far = tether("logs", "--keep-order", 1)
    assert so_far.out == "first\nlast\n" and "job.2 in group 1 has not ended" in so_far.err
    assert run.stdout == b"first\n"
    tether.open_gate()
    assert run.finish().out == "first\nslow\nlast\n"


@pytest.mark.parametrize("restart", ["--retries", "--max-restarts"])
def test_only_the_last_attempt_counts(tether, restart):
    script = "echo $1$TETHER_ATTEMPT; [ $1$TETHER_ATTEMPT != b1 ]"
    words = batch(tether, "ab", script)
    result = tether("run", "--keep-order", restart, 1, *words)
    assert result.out == ("a1\nb2\n" if restart == "--retries" else "a2\nb2\n")
    assert tether("logs", 1, "--keep-order").out == result.out
    assert tether("logs", "1/job.1", "--keep-order", "--attempt", "all").out == "b1\nb2\n"


def test_an_item_may_write_more_than_a_log_keeps(tether):
    tether.configure('[limits]\nlog_size = "64K"')
    words = batch(tether, "ab", f"head -c {6 * MIB} /dev/zero | tr '\\0' $1")
    assert tether("run", "--keep-order", *words).stdout == b"a" * 6 * MIB + b"b" * 6 * MIB
    tether.wait(group := tether.submit(*words))
    assert "of output dropped" in tether("logs", "--keep-order", group, code=1).err


@pytest.mark.parametrize("option", ["--group-output", "--keep-order"])
def test_a_slow_reader_and_a_crash_of_the_daemon_lose_and_repeat_nothing(tether, option):
    words = batch(tether, "abcd", f"[ $1 != d ] || {gate()}; seq -f $1%08.0f 1000000")
    run = tether.start("run", option, *words, stdout=subprocess.PIPE)
    output = run.process.stdout.read(MIB)
    await_ends(tether, 3)  # Nobody is reading, and no task waits for that.
    tether.daemon().kill()
    tether.open_gate()
    output += run.process.stdout.read()
    run.finish()
    order = output[::10_000_000].decode()
    assert (order if option == "--keep-order" else "".join(sorted(order))) == "abcd"
    one = b"".join(b"@%08d\n" % number for number in range(1, 1_000_001))
    is_right = output == b"".join(one.replace(b"@", item.encode()) for item in order)
    assert is_right


def test_an_interrupt_gives_what_has_been_written(tether):
    words = batch(tether, "abc", f"echo $1; echo > $1; [ $1 != a ] || {gate()}")
    run = tether.start("run", "--keep-order", *words)
    await_ends(tether, 2)
    tether.await_file("a")
    run.signal(signal.SIGINT)
    assert run.finish(-signal.SIGINT).out == "a\nb\nc\n"


def test_a_closed_pipe_ends_the_batch(tether):
    words = batch(tether, "ab", f"echo $1; [ $1 = a ] || {gate()}")
    run = tether.start("run", "--keep-order", *words, stdout=subprocess.PIPE)
    assert run.process.stdout.readline() == b"a\n"
    run.process.stdout.close()
    run.finish(-signal.SIGPIPE)
    assert tether.status(1)["state"] == "interrupted"


def test_replicas_and_several_targets_come_whole_too(tether):
    script = sh("echo out$RANK; echo err$RANK >&2; echo end$RANK")
    joined = tether("run", "-n", 2, "--keep-order", "--", *script, stderr=subprocess.STDOUT)
    assert joined.out == "out0\nerr0\nend0\nout1\nerr1\nend1\n"
    assert tether("logs", "--keep-order", "--tail", 1, "1/rank.1", "1/rank.0").out == "end1\nend0\n"


def test_a_batch_of_many_turns_is_in_order(tether):
    items = "".join(f"{number}\n" for number in range(2100))
    (tether.folder / "items").write_text(items)
    run = tether("run", "--keep-order", "--each", "items", "-j", 4, "--", "echo", patience=300)
    assert run.out == tether("logs", "--keep-order", 1).out == items
