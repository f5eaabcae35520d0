"""Callbacks unblock a member on the stop; the daemon cleans up paths, memory and commands."""

import os
import re
from pathlib import Path

import pytest

from support import BUILD, ROOT, announce, gate, sh, wait_for
from support.members import lines, member, resources, said, start

PIPELINE = BUILD / "tests/client/pipeline"


def interrupted(tether, script, grace="10m"):
    """The group of a task that was interrupted once its script had announced itself."""
    group = tether.submit("--grace", grace, "--", *member(f"report_term; join; {script}"))
    tether.announced()
    tether("interrupt", group, "--reason", "enough")
    return group


@pytest.fixture
def shm(tether):
    file = Path("/dev/shm", tether.marker)
    file.touch()
    yield file
    file.unlink(missing_ok=True)


# Callbacks


def test_callbacks_run_newest_first_and_once_after_the_token_and_before_the_signal(tether):
    callbacks = "callback a; callback b { sleep 50ms; say b }; callback c { token }"
    group = tether.submit(
        "--", *member(f"report_term; join; {callbacks}; announce; gate; leave; hang")
    )
    tether.announced()
    tether("interrupt", group, "--no-wait", "--reason", "enough", "--grace", "10m")
    tether("interrupt", group, "--no-wait", "--grace", "9m")
    wait_for(lambda: resources(tether, group)["a"]["state"] == "released", "the last callback")
    tether.open_gate()
    tether.wait(group, code=130)
    assert said(tether, group) == ["token set", "b", "a: interrupt [] enough", "SIGTERM"]


def test_a_callback_that_throws_or_hangs_holds_up_no_other_and_its_error_is_shown(tether):
    callbacks = "callback a { say a }; callback b { hang }; callback c { throw disk on fire }"
    group = interrupted(tether, f"{callbacks}; announce; hang", grace="6s")
    assert said(tether, group) == ["a", "SIGTERM"]
    errors = {name: found["error"] for name, found in resources(tether, group).items()}
    assert (errors["a"], errors["c"]) == (None, "disk on fire")
    assert "still running" in errors["b"]
    assert "disk on fire" in tether("status", group).out


def test_a_stop_callback_of_the_token_that_hangs_holds_up_no_resource(tether):
    script = "on_token { hang }; callback a { say a }; announce; hang"
    assert said(tether, interrupted(tether, script, grace="4s")) == ["a", "SIGTERM"]


def test_a_released_callback_never_runs_and_frees_its_name(tether):
    script = "callback a feed; released a; release a; release a; released a; callback b feed"
    group = interrupted(tether, f"{script}; callback c; destroy c; announce; wait_for 1h")
    assert set(said(tether, group)) - {"SIGTERM", "stop"} == {
        "held",
        "released",
        "b: interrupt [] enough",
    }


def test_a_destructor_waits_for_a_callback_that_the_stop_has_claimed(tether):
    callbacks = "callback a { sleep 100ms; say a }; callback b { sleep 100ms; say b }"
    group = interrupted(tether, f"{callbacks}; announce; wait_for 1h; destroy a; say destroyed")
    assert said(tether, group)[:4] in (
        ["stop", "b", "a", "destroyed"],
        ["b", "stop", "a", "destroyed"],
    )


def test_releasing_and_leaving_from_inside_a_callback_does_not_deadlock(tether):
    script = "callback a; callback b { release a; destroy b; leave; say b is through }"
    group = interrupted(tether, f"{script}; announce; hang")
    assert said(tether, group) == ["b is through", "SIGTERM"]


def test_a_live_name_is_refused_a_second_time(tether):
    (refusal,) = lines(start(tether, "open g; callback a feed; try { callback b feed }"))
    assert refusal.startswith("already_exists") and "feed" in refusal


def test_registering_into_a_stopping_group_is_refused_with_the_cause(tether):
    group = interrupted(tether, "announce; wait_for 1h; try { callback a }; try { path p x }")
    assert said(tether, group)[:3] == ["stop", *["Stopped: interrupt [] enough"] * 2]


def test_a_member_that_is_not_yet_told_to_stop_is_refused_with_the_cause_too(tether, api):
    spec = api.spec(*member("join; gate; try { callback a }; announce refused; wait"))
    spec["tasks"][0] |= {"name": "db", "kind": "TASK_KIND_SERVICE"}
    slow = sh(f"trap '' TERM; {announce()}; {gate('refused')}")
    spec["tasks"].append(api.spec(*slow)["tasks"][0] | {"after": ["db"], "grace": {"seconds": 600}})
    group = api.Submit(spec=spec).id
    tether.announced()
    tether("interrupt", group, "--no-wait", "--reason", "enough")
    tether.open_gate()
    tether.wait(group, code=130)
    assert said(tether, f"{group}/db")[0] == "Stopped: interrupt [] enough"


# Handles


def test_use_after_release_names_the_line_that_released(tether):
    script = "open g; path p x; release p; try { lock_resource l p }; try { keep p }"
    source = (ROOT / "tests/client/scripted_member.cc").read_text().splitlines()
    refusals = lines(start(tether, script))
    assert len(refusals) == 2
    for refusal in refusals:
        line = re.search(r"was released at \S*scripted_member\.cc:(\d+)$", refusal)[1]
        assert "resource(s).release()" in source[int(line) - 1]


def test_status_shows_each_resource_by_its_id_and_the_high_water_mark(tether):
    script = "open g; callback a; callback b; callback c; id a; id b; destroy c; announce; gate"
    process = start(tether, script)
    tether.announced()
    found = resources(tether, "g")
    assert [found[name]["state"] for name in "abc"] == ["held", "held", "released"]
    assert tether.status("g")["resource_peak"] >= 3
    tether.open_gate()
    assert lines(process) == [str(found[name]["id"]) for name in "ab"]
    assert found["a"]["id"] != found["b"]["id"]


def test_release_cleans_up_now_and_keep_withdraws_the_clean_up(tether, shm):
    for name in ("released", "destroyed", "kept"):
        (tether.folder / name / "inner").mkdir(parents=True)
    script = f"""open g; path a released; path b destroyed; path c kept; shm d {shm.name}
        release a; destroy b; keep c; release c; release d; announce; gate"""
    process = start(tether, script)
    tether.announced()
    assert sorted(os.listdir(tether.folder)) == ["kept", "pid"]
    assert not shm.exists()
    tether.open_gate()
    process.finish()
    tether.wait("g")
    assert (tether.folder / "kept/inner").exists()


def test_a_command_runs_in_the_folder_and_environment_of_whoever_added_it(tether):
    group = tether.submit("--", "sleep", 600)
    (tether.folder / "inner").mkdir()
    (tether.folder / "inner/note").write_text("echo $WHO > noted")
    script = f"join {group}; chdir inner; command c sh note; chdir ..; release c"
    start(tether, script, env={"WHO": "adder"}).finish()
    assert (tether.folder / "inner/noted").read_text() == "adder\n"


def test_release_throws_when_the_clean_up_fails(tether):
    failure, state = lines(start(tether, "open g; command c false; try { release c }; released c"))
    assert failure.startswith("cleanup_failed") and state == "released"


# Clean-ups by the daemon


def test_clean_ups_run_even_if_the_owner_and_the_daemon_were_both_killed(tether, shm):
    daemon = tether.start_daemon()
    (tether.folder / "shards").mkdir()
    script = f"join; path p shards; shm s {shm.name}; command c touch cleaned; announce; hang"
    group = tether.submit("--", *member(script))
    owner = tether.announced()
    daemon.kill()
    owner.kill()
    tether.wait(group, code=137)
    assert sorted(os.listdir(tether.folder)) == ["cleaned", "pid"]
    assert not shm.exists()


def test_clean_ups_run_newest_first_after_the_processes_and_past_a_failure(tether):
    script = """
        tether resource add --name first -- sh -c 'echo first >> order'
        tether resource add --name broken -- sh -c 'echo broken >> order; exit 3'
        tether resource add --name last -- sh -c 'echo last >> order'
        echo task >> order"""
    group = tether.submit("--", *sh(script))
    assert tether.wait(group, code=1)["cause"]["kind"] == "cleanup"
    assert (tether.folder / "order").read_text().split() == ["task", "last", "broken", "first"]
    assert resources(tether, group)["broken"]["state"] == "failed"


def test_a_command_is_killed_at_its_time_limit(tether):
    group = tether.submit("--", *sh("tether resource add --name slow --timeout 100ms sleep 600"))
    assert tether.wait(group, code=1)["cause"]["kind"] == "cleanup"
    assert resources(tether, group)["slow"]["error"]


def test_removing_a_path_follows_no_symbolic_link(tether):
    (tether.folder / "precious").mkdir()
    (tether.folder / "precious/file").touch()
    script = """mkdir tree; ln -s ../precious tree/link; ln -s precious link
        tether resource add --path tree; tether resource add --path link/"""
    tether("run", "--", *sh(script))
    assert os.listdir(tether.folder) == ["precious"]
    assert (tether.folder / "precious/file").exists()


def test_a_home_folder_and_an_empty_path_are_refused(tether):
    # The home is a folder of the test's own, so nothing is at stake if the refusal fails.
    home = tether.folder / "home"
    home.mkdir()
    script = f"open g; try {{ path p {home} }}; try {{ path p }}"
    refusals = lines(start(tether, script, env={"HOME": str(home)}))
    assert [refusal.split(":")[0] for refusal in refusals] == ["invalid_argument"] * 2
    assert home.exists()


# Commands


def test_resources_are_added_listed_and_released_from_the_shell(tether):
    group = tether.submit("--name", "g", "--", "sleep", 600)
    for name in ("a", "b"):
        (tether.folder / name).touch()
    first = int(tether("resource", "add", "--group", "g", "--name", "first", "--path", "a").out)
    second = tether("resource", "add", "--group", group, "--path", "b", "--json").json
    assert (second["group"], second["kind"], second["state"]) == (group, "path", "held")
    assert re.search(rf"{first} +{group} +first +path +held", tether("resource", "list").out)

    tether("resource", "release", first, first)
    assert (
        tether("resource", "release", "--keep", second["id"], "--json").json["id"] == second["id"]
    )
    states = {item["id"]: item["state"] for item in tether("resource", "list", "g", "--json").json}
    assert (states[first], states[second["id"]]) == ("released", "kept")
    tether("interrupt", group)
    assert os.listdir(tether.folder) == ["b"]


def test_a_failed_release_exits_with_1_and_says_why(tether):
    group = tether.submit("--", "sleep", 600)
    broken = int(tether("resource", "add", "--group", group, "--", "false").out)
    assert f"resource {broken} failed" in tether("resource", "release", broken, code=1).err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["add", "--path", "x"], "--group"),
        (["add", "--group", "1"], "exactly one"),
        (["add", "--group", "1", "--path", "x", "--path", "y"], "exactly one"),
        (["add", "--group", "1", "--shm", "x", "--", "true"], "exactly one"),
        (["add", "--group", "1", "--path", ""], "empty"),
        (["add", "--group", "1", "--path", "x", "--timeout", "1s"], "for a command"),
        (["release", "1", "scratch"], "not the id"),
    ],
)
def test_misuse_is_refused_before_any_daemon_is_asked(tether, arguments, complaint):
    assert complaint in tether("resource", *arguments, code=2).err
    assert tether.processes() == []


# config/examples/pipeline.cc


def start_pipeline(tether):
    run = tether.start("run", "--name", "g", "--", PIPELINE)
    run.await_output(b"\n")
    memory = Path("/dev/shm", run.stdout.split()[4].decode().lstrip("/"))
    wait_for(lambda: memory.read_bytes() == (5050).to_bytes(8, "little"), "the queue to run dry")
    return run, memory


def test_the_pipeline_example_runs_to_its_end(tether):
    output = tether("run", "--", PIPELINE, 1000).out
    assert output.endswith("total 500500\n")
    assert not Path("/dev/shm" + output.split()[4]).exists()


def test_the_pipeline_example_is_unblocked_by_a_siblings_failure(tether):
    run, memory = start_pipeline(tether)
    tether("add", "g", "--name", "sibling", "--", *sh("tether fail 'bad shard'"))
    result = run.finish(1)
    assert "total 5050" in result.out and "pipeline: sibling: bad shard" in result.err
    assert not memory.exists()


def test_the_pipeline_example_leaves_no_shared_memory_when_it_is_killed(tether):
    run, memory = start_pipeline(tether)
    tether.process(tether.status("g")["tasks"][0]["pid"]).kill()
    run.finish(137)
    assert not memory.exists()
