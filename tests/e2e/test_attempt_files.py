"""The disk use of a task is bounded over all its attempts."""

import subprocess

import pytest

from support import announce, gate, sh, wait_for
from support.members import member
from support.stacks import group_file, service

LOG_SIZE = 64 << 10
LAST = 40


@pytest.fixture(autouse=True)
def small_logs(tether):
    tether.configure('[limits]\nlog_size = "64K"\n')


def records(tether, series):
    """The attempts of a series, such as "t0", that have a record."""
    names = (path.name for path in (tether.home / "groups/1").glob(f"{series}-[0-9]*"))
    return sorted(int(name.split("-")[1]) for name in names if "." not in name)


def await_records(tether, series, wanted):
    wait_for(lambda: records(tether, series) == wanted, f"{series} to have only {wanted}")


def crash_until(last, work):
    """A script that does `work` and fails, but waits in the attempt of that number."""
    wait = f"{announce()}; {gate()}; exit 0"
    return f"{work}; echo try $TETHER_ATTEMPT; [ $TETHER_ATTEMPT = {last} ] || exit 1; {wait}"


def crash_loop(script, **keys):
    return service(sh(script), restart="on-failure", restart_delay="1ms", **keys)


def test_a_crash_loop_keeps_its_first_and_latest_attempts(tether, crash):
    halfway = f"[ $TETHER_ATTEMPT != 20 ] || {{ {announce('half')}; {gate('half.go')}; }}"
    script = crash_until(LAST, f"echo $TETHER_ATTEMPT >> trace; {halfway}; seq 30000")
    tether.submit(*group_file(tether, {"web": crash_loop(script, healthy_after="1ms")}))
    tether.announced("half")
    crash()
    tether.open_gate("half.go")
    tether.announced()

    await_records(tether, "t0", [1, LAST - 2, LAST - 1, LAST])
    assert sum(path.stat().st_size for path in (tether.home / "groups/1").iterdir()) < 4 * LOG_SIZE
    assert (tether.folder / "trace").read_text().split() == [str(n + 1) for n in range(LAST)]
    for kept in (1, LAST - 2, LAST):
        assert tether("logs", 1, "--attempt", kept).out.endswith(f"try {kept}\n")
    for removed in (2, LAST - 3):
        error = tether("logs", 1, "--attempt", removed, code=1).err
        assert f"attempt {removed} of web has been removed" in error


def test_restarts_of_a_whole_group_keep_as_many_attempts_as_fit(tether):
    tether.submit("--max-restarts", LAST, "--", *sh(crash_until(LAST, "true")))
    tether.announced()
    await_records(tether, "t0", [1, *range(LAST - 8, LAST + 1)])


def test_at_most_a_hundred_earlier_attempts_are_kept(tether):
    tether.configure("")
    tether.submit("--max-restarts", 110, "--", *sh(crash_until(110, "true")))
    tether.announced()
    await_records(tether, "t0", [1, *range(10, 111)])


def test_the_files_of_probes_are_bounded(tether):
    script = crash_until(15, "until rm probed; do sleep 0.01; done 2> /dev/null")
    web = service(sh(script), ready={"command": "touch probed"})
    tether.submit(*group_file(tether, {"web": web}, max_restarts=15))
    tether.announced()
    await_records(tether, "p0", [1, *range(8, 16)])


def test_the_files_of_stacks_are_bounded(tether):
    tether.submit("--", *sh(f"{announce()}; exec sleep 600"))
    tether.announced()
    for _ in range(12):
        tether("stacks", 1)
    await_records(tether, "s0", [1, *range(5, 13)])


def test_the_files_of_clean_ups_are_bounded(tether):
    script = f"join; path junk {tether.folder}/junk; exit 1"
    first = f'[ $TETHER_ATTEMPT != 15 ] || {{ {announce()}; {gate()}; }}; exec "$@"'
    tether.submit("--max-restarts", 14, "--", *sh(first), "sh", *member(script))
    tether.announced()
    folder = tether.home / "groups/1"
    wait_for(lambda: len(list(folder.glob("c*-1"))) == 8, "only eight clean-ups to have records")


def test_run_gets_the_output_of_every_attempt_though_it_reads_late(tether):
    script = crash_until(LAST, "printf '%020000d\\n' 0")
    run = tether.start("run", "--max-restarts", LAST, "--", *sh(script), stdout=subprocess.PIPE)
    tether.announced()
    tether.open_gate()
    out = run.process.stdout.read().decode()
    assert out == "".join(f"{0:020000d}\ntry {n + 1}\n" for n in range(LAST))
    assert "dropped" not in run.finish().err
