"""Tasks that restart when their files change."""

import shutil
import signal

import pytest

from support import sh, wait_for
from support.stacks import await_lines, await_task, group_file, lines, service, task, write

SHOW = "cat $(find src/ -name '*.py' | sort) | xargs echo >> trace; exec sleep 600"


def watching(tether, *patterns):
    write(tether, "src/app.py", "one")
    group = tether.submit(*group_file(tether, {"web": service(SHOW, watch=list(patterns))}))
    assert await_lines(tether, 1) == ["one"]
    return group


def await_last(tether, text):
    wait_for(lambda: lines(tether)[-1] == text, f"the task to see {text!r}")


def test_each_way_to_save_restarts_the_task_once(tether, crash):
    group = watching(tether, "src/**/*.py")
    saves = {
        "in-place": "printf in-place > src/app.py",
        "renamed": "printf renamed > src/tmp; mv src/tmp src/app.py",
        "backed-up": "mv src/app.py src/app.py~; printf backed-up > src/app.py; rm src/app.py~",
        "backed-up+new": "mkdir -p src/b/c; printf +new > src/b/c/d.py",
        "backed-up+again": "printf +again > src/b/c/d.py",
        "swapped": "mkdir new; printf swapped > new/app.py; mv src old; mv new src",
        "remade": "rm -r src; mkdir src; printf remade > src/app.py",
        "9": "for i in 1 2 3 4 5 6 7 8 9; do printf $i > src/app.py; done",
    }
    for index, (seen, script) in enumerate(saves.items()):
        tether.shell(script)
        if index % 3 == 0:
            crash()
        await_last(tether, seen)
    assert lines(tether) == ["one", *saves]
    reasons = [e["message"] for e in tether.events(group) if e["type"] == "task_restarting"]
    assert reasons[0] == "as src/app.py has changed"


def test_a_change_while_there_is_no_daemon_is_not_lost(tether):
    daemon = tether.start_daemon()
    watching(tether, "src")
    wait_for(lambda: tether.processes("tether-watch"), "the watcher")
    daemon.kill()
    write(tether, "src/app.py", "two")
    tether.start_daemon()
    assert await_lines(tether, 2) == ["one", "two"]


def test_other_files_restart_nothing(tether):
    write(tether, "src/app.py", "")
    tasks = {
        "web": service("exec sleep 600", watch=["src/**/*.{py,html}", "!src/gen"]),
        "witness": service("exec sleep 600", watch="marker"),
    }
    group = tether.submit(*group_file(tether, tasks))
    await_task(tether, group, "witness", state="running")
    for name in ("src/a.txt", "src/.app.py", "src/gen/a.py", "src/node_modules/a.py", "a.py"):
        write(tether, name, "")
    for attempt in (2, 3):
        write(tether, "marker", str(attempt))
        await_task(tether, group, "witness", attempt=attempt, state="running")
    assert task(tether, group, "web")["attempt"] == 1
    write(tether, "src/page.html", "")
    await_task(tether, group, "web", attempt=2)


def test_a_link_is_followed_and_a_removal_counts(tether):
    write(tether, "elsewhere/lib", "+a")
    watching(tether, "src/*.py")
    (tether.folder / "src/lib.py").symlink_to("../elsewhere/lib")
    await_last(tether, "one+a")
    write(tether, "elsewhere/lib", "+b")
    await_last(tether, "one+b")
    (tether.folder / "src/lib.py").unlink()
    await_last(tether, "one")


def test_a_watcher_that_is_killed_is_replaced_and_misses_nothing(tether):
    group = watching(tether, "src")
    wait_for(lambda: tether.processes("tether-watch"), "the watcher")[0].kill()
    write(tether, "src/app.py", "two")
    await_last(tether, "two")
    assert any(event["type"] == "watcher_failed" for event in tether.events(group))


def test_a_task_that_fails_waits_for_the_next_change_and_the_stack_stays_up(tether, crash):
    write(tether, "app.sh", "exit 3")
    tasks = {"db": service("exec sleep 600"), "web": service("sh app.sh", watch="*.sh")}
    group = tether.submit(*group_file(tether, tasks))
    web = await_task(tether, group, "web", waiting_for="a change to its files")
    assert web["failure"]["exit_code"] == 3
    crash()
    write(tether, "app.sh", "exec sleep 600")
    await_task(tether, group, "web", attempt=2, state="running")
    assert task(tether, group, "db")["attempt"] == 1
    tether("interrupt", group)
    tether.wait(group, 130)
    assert not tether.processes("tether-watch")


def test_run_repeats_a_job_until_it_is_interrupted(tether):
    run = tether.start("run", "--watch", "src/*.txt", "--", *sh("cat src/*.txt || echo none"))
    run.await_output(b"none")
    wait_for(lambda: b"no file matches src/*.txt yet" in run.stderr, "the note")
    write(tether, "src/a.txt", "some\n")
    run.await_output(b"some")
    shutil.rmtree(tether.folder / "src")
    wait_for(lambda: run.stdout == b"none\nsome\nnone\n", "a third run")
    run.signal(signal.SIGINT)
    assert "main: restarting, as src/a.txt has changed" in run.finish(None).err


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"watch": True}, "must be a pattern"),
        ({"watch": "~/a"}, "~ is not expanded"),
        ({"watch": "a", "each": ["b"]}, "exclude each other"),
    ],
)
def test_check_refuses_what_cannot_be_watched(tether, keys, error):
    file = group_file(tether, {"a": {"command": "true", **keys}})
    assert error in tether("check", *file, code=2).err


def test_the_python_client_has_watch_and_live(python):
    python.run("""
        live = tether.Liveness(command=["test", "-e", "ok"], every=0.01, failures=2)
        task = TaskSpec(command=["sleep", "600"], watch=[Path("ok")], live=live,
                        ready=tether.Readiness(command=["true"]))
        group = Client().submit(GroupSpec(tasks=[task]))
        until(lambda: group.status().tasks[0].waiting_for == "a change to its files")
        assert group.status().tasks[0].failure.message.startswith("not alive, 2 times in a row")
        Path("ok").touch()
        until(lambda: group.status().tasks[0].attempt == 2)
    """)
