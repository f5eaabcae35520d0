"""What `tether run` prints is exactly what the tasks wrote."""

import random
import re
import subprocess

from support import gate, py, sh, wait_for
from support.needs import is_sanitized

MIB = 1 << 20
ALTERNATE = py("""
    import sys
    for i in range(300):
        print("out", i)
        print("err", i, file=sys.stderr)""")
ALTERNATED = "".join(f"out {i}\nerr {i}\n" for i in range(300))


def lines_of(output, task):
    prefix = f"[{task}] ".encode()
    return [line.removeprefix(prefix) for line in output.split(b"\n") if line.startswith(prefix)]


def test_one_tasks_bytes_pass_unchanged_each_to_its_stream(tether):
    out, err = random.Random(1).randbytes(3 * MIB), random.Random(2).randbytes(MIB)
    (tether.folder / "out").write_bytes(out)
    (tether.folder / "err").write_bytes(err)
    result = tether("run", "-q", "--", *sh("cat out & cat err >&2; wait"))
    assert (result.stdout, result.stderr) == (out, err)
    stored = tether("logs", 1)
    assert (stored.stdout, stored.stderr) == (out, err)


def test_a_last_line_gets_a_newline_only_among_several_tasks(tether):
    assert tether("run", "--", "printf", "end").out == "end"
    several = tether("run", "-n", 2, "--", "printf", "end").out
    assert sorted(several.splitlines(keepends=True)) == ["[rank.0] end\n", "[rank.1] end\n"]


def test_raw_leaves_out_the_prefixes(tether):
    assert tether("run", "--raw", "-n", 3, "--", "printf", "x").out == "xxx"


def test_a_ten_megabyte_line_of_one_task_stays_whole(tether):
    assert tether("run", "--", *py("print('x' * 10_000_000)")).stdout == b"x" * 10_000_000 + b"\n"


def test_lines_of_several_tasks_are_cut_only_past_a_mebibyte(tether):
    output = tether(
        "run", "-n", 2, "--", *py(f"print('a' * {MIB}); print('b' * 10_000_000)")
    ).stdout
    for task in ("rank.0", "rank.1"):
        whole, *pieces = lines_of(output, task)
        assert whole == b"a" * MIB
        assert b"".join(pieces) == b"b" * 10_000_000
        assert min(map(len, pieces[:-1])) >= MIB - 4


def test_lines_of_different_tasks_never_mix(tether):
    script = """
        import os
        rank = os.environ["RANK"].encode()
        for n in range(2000):
            for piece in (b"%d:" % n, rank * 50, b"\\n"):
                os.write(1, piece)"""
    output = tether("run", "-n", 4, "--", *py(script)).stdout
    assert output.count(b"\n") == 8000
    for rank in "0123":
        expected = [f"{n}:{rank * 50}".encode() for n in range(2000)]
        assert lines_of(output, f"rank.{rank}") == expected


def test_a_character_that_is_split_across_reads_stays_whole(tether):
    script = f"""
        if [ $RANK = 0 ]; then printf '\\355\\225'; echo > half; {gate()}; printf '\\234\\n'
        else {gate("half")}; echo between; fi"""
    run = tether.start("run", "-n", 2, "--", *sh(script))
    run.await_output(b"between")
    tether.open_gate()
    assert run.finish().out == "[rank.1] between\n[rank.0] 한\n"


def test_the_two_streams_of_several_tasks_stay_apart(tether):
    result = tether("run", "-q", "-n", 2, "--", *sh("printf o; echo err >&2; echo ut"))
    assert sorted(result.out.splitlines()) == ["[rank.0] out", "[rank.1] out"]
    assert sorted(result.err.splitlines()) == ["[rank.0] err", "[rank.1] err"]


def test_a_progress_bar_shows_as_it_happens(tether):
    run = tether.start("run", "--", *sh(f"printf '10%%\\r'; {gate()}; printf '100%%\\r'"))
    run.await_output(b"10%\r")
    tether.open_gate()
    assert run.finish().stdout == b"10%\r100%\r"


def test_bytes_that_are_not_utf8_are_kept_and_json_stays_valid(tether):
    result = tether("run", "--", b"printf", b"a\xffb\\nmore\\n")
    assert result.stdout == tether("logs", 1).stdout == b"a\xffb\nmore\n"
    assert "a\ufffdb" in tether("logs", 1, "--json").stdout.decode()
    tether("run", "--", b"./\xff", code=127)
    assert "\ufffd" in tether.status(2)["cause"]["message"]
    assert len(tether.groups()) == 2
    assert tether.events()


def test_endless_lines_take_bounded_memory(tether):
    script = f"head -c 200000000 /dev/zero; echo; echo done; {gate()}"
    run = tether.start("run", "-n", 2, "--", *sh(script), stdout=subprocess.PIPE)
    zeros = done = 0
    for line in run.process.stdout:
        zeros += line.count(0)
        done += line.endswith(b"done\n")
        if done == 2:
            break
    assert zeros == 400_000_000
    if not is_sanitized():  # The sanitizer holds on to freed memory.
        ours = [process for process in tether.processes() if process.name.startswith("tether")]
        assert max(process.peak_memory for process in ours) < 100 * MIB
    tether.open_gate()
    run.finish()


def test_show_leaves_out_the_other_tasks_and_keeps_their_logs(tether):
    result = tether("run", "-n", 4, "--show", "0,rank.2", "--", "printenv", "RANK")
    assert sorted(result.out.splitlines()) == ["[rank.0] 0", "[rank.2] 2"]
    assert tether("logs", "1/rank.1").out == "1\n"
    assert 'no task or rank "4"' in tether("run", "-n", 4, "--show", 4, "true", code=125).err


def test_streams_that_go_to_one_place_keep_their_order(tether):
    assert tether("run", "--", *ALTERNATE, stderr=subprocess.STDOUT).out == ALTERNATED
    assert tether("logs", 1).out == ALTERNATED
    errors = tether("logs", 1, "--stderr")
    assert errors.err.startswith(ALTERNATED) and "cannot be told apart" in errors.err
    group = tether.submit("--", *sh(gate()))
    assert tether("exec", group, "--", *ALTERNATE, stderr=subprocess.STDOUT).out == ALTERNATED


def test_a_complaint_is_found_in_joined_streams_and_a_restart_has_two_again(tether):
    script = sh("echo result; echo nothing to work on >&2; exit 3")
    tether("run", "--", *script, stderr=subprocess.STDOUT, code=3)
    assert "nothing to work on" in tether.status(1)["cause"]["message"]
    again = int(tether("restart", 1).out)
    assert tether("logs", "-f", again, "--stdout").out == "result\n"


def test_logs_never_tears_a_line(tether):
    script = f"printf ou; {gate('1')}; echo err >&2; {gate('2')}; echo t"
    group = tether.submit("--", *sh(script))
    follower = tether.start("logs", "-f", group, stderr=subprocess.STDOUT)
    wait_for(lambda: tether("logs", group).out == "ou", "half a line")
    tether.open_gate("1")
    follower.await_output(b"err\n")
    tether.open_gate("2")
    assert follower.finish().out == "err\nout\n"
    assert tether("logs", group, stderr=subprocess.STDOUT).out == "err\nout\n"
    assert tether("logs", group, "--tail", 1, stderr=subprocess.STDOUT).out == "out\n"


def test_a_bar_among_several_tasks_reaches_a_file_though_nothing_follows_it(tether):
    run = tether.start("run", "-n", 2, "--", *sh(f"printf '\\r1%%\\r2%%'; {gate()}; echo"))
    wait_for(tether.groups, "the group")
    follower = tether.start("logs", "-f", 1)
    for reader in (run, follower):
        reader.await_output(b"[rank.0] 2%\n")
        reader.await_output(b"[rank.1] 2%\n")
    tether.open_gate()
    assert sorted(run.finish().out.splitlines()) == ["[rank.0] 2%", "[rank.1] 2%"]


def test_shaped_output_loses_screen_codes_and_keeps_colours(tether):
    written = r"\033[2J\033[1G\033[31mred\nstill\033[0m\n"
    shown = [b"\x1b[31mred\x1b[0m", b"\x1b[31mstill\x1b[0m"]
    for result in (tether("run", "-n", 2, "--", "printf", written), tether("logs", 1)):
        assert lines_of(result.stdout, "rank.0") == lines_of(result.stdout, "rank.1") == shown
    assert b"\x1b[2J" in tether("logs", "1/rank.0").stdout


def test_no_names_gives_whole_lines(tether):
    script = f"""
        if [ $RANK = 0 ]; then printf ha; echo > half; {gate()}; printf lf
        else {gate("half")}; echo between; fi"""
    run = tether.start("run", "-n", 2, "--no-names", "--", *sh(script))
    run.await_output(b"between\n")
    tether.open_gate()
    assert run.finish().out == tether("logs", 1, "--no-names").out == "between\nhalf\n"
    assert "exclude each other" in tether("logs", 1, "--no-names", "--raw", code=2).err


def test_logs_tells_of_earlier_attempts_and_shows_them_all(tether):
    script = "printf try$TETHER_ATTEMPT; [ $TETHER_ATTEMPT = 3 ]"
    tether("run", "--retries", 2, "--", *sh(script))
    last = tether("logs", 1)
    assert last.out == "try3"
    assert re.fullmatch(r"tether: this is attempt 3 of main .*--attempt all.*\n", last.err)
    assert tether("logs", 1, "--attempt", 3).err == ""
    assert tether("logs", 1, "--attempt", "all", stderr=subprocess.STDOUT).out.splitlines() == [
        "try1",
        "tether: attempt 2 of main begins here",
        "try2",
        "tether: attempt 3 of main begins here",
        "try3",
    ]
    assert '"all"' in tether("logs", 1, "--attempt", "every", code=2).err
