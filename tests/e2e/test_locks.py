"""Read/write locks, through the C++ library."""

import random
import re

import pytest

from support import wait_for
from support.members import await_locks, lines, locks, member, said, start


def hold(tether, name, mode="write"):
    """A process that has the lock, until the gate of its name opens."""
    holder = start(tether, f"alone; lock l {name} {mode}; say held; gate go-{name.split('/')[0]}")
    holder.await_output(b"held")
    return holder


def probe(tether, *requests):
    script = "; ".join(f"probe {request}" for request in requests)
    return [line.split()[-1] for line in lines(start(tether, f"alone; {script}"))]


def test_a_lock_covers_the_names_below_it_and_no_others(tether):
    hold(tether, "model")
    hold(tether, "a/b")
    assert probe(tether, "model", "model/layer3 read", "/", "a", "a/b/c") == ["taken"] * 5
    assert probe(tether, "models", "mod", "ab", "a/c") == ["free"] * 4


def test_the_root_covers_every_name(tether):
    hold(tether, "/")
    assert probe(tether, "a read", "b/c") == ["taken"] * 2


def test_readers_share_a_lock_and_keep_writers_out(tether):
    hold(tether, "a", "read")
    assert probe(tether, "a read", "a/b read", "a", "a/b") == ["free", "free", "taken", "taken"]


def test_waiters_are_served_in_order_so_that_none_starves(tether):
    hold(tether, "a", "read")
    expected, waiters = [("a", "held")], []
    for mode in ("write", "read", "write"):
        waiters.append(start(tether, f"alone; lock l a {mode}; fence l"))
        expected.append(("a", "waiting"))
        await_locks(tether, *expected)
    tether.open_gate("go-a")
    fences = [int(lines(waiter)[0]) for waiter in waiters]
    assert fences == sorted(set(fences))


def test_a_lock_is_reentrant_for_its_thread_alone(tether):
    script = """alone; lock outer a; lock inner a; lock below a/b read; thread { probe a read }
        unlock outer; unlock below; thread { probe a }; unlock inner; thread { probe a }"""
    assert lines(start(tether, script)) == ["a taken", "a taken", "a free"]


def test_a_later_thread_does_not_inherit_the_lock_of_one_that_has_ended(tether):
    script = "alone; thread { lock l a }; thread { probe a }; unlock l; thread { probe a }"
    assert lines(start(tether, script)) == ["a taken", "a free"]


def test_a_wait_ends_at_its_timeout_and_leaves_no_trace(tether):
    hold(tether, "a")
    waiter = start(tether, "alone; try { lock l a write 50ms }; gate")
    waiter.await_output(b"deadline_exceeded")
    assert locks(tether) == [("a", "held")]


def test_a_timeout_holds_while_no_daemon_runs(tether):
    tether.start_daemon()
    waiter = start(tether, "alone; announce; gate; try { lock l a write 50ms }")
    tether.announced()
    tether("daemon", "stop", "--keep-tasks")
    tether.open_gate()
    assert lines(waiter)[0].startswith("deadline_exceeded")


def test_the_groups_stop_ends_a_wait_but_a_free_lock_can_still_be_had(tether):
    hold(tether, "a")
    group = tether.submit("--", *member("join; try { lock l a }; token; probe b"))
    await_locks(tether, ("a", "held"), ("a", "waiting"))
    tether("interrupt", group, "--reason", "enough")
    assert said(tether, group) == ["Stopped: interrupt [] enough", "token set", "b free"]


def test_leaving_ends_the_wait_of_the_members_thread(tether):
    hold(tether, "a")
    waiter = start(tether, "alone; spawn t { try { lock l a }; probe b }; gate; leave")
    await_locks(tether, ("a", "held"), ("a", "waiting"))
    tether.open_gate()
    assert lines(waiter) == ["Stopped: interrupt [] the member is leaving", "b free"]
    assert locks(tether) == [("a", "held")]


def test_a_lock_is_freed_when_its_holder_dies(tether):
    holder = hold(tether, "a")
    waiter = start(tether, "alone; lock l a")
    await_locks(tether, ("a", "held"), ("a", "waiting"))
    holder.close()
    waiter.finish()


def test_holders_and_waiters_outlast_the_daemon_and_fences_rise(tether):
    daemon = tether.start_daemon()
    holder = start(tether, "alone; lock l a; fence l; gate; unlock l; announce unlocked; gate end")
    await_locks(tether, ("a", "held"))
    waiter = start(tether, "alone; lock l a; fence l")
    await_locks(tether, ("a", "held"), ("a", "waiting"))
    daemon.kill()
    await_locks(tether, ("a", "held"), ("a", "waiting"))

    tether("daemon", "stop", "--keep-tasks")
    tether.open_gate()
    tether.await_file("unlocked")  # With no daemon to hear of it.
    tether("daemon", "start")
    assert int(lines(waiter)[0]) > int(holder.stdout)


@pytest.mark.parametrize("locks_again", [False, True])
def test_a_release_that_the_daemon_has_not_stored_is_repeated(tether, disk, locks_again):
    daemon = tether.start_daemon()
    again = "gate again; lock m a; unlock m; announce again;" if locks_again else ""
    start(tether, f"alone; lock l a; gate; unlock l; announce unlocked; {again} gate end")
    await_locks(tether, ("a", "held"))
    disk.fill()
    tether.open_gate()
    tether.await_file("unlocked")
    daemon.kill()
    disk.free()
    tether.open_gate("again")
    tether("daemon", "start")
    if locks_again:
        tether.await_file("again")
    await_locks(tether)


@pytest.mark.parametrize(
    ("first", "second"),
    [(("a", "b"), ("b", "a")), (("a read", "a write"), ("a read", "a write"))],
    ids=["crosswise", "upgrade"],
)
def test_a_wait_that_would_deadlock_is_refused_with_the_cycle(tether, first, second):
    refused = start(tether, f"alone; lock l {second[0]}; gate; try {{ lock m {second[1]} }}")
    wait_for(lambda: len(locks(tether)) == 1, "the first lock")
    survivor = start(tether, f"alone; lock l {first[0]}; lock m {first[1]}; say through")
    wait_for(lambda: len(locks(tether)) == 3, "the wait")
    tether.open_gate()
    (refusal,) = lines(refused)
    assert refusal.startswith("deadlock") and str(survivor.process.pid) in refusal
    assert lines(survivor) == ["through"]


def test_a_resource_is_locked_by_its_handle(tether):
    holder = start(tether, "open g; callback c; lock_resource l c; id c; wait")
    holder.await_output(b"\n")
    assert locks(tether) == [(f"resource/{int(holder.stdout)}", "held")]


def test_a_released_lock_has_no_fence_and_names_where_it_was_released(tether):
    (refusal,) = lines(start(tether, "alone; lock l a; unlock l; unlock l; try { fence l }"))
    assert re.search(r'"a" was released at \S*scripted_member\.cc:\d+$', refusal)


def test_eight_processes_lose_no_update_while_holders_and_the_daemon_are_killed(tether, request):
    chance = random.Random(request.config.getoption("--seed"))
    counter = tether.folder / "counter"
    counter.touch()

    def updates():
        return [tuple(map(int, line.split())) for line in counter.read_text().splitlines()]

    def worker():
        return start(tether, "alone; until stop { count counter }")

    tether("daemon", "start")
    workers = {(added := worker()).process.pid: added for _ in range(8)}
    for kill in range(2 * request.config.getoption("--kills")):
        goal = len(updates()) + chance.randint(1, 12)
        wait_for(lambda goal=goal: len(updates()) >= goal, "the counter to rise")
        if kill % 2 == 0:
            tether.daemon().kill()
        if kill % 2 == 1 or chance.random() < 0.3:
            holders = [lock["pid"] for lock in tether("locks", "--json").json if lock["fence"]]
            victim = next((pid for pid in holders if pid in workers), chance.choice(list(workers)))
            workers.pop(victim).close()
            added = worker()
            workers[added.process.pid] = added
    tether.open_gate("stop")
    for survivor in workers.values():
        survivor.finish()

    numbers, fences = zip(*updates(), strict=True)
    assert list(numbers) == list(range(1, len(numbers) + 1))
    assert list(fences) == sorted(set(fences))
    await_locks(tether)
