"""Groups that wait: for a slot, for another group, or for GPUs."""

import pytest

from support import gate, sh, wait_for
from support.stacks import await_lines, lines


def held(tether, name, *options, code=0):
    """Submits a group that notes its start, and ends when the gate NAME or end.ID opens."""
    opened = gate(f"{name} -o -e end.$TETHER_GROUP")
    script = f"echo {name} $CUDA_VISIBLE_DEVICES >> trace; {opened}; exit {code}"
    return tether.submit(*options, "--", *sh(script))


def quick(tether, name, *options):
    tether.open_gate(name)
    return held(tether, name, *options)


def states(tether, *groups):
    return [tether.status(group)["state"] for group in groups]


def queues(tether):
    return {queue.pop("name"): queue for queue in tether("queue", "list", "--json").json}


def test_a_queue_comes_to_be_with_one_slot_and_can_get_more(tether, crash):
    groups = [held(tether, name, "--queue", "q") for name in "abc"]
    other = quick(tether, "other", "--queue", "r")
    tether.wait(other)
    assert queues(tether)["q"] == {"slots": 1, "paused": False, "running": 1, "queued": 2}
    assert "q" in tether.status(groups[1])["waiting_for"]
    assert tether.status(groups[1])["waiting_for"] in tether("status", groups[1]).out
    tether("queue", "set", "q", "--slots", 2)
    crash()
    assert states(tether, *groups) == ["running", "running", "queued"]
    assert "q open 2 2 1" in " ".join(tether("queue", "list").out.split())
    tether.open_gate("b")
    tether.await_state(groups[2], "running")


def test_the_highest_priority_goes_first_and_ties_go_in_order(tether, crash):
    tether("queue", "pause", "q")
    for name, priority in (("low", -1), ("first", 0), ("high", 5), ("second", 0)):
        quick(tether, name, "--queue", "q", "--priority", priority)
    crash()
    assert (queues(tether)["q"]["paused"], lines(tether)) == (True, [])
    tether("queue", "resume", "q")
    tether("wait", "--queue", "q")
    assert lines(tether) == ["high", "first", "second", "low"]


def test_a_pause_lets_what_runs_finish(tether):
    running, waiting = held(tether, "a", "--queue", "q"), quick(tether, "b", "--queue", "q")
    tether("queue", "pause", "q")
    tether.open_gate("a")
    tether.wait(running)
    assert "paused" in tether.status(waiting)["waiting_for"]
    tether("wait", "--queue", "q", "--timeout", "50ms", code=124)


def test_wait_for_a_queue_covers_latecomers_and_gives_the_first_failure(tether, crash):
    held(tether, "elsewhere", code=9)
    held(tether, "b", "--queue", "q")
    waiter = tether.start("wait", "--queue", "q", "--json")

    def has_seen_one_end():
        """One group is always live. The waiter prints the first to end after it has looked."""
        oldest = min(g["id"] for g in tether.groups() if g["queue"] and not g["ended_at"])
        held(tether, "b", "--queue", "q")
        (tether.folder / f"end.{oldest}").touch()
        tether.wait(oldest)
        return waiter.stdout

    wait_for(has_seen_one_end, "the waiter to begin")
    for name, code in (("c", 4), ("d", 5)):
        held(tether, name, "--queue", "q", code=code)
    crash()
    for name in ("d", "c", "b"):
        tether.open_gate(name)
    waiter.finish(4)
    assert queues(tether)["q"]["running"] == 0
    tether("wait", "--queue", "q")


def test_misuse_of_queues_is_explained(tether):
    tether("queue", "set", "builds", "--slots", 2)
    assert 'did you mean "builds"' in tether("wait", "--queue", "build", code=125).err
    assert "not both" in tether("wait", "--queue", "builds", 1, code=125).err
    assert "needs GROUP" in tether("wait", code=125).err
    assert "--slots" in tether("queue", "set", "q", code=2).err
    assert "from 1" in tether("queue", "set", "q", "--slots", 0, code=2).err
    tether("queue", "set", "a/b", "--slots", 1, code=2)
    assert list(queues(tether)) == ["builds"]


def test_a_queued_group_can_be_interrupted(tether, crash):
    held(tether, "a", "--queue", "q")
    waiting = quick(tether, "b", "--queue", "q")
    crash()
    tether("interrupt", waiting)
    assert tether.wait(waiting, 130)["started_at"] is None
    assert tether.task_states(waiting) == {"main": "skipped"}


def test_time_in_a_queue_is_no_part_of_the_timeout(tether):
    tether("queue", "pause", "q")
    group = held(tether, "a", "--queue", "q", "--timeout", "1ms")
    tether("wait", group, "--timeout", "100ms", code=124)
    assert states(tether, group) == ["queued"]


def test_run_says_what_it_waits_for_and_logs_follow_a_queued_group(tether, crash):
    tether("queue", "pause", "q")
    run = tether.start("run", "--queue", "q", "--", "echo", "all")
    wait_for(lambda: b"queue" in run.stderr, "a word about the queue")
    follower = tether.start("logs", "-f", 1)
    crash()
    tether("queue", "resume", "q")
    assert follower.finish().out == run.finish().out == "all\n"


def test_a_folder_that_goes_while_its_group_waits_is_named(tether):
    (folder := tether.folder / "gone").mkdir()
    tether("queue", "pause", "q")
    group = tether.submit("--queue", "q", "--", "true", cwd=folder)
    folder.rmdir()
    tether("queue", "resume", "q")
    cause = tether.wait(group, None)["cause"]
    assert cause["kind"] == "spawn"
    assert str(folder) in cause["message"]


def test_a_group_starts_after_all_those_that_it_names(tether, crash):
    done = quick(tether, "done")
    tether.wait(done)
    build = held(tether, "build", "--name", "build")
    last = quick(tether, "last", "--after", done, "--after", "build")
    crash()
    assert states(tether, last) == ["queued"]
    assert f"group {build}" in tether.status(last)["waiting_for"]
    tether.open_gate("build")
    tether.wait(last)
    assert lines(tether) == ["done", "build", "last"]
    tether("submit", "--after", "nobody", "--", "true", code=1)


@pytest.mark.parametrize("how", ["fails", "is interrupted"])
def test_a_chain_ends_interrupted_when_its_first_does_not_succeed(tether, crash, how):
    first = held(tether, "a", code=3)
    second = quick(tether, "b", "--after", first)
    third = quick(tether, "c", "--after", second)
    await_lines(tether, 1)
    crash()
    tether.open_gate("a") if how == "fails" else tether("interrupt", first)
    tether.wait(first, None)
    late = quick(tether, "d", "--after", first)
    for group, awaited in ((second, first), (third, second), (late, first)):
        status = tether.wait(group, 130)
        assert (status["state"], status["cause"]["kind"]) == ("interrupted", "dependency")
        assert f"group {awaited}" in status["cause"]["message"]
    assert lines(tether) == ["a"]


@pytest.fixture
def _two_gpus(tether):
    tether.configure('gpus = ["0", "1"]\n')


@pytest.mark.usefixtures("_two_gpus")
class TestGpus:
    def test_each_group_gets_its_own_and_the_third_waits(self, tether, crash):
        groups = [held(tether, name, "--gpus", 1) for name in "abc"]
        assert sorted(await_lines(tether, 2)) == ["a 0", "b 1"]
        crash()
        assert [tether.status(g)["tasks"][0]["gpus"] for g in groups] == [["0"], ["1"], []]
        assert "GPU" in tether.status(groups[2])["waiting_for"]
        tether.open_gate("b")
        assert await_lines(tether, 3)[2] == "c 1"

    def test_replicas_share_a_list_and_get_all_or_nothing(self, tether):
        held(tether, "a", "--gpus", 1)
        await_lines(tether, 1)
        pair = quick(tether, "pair", "-n", 2, "--gpus", 1)
        assert set(tether.task_states(pair).values()) == {"pending"}
        tether.open_gate("a")
        assert [task["gpus"] for task in tether.wait(pair)["tasks"]] == [["0"], ["1"]]
        assert lines(tether)[1:] == ["pair 0,1"] * 2

    def test_a_big_request_is_not_starved_by_small_ones(self, tether, crash):
        held(tether, "a", "--gpus", 1)
        quick(tether, "big", "--gpus", 2)
        small = quick(tether, "small", "--gpus", 1)
        crash()
        assert states(tether, small) == ["queued"]
        tether.open_gate("a")
        tether.wait(small)
        assert [line.split()[0] for line in lines(tether)] == ["a", "big", "small"]

    def test_they_are_handed_on_only_when_the_processes_are_gone(self, tether, crash):
        child = f"trap 'echo told >> trace; {gate()}; echo gone >> trace; exit' TERM; touch armed"
        script = f'sh -c "{child}; while :; do sleep 0.02; done" & {gate("armed")}'
        tether.submit("--gpus", 2, "--grace", "1h", "--", *sh(script))
        following = quick(tether, "next", "--gpus", 1)
        await_lines(tether, 1)
        crash()
        assert states(tether, following) == ["queued"]
        tether.open_gate()
        tether.wait(following)
        assert lines(tether) == ["told", "gone", "next 0"]

    def test_a_request_that_can_never_fit_is_refused(self, tether):
        for options in (["--gpus", 3], ["--gpus", 1, "-n", 3]):
            result = tether("submit", *options, "--", "true", code=None)
            assert result.code != 0
            assert "GPU" in result.err
        assert tether.groups() == []

    def test_items_that_run_at_once_never_share_one(self, tether):
        (tether.folder / "items").write_text("x\n" * 8)
        script = "d=lock.$CUDA_VISIBLE_DEVICES; mkdir $d && echo $d >> trace && rmdir $d"
        tether("run", "--each", "items", "-j", 2, "--gpus", 1, "--", *sh(script))
        assert set(lines(tether)) == {"lock.0", "lock.1"}
