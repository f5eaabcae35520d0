"""What `tether run` prints is exactly what the tasks wrote."""

import random
import subprocess

from support import gate, py, sh
from support.needs import is_sanitized

MIB = 1 << 20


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
