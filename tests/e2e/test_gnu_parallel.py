"""The same command lines under tether and under the real GNU parallel."""

import os
import shlex
import shutil

import pytest

from support import gate, sh
from support.needs import need
from support.stacks import await_lines, lines

NAMES = [
    *(b"plain", b"a.txt", b"a.tar.gz", b"a.", b".hidden", b".hidden.txt", b".", b".."),
    *(b"dir/a.txt", b"dir.d/a", b"dir/.b", b"a/b/c.d.e", b"./a.txt", b"../a.txt", b"a//b.c"),
    *(b"/", b"//", b"/top.x", b"/usr/lib/a.so.1", b"dir/", b"dir.d/", b"a/b//", b"./"),
    *(b"two words.txt", b" edges .txt ", b"tab\there.x", b'it\'s "so".txt', b"back\\slash.x"),
    *(b"$(touch ran).x", b"`touch ran`", b"*.txt", b"a;b&c|d>e.f", b"-n", b"--help.x", b"~"),
    *(b"{}", b"{.}/{#}.{1}", b"100%s.x", "naïve/文件.数据".encode(), b"\xff\xfd.\xfc"),
]
LISTS = {
    "names": b"\n".join(NAMES) + b"\n",
    "nul": b"two\nlines.txt\0cr\r.x\0plain\0",
    "csv": b"a.x,dir/b.y,c\n one , two words ,\n,,'\n",
    "tsv": b"a b\tc,d\n$HOME\t*\n",
    "spaced": b"a   b c\nd e     f\n",
    "rates": b"0.1\n0.01\n",
    "models": b"models/small.pt\nlarge one.pt\nx\n",
    "empty": b"",
}
# The options of each, and the arguments that both get.
CASES = [
    ("-a names", "--each names", ""),
    ("-a names", "--each names", "{} {.} {/} {//} {/.} {#}"),
    ("-a names", "--each names", "x{}y {//}/out/{/.}-{#}.tsv --in={}:{.}"),
    ("-a rates", "--each rates", "{#}"),
    ("-j1 -a rates", "-j1 --each rates", "{%} {}"),
    ("-0 -a nul", "-0 --each nul", "{} {.}"),
    ("--colsep , -a csv", "--colsep , --each csv", "{3} {2} {1} {-1} {1.} {2/} {2//} {2/.}"),
    ("--colsep , -a csv", "--colsep , --each csv", ""),
    ("--colsep , -a csv", "--colsep , --each csv", "x{}y {.}"),
    (r"--colsep '\t' -a tsv", r"--colsep '\t' --each tsv", "{2} {1}"),
    ("--colsep ' +' -a spaced", "--colsep ' +' --each spaced", "{2}-{3}"),
    ("-a rates -a models", "--each rates --each models", "--lr={1} {2} {2/.} {#}"),
    ("-a rates -a models -a rates", "--each rates --each models --each rates", ""),
    (r"--colsep '\t' -a tsv -a rates", r"--colsep '\t' --each tsv --each rates", "{3} {2} {1}"),
    ("-a empty", "--each empty", "{}"),
]


@pytest.fixture(autouse=True)
def _lists(tether):
    need(shutil.which("parallel"), "GNU parallel")
    for name, content in LISTS.items():
        (tether.folder / name).write_bytes(content)
    show = tether.folder / "show"
    show.write_text('#!/bin/sh\nfor word; do printf "<%s>" "$word"; done; echo\n')
    show.chmod(0o755)


def parallel(tether, words, code=0):
    # Given one word, it hands that to a shell and quotes what it puts in.
    return tether.shell(f"HOME=$PWD PARALLEL_SHELL=/bin/sh parallel --will-cite {words}", code)


@pytest.mark.parametrize(("theirs", "ours", "arguments"), CASES)
def test_each_item_gets_the_same_arguments(tether, theirs, ours, arguments):
    expected = parallel(tether, f"-k {theirs} {shlex.quote('./show ' + arguments)}").stdout
    assert bool(expected) != ("empty" in ours)
    words = [*shlex.split(ours), "--", "./show", *arguments.split()]
    assert tether("run", "--keep-order", *words).stdout == expected
    (tether.folder / "printed").write_bytes(tether("run", "--dry-run", *words).stdout)
    assert tether.shell("sh printed").stdout == expected
    assert not (tether.folder / "ran").exists()


def test_output_in_order_is_the_same_bytes(tether):
    script = "sleep 0.0$((9 - $1)); printf 'a%s\\nb' $1; printf e$1 >&2; [ $1 != 3 ]"
    (tether.folder / "work").write_text(script)
    expected = parallel(tether, "-k -j4 sh work ::: 1 2 3 4 5 6", code=1)
    result = tether.shell("seq 6 | tether run -q -k --keep-order -j4 --each - sh work", code=1)
    assert result.stdout == expected.stdout
    assert result.stderr.startswith(expected.stderr)


@pytest.mark.parametrize("share", ["1%", "50%", "75%", "200%"])
def test_a_share_of_the_cpus_is_as_many_slots(tether, share):
    cpus = len(os.sched_getaffinity(0))
    if int(parallel(tether, "--number-of-threads").out) != cpus:
        pytest.skip("GNU parallel counts CPUs that this process may not use")
    most = 2 * cpus + 1
    report = parallel(tether, f"-j {share} 'echo {{= $_ = $Global::max_jobs_running =}}' ::: 1")
    ours = tether.shell(f"seq {most} | tether run --dry-run -j {share} --each - echo {{%}}").out
    assert max(map(int, ours.replace("echo", "").split())) == int(report.out)


def test_items_that_run_together_have_different_slots(tether, crash):
    script = f"mkdir slot$1 && echo $1 >> trace && {{ {gate()}; }} && rmdir slot$1"
    group = tether.submit("--each", "names", "-j3", "--", *sh(script), "sh", "{%}")
    await_lines(tether, 3)
    crash()
    tether.open_gate()
    tether.wait(group)
    assert sorted(set(lines(tether))) == ["1", "2", "3"]
