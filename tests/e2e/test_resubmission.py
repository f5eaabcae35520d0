"""`tether restart` of what has ended: the failed items of a batch, and chains of groups."""

import signal

from support import announce, gate, sh
from support.stacks import lines
from support.terminal import Terminal


def failed_batch(tether, then=":"):
    """Of its six items, 1, 3 and 4 fail until a file has their name."""
    (tether.folder / "items").write_text("ok\nb\nok\nd\ne\nok\n")
    script = f'[ $1 = ok ] && exit; [ -e $1 ] || exit 3; echo "$TETHER_TASK $1"; {then}'
    options = ["--name", "batch", "--each", "items", "-k", "-j", 6]
    tether("run", *options, "--", *sh(script), "sh", code=3)


def step(tether, name, *after):
    """It notes that it ran, and fails while the file NAME.broken is there."""
    options = [word for group in after for word in ("--after", group)]
    return tether.submit(*options, "--", *sh(f"echo {name} >> trace; [ ! -e {name}.broken ]"))


def test_failed_items_keep_their_numbers_until_none_is_left(tether, crash):
    failed_batch(tether)
    tether.open_gate("d")
    result = tether("restart", "--failed", "--foreground", "batch", code=3)
    assert result.out == "[job.3] job.3 d\n"
    assert "job.4: e (exited with code 3)" in result.err
    assert result.err.endswith("tether restart --failed 2\n")
    crash()
    assert tether.task_states(2) == {"job.1": "failed", "job.3": "succeeded", "job.4": "failed"}
    assert tether("logs", "2/job.3").out == "job.3 d\n"
    tether("logs", "2/job.0", code=1)
    for name in "be":
        tether.open_gate(name)
    result = tether("restart", "--failed", "--foreground", "-q", "--raw", "-j", 1, "batch")
    assert (result.out, result.err) == ("job.1 b\njob.4 e\n", "")
    assert "nothing to restart" in tether("restart", "--failed", "--foreground", "batch").err
    assert tether("restart", "--failed", "batch").out == "3\n"
    assert len(tether.groups()) == 3


def test_restart_and_wait_show_the_progress_of_a_batch_with_its_new_j(tether):
    failed_batch(tether, then=f"[ $1 = b ] || {gate()}")
    for name in "bde":
        tether.open_gate(name)
    restart = Terminal(tether, "tether", "restart", "--failed", "--foreground", "-j", 1, 1)
    restart.expect(rb"1/3 done \(33%\), 1 running")
    waiter = Terminal(tether, "tether", "wait", 2)
    waiter.expect(rb"1/3 done \(33%\), 1 running")
    for option in ("--foreground", "-j2"):
        assert "has not ended" in tether("restart", option, 2, code=None).err
    tether.open_gate()
    restart.finish()
    assert waiter.finish().endswith(b"\r\x1b[K")


def test_a_restart_in_the_foreground_ends_with_its_command(tether):
    failed_batch(tether, then=f"{announce()}; exec sleep 1000")
    tether.open_gate("b")
    restart = tether.start("restart", "--foreground", "1/job.1")
    task = tether.announced()
    restart.signal(signal.SIGKILL)
    task.await_exit()
    tether.wait(2, 130)


def test_a_chain_runs_again_from_where_it_broke(tether, crash):
    for name in ("b.broken", "c.broken"):
        tether.open_gate(name)
    b = step(tether, "b", step(tether, "a"))
    last = step(tether, "d", step(tether, "c", b), b)
    tether.wait(last, 130)
    assert f"tether restart --chain {b}" in tether("restart", 3, code=1).err
    (tether.folder / "b.broken").unlink()
    crash()
    assert tether("restart", "--chain", b).out.split() == ["5", "6", "7"]
    tether.wait(7, 130)
    (tether.folder / "c.broken").unlink()
    result = tether("restart", "--chain", "--failed", 1)
    assert "group 5 is left as it is: succeeded" in result.err
    tether("wait", *result.out.split())
    assert lines(tether) == ["a", "b", "b", "c", "c", "d"]
    tether("wait", *tether("restart", "--chain", "--failed", 1).out.split())
    assert len(tether.groups()) == 9


def test_a_chain_that_could_not_finish_is_refused_whole(tether):
    for name in ("a.broken", "b.broken"):
        tether.open_gate(name)
    a, b = step(tether, "a"), step(tether, "b")
    tether("wait", step(tether, "c", a, b), a, b, code=130)
    assert f"after group {b}, which failed" in tether("restart", "--chain", a, code=1).err
    assert len(tether.groups()) == 3
    for name in ("a.broken", "b.broken"):
        (tether.folder / name).unlink()
    tether("wait", *tether("restart", "--chain", a, b).out.split())
    assert lines(tether)[4:] == ["c"]
    for misuse in (["--foreground", a], ["-j2", a], ["1/main"]):
        tether("restart", "--chain", *misuse, code=2)


def test_a_repeat_of_the_request_for_a_chain_submits_nothing_twice(tether, api):
    tether.open_gate("a.broken")
    tether.wait(step(tether, "b", step(tether, "a")), 130)
    for _ in range(2):
        links = api.RestartChain(groups=["1"], request_id="once").links
        assert [(link.id, link.new_id) for link in links] == [(1, 3), (2, 4)]
        tether.wait(4, 130)
