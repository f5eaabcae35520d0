"""The Python client in a program that forks, or has multiprocessing's or PyTorch's workers."""

import pytest

from support import need_tool
from support.python import Python


def finish(tether, python, group):
    status = tether.wait(group, code=None)
    lines = python.output(group)
    assert status["state"] == "succeeded", status
    return lines


def test_a_child_that_unwinds_and_exits_touches_nothing_of_its_parents(tether, each_python):
    group = each_python.submit("""
        import pickle
        os.mkdir("scratch")
        with (
            Member.join() as m,
            m.add_path("scratch"),
            m.add_resource("r", lambda cause: say("callback")),
            m.lock("held") as lock,
            m.stall_guard("across", 1, warn_only=True) as guard,
        ):
            if os.fork() == 0:
                for use in (m.wait, m.beat, m.throw_if_stopped, lambda: m.lock("x")):
                    with refused("failed_precondition", "a fork does not inherit"):
                        use()
                sys.exit(3)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
            status = m.group.status()
            assert [member.id for member in status.members] == [m.id]
            assert {resource.state for resource in status.resources} == {"held"}
            assert [x.fence for x in Client().locks()] == [lock.fence]
            assert os.path.isdir("scratch")
            until(lambda: guard.expired)
            try:
                pickle.dumps(m)
            except TypeError as error:
                say(error)
    """)
    assert finish(tether, each_python, group) == [
        "a tether.Member is one process; call Member.join() in the other"
    ]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_workers_join_by_themselves(tether, each_python, method):
    group = each_python.submit(f"""
        import multiprocessing

        def work(group):
            with Member.join() as m:
                m.lock("shared").release()
                assert m.id in [member.id for member in group.status().members]
                return m.id

        def be_refused():
            with Member.without_group() as m:
                m.lock("parent's", timeout=0)

        if __name__ == "__main__":
            with Member.join() as m, m.lock("parent's"):
                pool = multiprocessing.get_context("{method}").Pool(2, maxtasksperchild=2)
                ids = pool.map(work, [m.group] * 6, chunksize=1)
                with refused("deadline_exceeded"):
                    pool.apply(be_refused)
                pool.close()
                pool.join()
                say(len({{m.id, *ids}}), len(Client().locks()))
    """)
    assert finish(tether, each_python, group) == ["7 1"]


@pytest.mark.parametrize("fork_support", ["0", "1"])
def test_many_forks_amid_calls_on_other_threads(tether, each_python, fork_support):
    script = """
        def child(depth):
            signal.alarm(50)
            with Member.join() as own:
                own.lock("busy").release()
                if depth:
                    fork(depth - 1)
                own.group.summary()

        def fork(depth):
            if (pid := os.fork()) == 0:
                child(depth)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0

        def lock(stop):
            while not stop.wait(0.005):
                m.lock("busy").release()

        def follow(stop):
            for event in m.group.events(follow=True):
                seen.append(event.seq)
                if event.type == "task_added":
                    return

        seen = []
        with Member.join() as m:
            m.spawn("lock", lock)
            follower = m.spawn("follow", follow)
            for round in range(15):
                fork(depth=round % 5 == 0)
            m.group.add(TaskSpec(command=["true"]))
            follower.join()
            assert seen == [event.seq for event in m.group.events()][: len(seen)]
    """
    options = ["-e", f"GRPC_ENABLE_FORK_SUPPORT={fork_support}"]
    finish(tether, each_python, each_python.submit(script, *options))


def test_a_member_that_forks_without_rest_still_hears_of_the_stop(tether, each_python):
    script = """
        with Member.join() as m:
            announce()
            while not m.stopped:
                if os.fork() == 0:
                    os._exit(0)
                os.wait()
            say("heard")
    """
    group = each_python.submit(script, "--grace", "1m")
    tether.announced()
    tether("interrupt", group)
    assert each_python.output(group) == ["heard"]


def test_a_child_works_though_its_parent_was_connecting_to_a_deaf_daemon(each_python):
    each_python.run("""
        import socket
        deaf = socket.socket(socket.AF_UNIX)
        deaf.bind("deaf.sock")
        deaf.listen()
        threading.Thread(target=Client("unix:deaf.sock").group(1).wait, daemon=True).start()
        while not (peer := deaf.accept()[0]).recv(1):
            pass
        if os.fork() == 0:
            os._exit(len(Client().list()))
        assert os.wait()[1] == 0
    """)


def test_a_child_is_told_why_it_cannot_join_when_its_parent_has_a_channel_of_its_own(
    tether, each_python
):
    script = """
        import grpc
        with Member.join() as m, grpc.insecure_channel(os.environ["TETHER_ADDRESS"]) as channel:
            channel.unary_unary("/tether.v1.TetherService/GetDaemon")(b"")
            if os.fork() == 0:
                with refused("failed_precondition", "forkserver"):
                    Member.join()
                os._exit(0)
            assert os.wait()[1] == 0
            m.lock("parent goes on").release()
    """
    # gRPC's own handlers would otherwise write to stderr.
    finish(tether, each_python, each_python.submit(script, "-e", "GRPC_ENABLE_FORK_SUPPORT=0"))


def test_data_loader_workers_join_in_each_epoch(tether, site):
    python = Python(tether, need_tool("python"), site)
    group = python.submit("""
        from torch.utils.data import DataLoader

        class Shards:
            def __len__(self):
                return 6

            def __getitem__(self, index):
                with member.lock("shards"):
                    return member.id

        def join(worker):
            global member
            member = Member.join()

        with Member.join() as member, member.stall_guard("epochs", 600):
            loader = DataLoader(Shards(), num_workers=2, worker_init_fn=join)
            ids = {batch.item() for epoch in range(3) for batch in loader}
            say(len(ids - {member.id}), member.stopped)
    """)
    tether.wait(group)
    assert tether("logs", group, "--stdout").out == "6 False\n"
