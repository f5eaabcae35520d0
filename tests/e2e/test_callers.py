"""Callers with odd folders, homes and Unix groups."""

import json
import os
import pwd

import pytest

from support import announce, gate, need_root, sh, wait_for
from support.sandbox import NOBODY

IN_REMOVED_FOLDER = ["sh", "-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$@"', "sh"]


@pytest.fixture
def release(tether):
    """Makes the link `cur` point to the release of that name. At first it is `old`."""
    for name in ("old", "new"):
        (tether.folder / name).mkdir()
        (tether.folder / name / "version").write_text(f"{name}\n")
        (tether.folder / name / "g.toml").write_text('[tasks.a]\ncommand = "cat version"\n')

    def switch(name):
        (tether.folder / "cur").unlink(missing_ok=True)
        (tether.folder / "cur").symlink_to(name)

    switch("old")
    return switch


def restarted_output(tether):
    again = int(tether("restart", 1).out)
    tether.wait(again)
    return tether("logs", "--raw", again).out


@pytest.mark.parametrize(
    "line",
    [
        "cd cur; tether run -- cat version",
        "cd cur; tether run --cwd . -- cat version",
        "tether run --cwd cur -- cat version",
        "cd cur; tether run -f g.toml",
        "tether run -f ./cur/g.toml",
        "cd new; tether run -f ../cur/g.toml",
        "cd cur; tether run -f ../new/g.toml --cwd .",
    ],
)
def test_restart_follows_a_link_that_has_moved(tether, release, line):
    assert tether.shell(line).out == "old\n"
    release("new")
    assert restarted_output(tether) == "new\n"


def test_python_keeps_links_in_the_folder_and_the_log_folder(tether, python, release):
    folder = tether.folder / "cur"
    script = """
        task = TaskSpec(command=["cat", "version"])
        Client().submit(GroupSpec(tasks=[task], log_dir="logs")).wait()
    """
    python.run(script, cwd=folder, env={"PWD": str(folder)})
    release("new")
    assert restarted_output(tether) == (tether.folder / "new/logs/main.log").read_text() == "new\n"


def test_the_log_folder_follows_the_link_too(tether, release):
    tether.shell("cd cur; tether run --log-dir logs -- cat version")
    release("new")
    assert restarted_output(tether) == (tether.folder / "new/logs/main.log").read_text()


@pytest.mark.parametrize("stale", ["/", "/no/such", "cur", "/proc/self/cwd", "{}/new/../cur"])
def test_a_pwd_that_is_no_plain_path_of_the_folder_is_passed_over(tether, python, release, stale):
    options = {"cwd": tether.folder / "cur", "env": {"PWD": stale.format(tether.folder)}}
    tether("run", "--", "cat", "version", **options)
    assert python.run("say(tether.Surroundings.current().cwd)", **options).out.endswith("/old\n")
    release("new")
    assert restarted_output(tether) == "old\n"


@pytest.mark.usefixtures("release")
@pytest.mark.parametrize("kind", ["removed", "closed"])
def test_the_callers_folder_is_needed_only_to_run_in(tether, kind):
    via = IN_REMOVED_FOLDER
    if kind == "closed":
        tether.drop_privileges()
        via = ["sh", "-c", 'cd "$(mktemp -d -p .)" && chmod 0 . && exec "$@"', "sh"]
    old = tether.folder / "old"
    try:
        assert tether("run", "--cwd", old, "--", "cat", "version", via=via).out == "old\n"
        assert tether("run", "--private", "-f", old / "g.toml", via=via).out == "old\n"
        logs = ["--log-dir", tether.folder / "logs"]
        group = tether.submit("--cwd", tether.folder, *logs, "--", *sh(gate()), via=via)
        for command in (
            ["add", group, "--cwd", old, "--", "cat", "version"],
            ["resource", "add", "--group", group, "--path", tether.folder / "junk"],
            ["check", "-f", old / "g.toml"],
            ["lock", "a", "--", "true"],
            ["status", group],
            ["restart", 1],
        ):
            tether(*command, via=via)
        tether.open_gate()
        tether.wait(group)
        for options in ([], ["--cwd", "sub"]):
            code, message = (
                (125, "has been removed") if kind == "removed" else (126, "cannot enter")
            )
            assert message in tether("run", *options, "--", "true", via=via, code=code).err
    finally:
        for closed in tether.folder.glob("tmp.*"):
            closed.chmod(0o700)


def test_python_needs_its_folder_only_to_run_in(python):
    python.run("""
        os.mkdir("gone"); os.chdir("gone"); os.rmdir("../gone")
        client = Client()
        group = client.submit(GroupSpec(tasks=[TaskSpec(command=["sleep", "600"], cwd="/")]))
        group.add(TaskSpec(command=["true"], cwd=Path("/")))
        with refused(tether.ErrorCode.FAILED_PRECONDITION, "has been removed"):
            group.add(TaskSpec(command=["true"]))
        with refused(tether.ErrorCode.FAILED_PRECONDITION, "has been removed"):
            client.submit(GroupSpec(tasks=[TaskSpec(command=["true"], cwd="sub")]))
        with refused(tether.ErrorCode.FAILED_PRECONDITION, "has been removed"):
            Client("unix:relative.sock")
        with Member.open(client, "opened"):
            pass
    """)


def test_a_probe_does_not_keep_to_the_tasks_folder(tether):
    script = f"{announce()}; {gate()}"
    (tether.folder / "g.toml").write_text(
        f'[tasks.a]\nkind = "service"\ncommand = "{script}"\nready = {{ log = "up" }}\n'
    )
    tether.submit("-f", "g.toml")
    probe = wait_for(lambda: tether.processes("tether-probe"), "the probe")[0]
    assert os.readlink(f"/proc/{probe.pid}/cwd") == "/"


@pytest.fixture
def anothers(tether):
    """The home folder of a user who is not the caller."""
    need_root()
    folder = tether.scratch / "another"
    folder.mkdir()
    os.chown(folder, NOBODY, NOBODY)
    return folder


@pytest.mark.parametrize("xdg", [False, True])
def test_root_with_another_users_home_uses_its_own(tether, anothers, xdg):
    own = tether.scratch / "root"
    own.mkdir()
    tether.copy_programs()
    env = {"HOME": str(anothers), "TETHER_HOME": None}
    env |= {"XDG_STATE_HOME": str(anothers / "state")} if xdg else {}
    # Root's real home is covered, for these commands alone.
    script = f"""mount --bind {own} {pwd.getpwuid(0).pw_dir} || exit
                 tether run -- true && tether daemon status --json; tether daemon stop"""
    result = tether.spawn("unshare", "--mount", *sh(script), env=env).finish()
    assert json.loads(result.out)["home"].startswith(f"{pwd.getpwuid(0).pw_dir}/.local/state/")
    assert list(anothers.iterdir()) == []


def test_root_makes_no_tether_home_in_another_users_home(tether, anothers):
    env = {"HOME": str(anothers), "TETHER_HOME": str(anothers / ".cache/tether")}
    assert "home of another user" in tether("run", "--", "true", env=env, code=125).err
    assert list(anothers.iterdir()) == []


@pytest.mark.parametrize(
    ("ids", "difference"),
    [
        (["--groups", "4001,4002"], "(without 4002)"),
        (["--clear-groups"], "(with 4001)"),
        (["--regid", "4001", "--groups", "0"], "(primary group root, not 4001)"),
    ],
)
def test_a_caller_with_other_unix_groups_is_told(tether, python, ids, difference):
    need_root()
    same, other = ["setpriv", "--groups", "4001"], ["setpriv", *ids]
    assert tether("submit", "--", "sleep", 600, via=same).err == ""
    warning = tether("run", "--", "true", via=other).err
    assert difference in warning
    assert tether("add", 1, "--", "true", via=other).err == warning
    assert tether("restart", 2, via=other).err == warning
    assert tether("status", via=other).err == ""
    script = "c = Client()\nfor _ in 'ab': c.submit(GroupSpec(tasks=[TaskSpec(command=['true'])]))"
    assert tether.spawn(*other, *python.command(script)).finish().err == warning

    tether("daemon", "stop", "--keep-tasks")
    result = tether("run", "--", "id", via=other)
    assert (result.out, result.err) == (tether.spawn(*other, "id").finish().out, "")
    assert tether.status(1)["state"] == "running"
