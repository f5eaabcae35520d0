"""One daemon, as root, for several users. Their ids need no accounts on this machine."""

import contextlib
import json
import os
import signal
from pathlib import Path

import grpc
import pytest

from support import announce, gate, need_root, sh, wait_for
from support.api import Api, rpc_names

USERS, ADMINS, HOBBY = 61000, 61001, 61002
IDS = {"owner": 61010, "stranger": 61011, "admin": 61012, "outsider": 61013}
GROUPS = {"owner": [USERS, HOBBY], "stranger": [USERS], "admin": [USERS, ADMINS], "outsider": []}


class Host:
    def __init__(self, tether, limits=""):
        need_root()
        self.tether = tether
        tether.copy_programs()
        tether.scratch.chmod(0o755)
        tether.folder.chmod(0o777)
        tether.configure(f'[users]\ngroup = "{USERS}"\nadmin_group = "{ADMINS}"\n{limits}')
        tether.start_daemon()
        self.socket = tether.home / "tether.sock"

    def become(self, user):
        groups = ",".join(map(str, GROUPS[user]))
        ids = ["setpriv", "--reuid", IDS[user], "--regid", IDS[user]]
        return [*ids, "--groups", groups] if groups else [*ids, "--clear-groups"]

    def start(self, user, *arguments):
        address = {"TETHER_ADDRESS": f"unix:{self.socket}"}
        return self.tether.start(*arguments, via=self.become(user), env=address)

    def __call__(self, user, *arguments, code=0):
        return self.start(user, *arguments).finish(code)

    def api(self, user):
        """Through a relay that runs as that user."""
        relay = self.tether.folder / f"{user}.sock"
        self.tether.spawn(
            *self.become(user), "socat", f"UNIX-LISTEN:{relay}", f"UNIX:{self.socket}"
        )
        wait_for(relay.exists, "the relay to listen")
        return Api(self.tether, f"unix:{relay}")


@pytest.fixture
def host(tether):
    return Host(tether)


EVERYONE = {"owner", "stranger", "admin"}
OWNER_AND_ADMIN = {"owner", "admin"}
PATH = {"path": b"/nonexistent/tether-test"}
LOCK = {"ticket": 1, "name": "a", "mode": "LOCK_MODE_WRITE"}
# Each RPC, who may make it, and its request. Group 1 runs and has member 1; group 2 has ended.
RPCS = {
    "Submit": (OWNER_AND_ADMIN, {"spec": {"tasks": [{"command": [b"true"]}], "after": ["2"]}}),
    "AddTask": (OWNER_AND_ADMIN, {"group": "1", "task": {"command": [b"true"]}}),
    "AddItems": (OWNER_AND_ADMIN, {"group": "2"}),
    "GetGroup": (OWNER_AND_ADMIN, {"group": "1", "live": True}),
    "ListGroups": (EVERYONE, {}),
    "Wait": (OWNER_AND_ADMIN, {"target": "2"}),
    "Signal": (OWNER_AND_ADMIN, {"target": "1", "signal": signal.SIGCONT}),
    "Pause": (OWNER_AND_ADMIN, {"group": "1"}),
    "Resume": (OWNER_AND_ADMIN, {"group": "1"}),
    "Restart": (OWNER_AND_ADMIN, {"target": "2"}),
    "RestartChain": (OWNER_AND_ADMIN, {"groups": ["2"]}),
    # It finds a group by its name, and only among the caller's own.
    "Apply": (
        EVERYONE,
        {"spec": {"name": "n", "tasks": [{"command": [b"true"]}]}, "dry_run": True},
    ),
    "Scale": (OWNER_AND_ADMIN, {"target": "1/pool", "replicas": 1}),
    "WaitReady": (OWNER_AND_ADMIN, {"target": "1"}),
    "ReadLogs": (OWNER_AND_ADMIN, {"target": "1"}),
    "AcknowledgeLogs": (OWNER_AND_ADMIN, {"group": "1"}),
    "WriteInput": (OWNER_AND_ADMIN, {"target": "1", "data": b"x"}),
    "ResizeTerminal": (OWNER_AND_ADMIN, {"target": "1", "size": {"rows": 9, "columns": 9}}),
    "AttachTerminal": (OWNER_AND_ADMIN, {"target": "1"}),
    "WriteKeys": (OWNER_AND_ADMIN, {"target": "1", "writer": 1, "data": b"x"}),
    "GetSurroundings": ({"owner"}, {"target": "1"}),
    "ReadEvents": (OWNER_AND_ADMIN, {"group": "1"}),
    "TakeStacks": (OWNER_AND_ADMIN, {"target": "1"}),
    "GetStacks": (OWNER_AND_ADMIN, {"group": "1"}),
    "TakeProfile": (OWNER_AND_ADMIN, {"target": "1", "duration": {"nanos": 100_000_000}}),
    "Join": (OWNER_AND_ADMIN, {"outside": "1"}),
    "AddResource": (OWNER_AND_ADMIN, {"target": "1", "resource": PATH}),
    "ReleaseResource": (OWNER_AND_ADMIN, {"keep": True}),
    "Renew": ({"owner"}, {"member": 1}),
    "WatchGuards": ({"owner"}, {"member": 1, "fd": 0, "shortest": {"seconds": 9}}),
    "AcquireLock": ({"owner"}, {"member": 1} | LOCK),
    "ListLocks": (EVERYONE, {}),
    "ReleaseLock": ({"owner"}, {"member": 1, "ticket": 1}),
    "SetQueue": ({"admin"}, {"name": "gpu", "slots": 2}),
    "ListQueues": (EVERYONE, {}),
    "InterruptQueue": ({"admin"}, {"name": "changed", "all_users": True}),
    "RemoveQueue": ({"admin"}, {"name": "changed"}),
    "GetDaemon": (EVERYONE, {}),
    "ReportFailure": ({"owner"}, {"member": 1}),
    "Interrupt": (OWNER_AND_ADMIN, {"target": "1", "force": True}),
    "Leave": ({"owner"}, {"member": 1}),
    "Remove": (OWNER_AND_ADMIN, {"group": "2"}),
    "Shutdown": ({"admin"}, {"keep_tasks": True}),
}


def test_the_table_has_every_rpc():
    assert set(RPCS) == rpc_names()


@pytest.mark.parametrize("user", sorted(EVERYONE))
def test_every_rpc_is_allowed_to_those_it_is_for_and_to_no_others(tether, host, user):
    owner = host.api("owner")
    caller = owner if user == "owner" else host.api(user)
    script = f"{announce()}; exec sleep 1000".encode()
    task = {"command": [b"sh", b"-c", script], "open_stdin": True, "terminal": {"rows": 24}}
    pool = {"name": "pool", "command": [b"cat"], "kind": "TASK_KIND_SERVICE", "replicas": 1}
    owner.Submit(spec=owner.spec(tasks=[task | {"name": "main"}, pool]))
    tether.announced()
    owner.Wait(target=str(owner.Submit(spec=owner.spec("true")).id))
    tether("queue", "set", "changed", "--slots", 2)
    streams = [owner.Join(outside="1", timeout=600)]
    assert next(streams[0]).member == 1
    resource = owner.AddResource(target="1", resource=PATH | {"name": "first"}).resource.id

    outcomes = {}
    for name, (_, fields) in RPCS.items():
        try:
            answer = getattr(caller, name)(
                **fields | ({"id": resource} if "keep" in fields else {})
            )
            if isinstance(answer, grpc.Call):
                streams.append(answer)
                next(answer)
            outcomes[name] = "OK"
        except grpc.RpcError as error:
            outcomes[name] = error.code().name
    expected = {
        name: "OK" if user in who else "PERMISSION_DENIED" for name, (who, _) in RPCS.items()
    }
    if user == "owner":
        expected["WatchGuards"] = "FAILED_PRECONDITION"  # The relay has no table of guards.
    assert outcomes == expected

    for api in (owner, caller):
        api.channel.close()
    if user == "admin":
        wait_for(lambda: not tether.has_daemon(), "the daemon to stop")
        tether.start_daemon()


def test_tasks_probes_and_cleanups_run_as_their_owner(tether, host):
    (tether.folder / "g.toml").write_text("""
        log_dir = "logs"
        [tasks.db]
        kind = "service"
        command = "echo up >&2; sleep 1000"
        ready = { log = "^up$", command = "id -u > probe" }
        [tasks.job]
        command = "id -u; id -g; id -G; touch $TETHER_TMPDIR/mine"
        after = ["db"]
        [[cleanup]]
        command = "id -u > cleanup"
    """)
    uid = IDS["owner"]
    lines = host("owner", "run", "--raw", "-f", "g.toml").out.splitlines()
    assert lines == [str(uid), str(uid), f"{uid} {USERS} {HOBBY}"]
    for name in ("probe", "cleanup", "logs", "logs/job.log", "logs/report.json"):
        assert (tether.folder / name).stat().st_uid == uid, name


def test_the_daemon_lends_a_user_none_of_its_rights(tether, host):
    private = tether.folder / "private"
    private.mkdir(0o700)
    (private / "file").touch()
    assert "Permission denied" in host("owner", "run", "--cwd", private, "--", "true", code=126).err
    assert host("owner", "run", "--log-dir", private, "--", "true", code=None).code != 0
    result = host("owner", "run", "--", "tether", "resource", "add", "--path", private, code=1)
    assert "Permission denied" in result.err
    assert os.listdir(private) == ["file"]


def test_the_state_is_closed_to_users(tether, host):
    host("owner", "run", "--", "echo", "secret")
    for name in ("state.db", "tetherd.log", "groups/1/t0-1.0"):
        result = tether.spawn(*host.become("stranger"), "cat", tether.home / name).finish(1)
        assert "Permission denied" in result.err


def test_commands_for_a_whole_queue_keep_to_the_callers_own_groups(tether, host):
    def states():
        return [group["state"] for group in reversed(tether.groups())]

    for user in ("owner", "stranger", "admin"):
        host(user, "submit", "--queue", "q", "--", "sleep", "1000")
    assert "2 groups of other users" in host("admin", "interrupt", "--queue", "q").err
    host("stranger", "interrupt", "--queue", "q", "--all-users", code=1)
    host("stranger", "interrupt", "--queue", "q")
    assert states() == ["running", "interrupted", "interrupted"]
    assert "no live group" in host("stranger", "wait", "--queue", "q").err
    host("admin", "interrupt", "--queue", "q", "--all-users")
    host("stranger", "rm", "--queue", "q", "--all-users", code=1)
    assert "removed 0 groups" in tether("rm", "--state", "ended").err
    assert host("admin", "rm", "--queue", "q", "--json").json == {"id": 3}
    assert host("stranger", "rm", "--state", "ended", "--json").json == {"id": 2}
    assert host("admin", "rm", "--queue", "q", "--all-users", "--json").json == {"id": 1}
    host("stranger", "queue", "rm", "q")


def test_a_stranger_sees_who_holds_a_slot_and_nothing_else(tether, host):
    host("owner", "submit", "--name", "secret", "--queue", "gpu", "--", "sleep", "4321")
    host("stranger", "submit", "--name", "secret", "--queue", "gpu", "--", "true")
    mine, theirs = host("stranger", "status", "--json").json
    assert (mine["state"], mine["name"], mine["restricted"]) == ("queued", "secret", False)
    assert (theirs["state"], theirs["queue"], theirs["restricted"]) == ("running", "gpu", True)
    assert (theirs["name"], theirs["command"], theirs["user"]) == (None, [], str(IDS["owner"]))
    assert "4321" not in host("stranger", "top").out + host("stranger", "status").out
    events = [json.loads(line) for line in host("stranger", "events", "--json").out.splitlines()]
    assert {(e["task"], e["message"]) for e in events if e["group"] == 1} == {(None, None)}
    assert "only its owner and admins" in host("stranger", "logs", 1, code=1).err


def test_someone_outside_the_group_is_kept_out(tether, host):
    assert "Permission denied" in host("outsider", "submit", "--", "true", code=1).err
    assert tether.groups() == []


def test_lock_names_are_per_user_unless_shared(tether, host):
    script = sh(f"{announce()}; {gate()}")
    holder = host.start(
        "owner", "lock", "model", "--", "tether", "lock", "shared/gpu", "--", *script
    )
    tether.announced()
    host("stranger", "lock", "--timeout", "30s", "model", "--", "true")
    host("stranger", "lock", "--timeout", "50ms", "shared/gpu", "--", "true", code=124)
    assert [lock["name"] for lock in host("stranger", "locks", "--json").json] == ["shared/gpu"]
    tether.open_gate()
    holder.finish()


def test_one_users_limit_does_not_touch_another(tether):
    host = Host(tether, "live_groups = 1\nrunning_tasks = 4\n")
    assert "users.running_tasks" in host("owner", "submit", "-n", 5, "--", "true", code=1).err
    host("owner", "submit", "--", "sleep", "1000")
    assert "users.live_groups" in host("owner", "submit", "--", "true", code=1).err
    host("stranger", "run", "--", "true")
    host("owner", "interrupt", 1)
    host("owner", "run", "--", "true")


def test_the_next_daemon_knows_whose_a_group_is(tether, host):
    host("owner", "submit", "--max-restarts", 1, "--", *sh(f"id -u >> ids; {gate()}; exit 1"))
    tether.await_file("ids")
    tether.daemon().kill()
    tether.start_daemon()
    host("stranger", "interrupt", 1, code=1)
    tether.open_gate()
    host("owner", "wait", 1, code=1)
    assert (tether.folder / "ids").read_text().split() == [str(IDS["owner"])] * 2


def test_what_an_admin_adds_does_not_carry_the_admins_environment(tether, host):
    host("owner", "submit", "--", *sh(gate()))
    tether.env["SECRET"] = "the admin's"
    host("admin", "add", 1, "--", *sh("echo ${SECRET-unset} > task"))
    host("admin", "resource", "add", "--group", 1, "--", *sh("echo ${SECRET-unset} > cleanup"))
    assert tether.await_file("task") == "unset\n"
    tether.open_gate()
    assert tether.await_file("cleanup") == "unset\n"


def test_whoever_fills_the_history_makes_room_in_it(tether):
    host = Host(tether, '[history]\nmax_size = "1M"\n')
    host("owner", "run", "--", "echo", "precious")
    host("stranger", "run", "--", "head", "-c", "2000000", "/dev/zero")
    wait_for(lambda: [group["id"] for group in tether.groups()] == [1], "the large one to go")
    assert host("owner", "logs", 1).out == "precious\n"


SHARE = 4 << 20


def log_bytes(tether, *groups):
    sizes = []
    for group in groups:
        for path in (tether.home / f"groups/{group}").glob("*.*"):
            with contextlib.suppress(FileNotFoundError):
                sizes.append(path.stat().st_size)
    return sum(sizes)


def await_share(tether, *groups):
    wait_for(lambda: log_bytes(tether, *groups) <= SHARE, "the logs to fit the share")


def test_a_users_longest_logs_are_cut_to_the_share_and_no_others(tether):
    host = Host(tether, 'log_space = "4M"\n')
    loud = f"seq 1000000; {announce('loud-$TETHER_GROUP')}; {gate()}; seq 2000000; {gate('end')}"
    host("owner", "submit", "--", *sh(f"seq 50000; {announce('quiet')}; {gate('end')}"))
    host("owner", "submit", "--", *sh(loud))
    host("owner", "submit", "--", *sh(loud))
    host("stranger", "submit", "--", *sh(f"seq 400000; {announce('other')}; {gate('end')}"))
    tether.submit("--", *sh(loud))
    for name in ("quiet", "loud-2", "loud-3", "other", "loud-5"):
        tether.await_file(name)
    await_share(tether, 1, 2, 3)

    tether.open_gate()
    for group in (2, 3, 5):
        wait_for(lambda g=group: tether("logs", g, "--tail", 1).out == "2000000\n", "the last line")
    await_share(tether, 1, 2, 3)
    assert log_bytes(tether, 2) > SHARE / 5 and "dropped" in host("owner", "logs", 2).err
    for group, lines in ((1, 50000), (4, 400000), (5, 3000000)):
        assert tether("logs", group).out.count("\n") == lines


@pytest.mark.parametrize("found_by", ["this daemon", "the next daemon"])
def test_ended_tasks_of_a_live_group_count_towards_the_share(tether, found_by):
    host = Host(tether, 'log_space = "4M"\n' if found_by == "this daemon" else "")
    (tether.folder / "items").write_text("10\n" + "100000\n" * 20 + "last\n")
    script = f"[ $0 != last ] || {{ {announce()}; {gate()}; exit; }}; seq $0"
    host("owner", "submit", "--each", "items", "-j1", "--", "sh", "-c", script)
    tether.announced()
    if found_by == "the next daemon":
        assert log_bytes(tether, 1) > 2 * SHARE
        tether("daemon", "stop", "--keep-tasks")
        tether.configure(f'[users]\ngroup = "{USERS}"\nlog_space = "4M"\n')
        tether.start_daemon()
    await_share(tether, 1)
    assert log_bytes(tether, 1) > SHARE / 3
    assert host("owner", "logs", "1/job.0").out.count("\n") == 10
    tether.open_gate()
    assert tether.wait(1)["counts"]["succeeded"] == 22


def test_one_user_cannot_take_all_ports_or_names_of_queues(tether):
    host = Host(tether, "ports = 1\n")
    host("owner", "submit", "-n", 2, "--", "sleep", "1000")
    assert "users.ports" in host("owner", "submit", "-n", 2, "--", "true", code=1).err
    api = host.api("owner")
    with api.channel:
        for number in range(500):
            api.Wait(target=str(api.Submit(spec=api.spec("true", queue=f"q{number}")).id))
    host("stranger", "run", "--queue", "mine", "-n", 2, "--", "true")
    assert len(host("stranger", "queue", "list", "--json").json) == 500


def test_a_reload_revokes_an_admin_whatever_else_has_changed(tether, host):
    tether.configure(f'[users]\ngroup = "{HOBBY}"\n')
    tether.daemon().signal(signal.SIGHUP)
    wait_for(lambda: not host("admin", "daemon", "status", "--json").json["caller_is_admin"], "it")


def test_a_directory_service_that_hangs_holds_up_only_the_user_who_is_looked_up(tether):
    need_root()
    tether.copy_programs()
    tether.scratch.chmod(0o755)
    tether.configure(f'[users]\ngroup = "{USERS}"\n')
    daemon = tether.start_daemon(via=["unshare", "--mount", "--propagation", "private"])
    # In the daemon's own mount namespace, opening /etc/passwd now waits for a writer.
    pipe = tether.scratch / "passwd"
    os.mkfifo(pipe)
    inside = ["nsenter", "--target", daemon.pid, "--mount"]
    tether.spawn(*inside, "mount", "--bind", pipe, "/etc/passwd").finish()

    def is_looking_up():
        threads = Path(f"/proc/{daemon.pid}/task").iterdir()
        return any((thread / "wchan").read_text() == "wait_for_partner" for thread in threads)

    become = ["setpriv", "--reuid", IDS["owner"], "--regid", IDS["owner"], "--groups", USERS]
    address = {"TETHER_ADDRESS": f"unix:{tether.home}/tether.sock"}
    waiting = tether.start("status", via=become, env=address, cwd="/")
    wait_for(is_looking_up, "the look-up to begin")
    assert tether("run", "--", "echo", "served").out == "served\n"
    assert waiting.running
    pipe.open("w").close()
    waiting.finish()
