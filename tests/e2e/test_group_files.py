"""`-f`, `--env-file` and `check`: what the files say, and where it ends up."""

import pytest

from support import gate, sh
from support.stacks import await_lines, group_file, lines, write


def checked(tether, *arguments, **options):
    tasks = tether("check", "--json", *arguments, **options).json["tasks"]
    return {task["name"]: task for task in tasks}


def test_check_prints_the_tasks_in_the_files_order_and_needs_no_daemon(tether):
    write(tether, ".env", "FROM_FILE=1\nBOTH=file\n")
    tasks = {
        "z": {"kind": "service", "command": "app $X", "grace": "20s"},
        "a": {"command": ["b", "c d"], "after": ["z"], "env": {"BOTH": "task"}},
    }
    file = group_file(tether, tasks, env_file=".env")
    found = checked(tether, *file)
    assert list(found) == ["z", "a"]
    assert found["z"]["command"] == ["/bin/sh", "-c", "exec app $X"]
    assert (found["z"]["kind"], found["a"]["kind"]) == ("service", "job")
    assert found["a"]["after"] == ["z"]
    assert found["a"]["env"] == {"FROM_FILE": "1", "BOTH": "task"}
    text = " ".join(tether("check", *file).out.split())
    assert "service z command /bin/sh -c 'exec app $X' grace 20s" in text
    assert not tether.home.exists()


@pytest.mark.parametrize(("command", "code"), [("check", 2), ("submit", 2), ("run", 125)])
def test_nothing_starts_from_a_file_with_an_error(tether, command, code):
    tasks = {"db": {"command": "touch ran"}, "web": {"command": "true", "after": ["dbb"]}}
    result = tether(command, *group_file(tether, tasks), code=code)
    assert 'group.toml:5: tasks.web.after: no task "dbb"; did you mean "db"?' in result.err
    assert not (tether.folder / "ran").exists()
    assert not tether.has_daemon()


def test_an_error_in_an_env_file_names_that_file(tether):
    write(tether, "app/.env", "A=1\noops\n")
    write(tether, "app/Procfile", "web: true")
    assert "app/.env:2: " in tether("check", "-f", "app/Procfile", code=2).err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-f", "absent.toml"], "No such file"),
        (["-f", "."], "Is a directory"),
        (["-f", "/dev/zero"], "larger than the limit of 1 MiB"),
        (["-f", "Procfile", "--", "true"], "in place of a command"),
        (["-f", "Procfile", "-n", 2], "no task of the file has the key replicas"),
        (["--env-file", "absent", "--", "true"], "No such file"),
        (["--on-stall", "x", "--", "true"], 'neither "stop" nor "warn"'),
        (["--priority", "high", "--", "true"], "not a whole number"),
        (["--memory", "0", "--", "true"], "not a size"),
        (["--cpus", "nan", "--", "true"], "not a number above 0"),
    ],
)
def test_misuse_is_explained(tether, arguments, words):
    write(tether, "Procfile", "a: true\nb: true")
    assert words in tether("submit", *arguments, code=2).err


def test_a_file_saved_on_windows_runs(tether):
    text = '\ufeff# c\r\n[tasks.a]\r\n\tcommand = """\r\necho one\r\necho two"""'
    (tether.folder / "g.toml").write_bytes(text.encode())
    assert tether("run", "-f", "g.toml").stdout == b"one\ntwo\n"


def test_of_the_sources_of_a_variable_the_later_wins(tether):
    def from_on(first, value):
        return dict.fromkeys("ABCDEFG"["ABCDEFG".index(first) :], value)

    for name, first in (("top", "B"), ("own", "C"), ("flag", "D")):
        text = "".join(f"{key}={name}\n" for key in from_on(first, name))
        write(tether, name, text + "TETHER_TASK=file\n")
    task = {"command": "echo $A $B $C $D $E $F $G $TETHER_TASK", "env_file": "own"}
    tasks = {"t": task | {"env": from_on("F", "task")}}
    file = group_file(tether, tasks, env_file="top", env=from_on("E", "group"))
    result = tether("run", *file, "--env-file", "flag", "-e", "G=e", env=from_on("A", "shell"))
    assert result.out == "shell top own flag group task e t\n"


def test_an_env_file_goes_with_a_plain_command_and_with_add(tether):
    write(tether, "vars", "A='two\nlines'\nB=$HOME\n")
    result = tether("run", "--env-file", "vars", "--", "printenv", "A", "B")
    assert result.out == "two\nlines\n$HOME\n"
    assert "vars:3: B: $HOME stays as it is" in result.err
    assert tether("run", "-q", "--env-file", "vars", "--", "true").err == ""
    group = tether.submit("--", *sh(gate()))
    tether("add", group, "--env-file", "vars", "--", *sh('echo "$A" > trace'))
    assert await_lines(tether, 2) == ["two", "lines"]


def test_paths_start_at_the_files_folder_and_those_of_flags_at_ours(tether):
    for folder in ("app/sub", "app/tmp", "mine"):
        (tether.folder / folder).mkdir(parents=True)
    text = """
        env = { WORD = "bye" }
        log_dir = "logs"
        tasks.a.command = ["printenv", "PWD"]
        tasks.b = { command = "pwd", cwd = "sub", after = ["a"] }
        cleanup = [{ command = "ls > seen; echo $WORD >> seen" }, { path = "tmp" }]
    """
    file, app = write(tether, "app/g.toml", text), tether.folder / "app"
    assert tether("run", "-f", file, env={"PWD": "/"}).out == f"[a] {app}\n[b] {app}/sub\n"
    assert lines(tether, "app/seen") == ["g.toml", "logs", "seen", "sub", "bye"]
    result = tether("run", "-f", file, "--cwd", "mine", env={"PWD": "/"})
    assert result.out == f"[a] {tether.folder}/mine\n[b] {tether.folder}/mine\n"


def test_a_flag_overrides_the_file(tether):
    tasks = {"w": {"command": "true", "replicas": 3}, "one": {"command": "true"}}
    file = group_file(tether, tasks, name="file", timeout="1ms")
    group = tether.wait(tether.submit(*file, "--name", "flag", "--timeout", "1h", "-n", 2))
    assert group["name"] == "flag"
    assert [task["name"] for task in group["tasks"]] == ["w.0", "w.1", "one"]


def test_stdin_goes_to_the_task_that_asks_for_it(tether):
    tasks = {"a": {"command": "cat"}, "b": {"command": "cat", "stdin": True}}
    with (tether.folder / write(tether, "in", "hello\n")).open() as stdin:
        assert tether("run", *group_file(tether, tasks), stdin=stdin).out == "[b] hello\n"


def test_the_death_of_a_plain_commands_program_is_seen_as_such(tether):
    tasks = {"a": {"command": "SIG=KILL sh -c 'kill -$SIG $$' # it's plain"}}
    assert tether.wait(tether.submit(*group_file(tether, tasks)), 137)["cause"]["kind"] == "signal"


def test_a_procfiles_entry_gets_its_port_and_may_not_exit(tether):
    write(tether, "Procfile", 'web: echo "0.0.0.0:$PORT"\n')
    result = tether("run", "-f", "Procfile", env={"PORT": "7000"}, code=1)
    assert result.out == "0.0.0.0:7000\n"
    assert tether.status(1)["cause"]["kind"] == "early_exit"


def test_a_procfiles_ports_count_from_the_base(tether):
    def ports(*arguments):
        tasks = checked(tether, "-f", "Procfile", *arguments).values()
        return [task["env"]["PORT"] for task in tasks]

    write(tether, "Procfile", "release: a\nweb: b\n")
    (tether.folder / ".env").mkdir()  # As `python -m venv .env` makes.
    assert ports() == ["5000", "5100"]
    (tether.folder / ".env").rmdir()
    write(tether, ".env", "PORT=3000")
    assert ports() == ["3000", "3100"]
    assert ports("-e", "PORT=4000") == ["4000", "4100"]
    assert 'PORT, which is "x"' in tether("check", "-f", "Procfile", "-e", "PORT=x", code=2).err


def test_a_failed_release_keeps_the_rest_from_starting(tether):
    group = tether.submit("-f", write(tether, "Procfile", "web: sleep 600\nrelease: false\n"))
    tether.wait(group, 1)
    assert tether.task_states(group) == {"web": "skipped", "release": "failed"}


def test_a_procfile_runs_on_after_its_release(tether, crash):
    text = "release: echo $PS >> trace\nweb: echo $PS >> trace; exec sleep 600\n"
    group = tether.submit("-f", write(tether, "Procfile", text))
    assert await_lines(tether, 2) == ["release.1", "web.1"]
    crash()
    assert tether.status(group)["state"] == "running"
    tether("interrupt", group)
    assert tether.task_states(group) == {"release": "succeeded", "web": "interrupted"}
