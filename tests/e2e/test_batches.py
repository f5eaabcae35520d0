"""`--each`: a task for each line."""

import os
import re

import pytest

from support import gate, sh, wait_for
from support.stacks import await_lines, group_file, lines
from support.terminal import CTRL_C, Terminal

ERASE = b"\r\x1b[K"


def each(tether, content):
    (tether.folder / "items").write_bytes(content)
    return ["--each", "items"]


def numbers(tether, count):
    return each(tether, b"".join(b"%d\n" % number for number in range(count)))


def visible(screen):
    """The lines that stay on a terminal."""
    return [line.rpartition(ERASE)[2].decode() for line in screen.split(b"\r\n")]


def test_a_line_is_one_argument_and_no_shell_reads_it(tether):
    items = [b"two words", b"$(touch ran); *", b"-n", b" '\"{} ", b"\xff\xfe"]
    script = 'printf "%s|%s|%s\\n" $# "$1" "$TETHER_ITEM"'
    result = tether("run", *each(tether, b"\n".join(items)), "-j", 1, "--", *sh(script), "sh")
    assert result.stdout.splitlines() == [
        b"[job.%d] 1|%s|%s" % (index, item, item) for index, item in enumerate(items)
    ]
    assert not (tether.folder / "ran").exists()


def test_the_line_replaces_each_pair_of_braces(tether):
    assert tether("run", *each(tether, b"a{}\n"), "--", "echo", "{}.{}", "z").out == "a{}.a{} z\n"


def test_without_a_command_each_line_is_one_for_the_shell(tether):
    batch = each(tether, b"\xef\xbb\xbfecho a | tr a b\r\n\r\nexit 4\r\n")
    assert tether("run", *batch, "-j", 1, code=4).out == "[job.0] b\n"


def test_items_may_come_from_a_pipe_and_be_separated_by_nul(tether):
    result = tether.shell(
        r"printf 'a\nb\0\0c\r\0' | tether run --each - -0 -j1 --raw printf '<%s>'"
    )
    assert result.stdout == b"<a\nb><c\r>"


@pytest.mark.parametrize("command", ["run", "submit"])
def test_an_empty_input_does_nothing_and_succeeds(tether, command):
    assert tether(command, *each(tether, b"\n\r\n"), "--", "false").out == ""
    assert not tether.has_daemon()


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (r"printf 'a\0b' | tether run --each - echo", "give -0"),
        ("tether run -0 echo", "without --each"),
        ("echo a | tether run --each - -n 2 echo", "exclude each other"),
        ("echo a | tether run --each - -i cat", "can read stdin"),
        ("tether run --each absent echo", "No such file"),
        ("truncate -s 61M big; tether run -0 --each big echo", "larger than the limit"),
        ("seq 1000001 > many; tether run --each many echo", "at most 1,000,000 items"),
        ("seq 1001 > k; tether run --each k --each k echo", "at most 1,000,000 items"),
        (r"yes | tr -d '\n' | tether run --each - echo", "this line does not end"),
        ("echo a | tether run --each - --each - echo", "can read stdin"),
        ("tether run --colsep , echo", "without --each"),
        ("echo a | tether run --each - --colsep ,", "needs a command"),
        ("echo a | tether run --each - --colsep '((' echo", "nor a usable pattern"),
        ("echo a | tether run --each - --colsep 'x*' echo", "matches an empty text"),
        ("echo a | tether run --each - -j 0% echo", "not a percentage above 0%"),
        ("echo a | tether run --each - --task-timeout 50% echo", "not a percentage above 100%"),
        ("tether run --task-timeout 300% echo", "it needs --each"),
    ],
)
def test_misuse_is_explained(tether, script, words):
    assert words in tether.shell(script, code=125).err


@pytest.mark.parametrize("jobs", [None, 3])
def test_so_many_run_at_once_and_each_runs_once(tether, crash, jobs):
    at_once = jobs or len(os.sched_getaffinity(0))
    options = [*numbers(tether, at_once + 20), *(["-j", jobs] if jobs else [])]
    group = tether.submit(*options, "--", *sh(f"echo $TETHER_ITEM >> trace; {gate()}"))
    await_lines(tether, at_once)
    crash()
    assert tether.status(group)["counts"]["running"] == at_once
    tether.open_gate()
    crash()
    tether.wait(group)
    assert sorted(map(int, lines(tether))) == list(range(at_once + 20))


def test_the_first_failure_stops_the_batch(tether):
    result = tether("run", *numbers(tether, 5), "-j", 1, "--", "test", "{}", "!=", 1, code=1)
    assert list(tether.task_states(1).values()) == ["succeeded", "failed"] + ["skipped"] * 3
    assert "the 4 items that did not succeed" in result.err


def test_the_failed_items_are_listed_and_can_be_run_again(tether, crash):
    batch = each(tether, b"good\nbad one\nfine\nbad \x1b[2J\n")
    script = f"""
        echo "$1" >> trace; {gate()}
        case $1 in bad*) [ -e mended ] || exit 3; esac"""
    run = tether.start("run", *batch, "-k", "--", *sh(script), "sh")
    await_lines(tether, 1)
    crash()
    tether.open_gate()
    for said in (run.finish(3).err, tether("wait", 1, code=3).err):
        assert "2 of 4 items failed" in said
        assert re.search(r"job\.1: bad one \(.*3\)\n.*job\.3: bad \\x1b\[2J", said)
        assert said.endswith("tether restart --failed 1\n")
    assert tether("wait", "-q", 1, code=3).err == ""
    tether.open_gate("mended")
    crash()
    tether.wait(int(tether("restart", "--failed", 1).out))
    assert sorted(lines(tether)[4:]) == ["bad \x1b[2J", "bad one"]


def test_a_long_list_of_failures_is_cut(tether):
    said = tether("run", *numbers(tether, 60), "-k", "--", "false", code=1).err
    assert "job.49: 49" in said
    assert "and 10 more" in said


def test_each_item_has_its_own_retries(tether):
    script = "echo $TETHER_ITEM >> trace; [ $TETHER_ATTEMPT -gt $TETHER_ITEM ]"
    result = tether("run", *numbers(tether, 4), "-k", "--retries", 2, "--", *sh(script), code=1)
    assert sorted(lines(tether)) == list("011222333")
    assert "1 of 4 items failed" in result.err


def test_a_task_of_a_group_file_can_be_a_batch(tether):
    tasks = {
        "say": {"command": 'echo "$1" >> trace', "each": ["a; b", "$c"]},
        "last": {"command": "echo last >> trace", "after": ["say"]},
    }
    file = group_file(tether, tasks, jobs=1)
    tether("run", *file)
    tether("run", *file, *each(tether, b"flag\n"))
    assert lines(tether) == ["a; b", "$c", "last", "flag", "last"]


def test_more_items_than_a_page_holds_all_run_and_report(tether):
    result = tether("run", *numbers(tether, 1100), "--raw", "--", "echo", patience=300)
    assert sorted(map(int, result.stdout.split())) == list(range(1100))
    assert tether.status(1)["tasks"][-1]["item"] == "1099"


def test_a_terminal_shows_progress_that_never_mixes_with_output(tether):
    script = f"echo out $1; [ $1 = 0 ] || {gate()}; echo err $1 >&2"
    arguments = ["run", *numbers(tether, 4), "-j", 1, "--", *sh(script), "sh"]
    terminal = Terminal(tether, "tether", *arguments, env={"NO_COLOR": "1"})
    terminal.expect(rb"1/4 done \(25%\), 1 running(, \w+ left)?")
    tether.open_gate()
    assert sorted(visible(terminal.finish())) == sorted(
        ["", *(f"[job.{n}] {stream} {n}" for n in range(4) for stream in ("out", "err"))]
    )


def test_progress_keeps_away_from_an_unfinished_line(tether):
    script = f"printf half; {gate()}; echo ' whole'"
    terminal = Terminal(tether, "tether", "run", *numbers(tether, 1), "--", *sh(script))
    terminal.expect(b"half")
    tether.open_gate()
    assert visible(terminal.finish()) == ["half whole", ""]


def test_ctrl_c_leaves_no_progress_behind(tether):
    terminal = Terminal(tether, "tether", "run", *numbers(tether, 9), "--", *sh(gate()))
    terminal.expect(b"0/9 done")
    terminal.type(CTRL_C)
    shown = visible(terminal.finish(-2))
    assert [line for line in shown if "done (" in line] == []
    assert "tether restart --failed 1" in shown[-2]


@pytest.mark.parametrize(
    "line", ["tether run -q --each items true", "tether run --each items true|cat"]
)
def test_there_is_no_progress_when_quiet_or_piped(tether, line):
    numbers(tether, 3)
    assert Terminal(tether, "sh", "-c", line).finish() == b""


def test_a_line_of_spaces_is_blank(tether):
    (tether.folder / "items").write_text("a\n \t\r\n b \n")
    assert (
        tether("run", "--raw", "-j1", "--each", "items", "--", "printf", "<%s>").out == "<a>< b >"
    )


def test_a_command_that_its_items_would_blow_up_is_refused(tether):
    (tether.folder / "items").write_text("x" * 20_000)
    result = tether("submit", "--each", "items", "--", "true", "{}" * 10_000, code=2)
    assert "its longest item in place of each {}" in result.err


def test_items_run_once_each_through_kills_of_the_daemon(tether):
    count = 1500
    (tether.folder / "items").write_text("".join(f"{number}\n" for number in range(count)))
    ran = tether.folder / "ran"
    ran.touch()
    script = sh('echo "$TETHER_ITEM" | tee -a ran')
    run = tether.start("run", "--raw", "--each", "items", "-j4", "--", *script)
    for goal in range(100, count - 200, 200):
        wait_for(lambda goal=goal: len(ran.read_text().split()) >= goal, "more items")
        tether("daemon", "start")
        tether.daemon().kill()
    for text in (run.finish().out, ran.read_text()):
        assert sorted(map(int, text.split())) == list(range(count))


def test_the_longest_item_runs_and_a_longer_one_is_refused_with_the_true_limit(tether):
    run = ["run", "--each", "items", "--", *sh("echo ${#0} ${#TETHER_ITEM}")]
    (tether.folder / "items").write_text("x" * 131_059)
    assert tether(*run).out == "131059 131059\n"
    (tether.folder / "items").write_text("x" * 131_060)
    assert "at most 131,059 bytes, not 131,060" in tether(*run, code=125).err


@pytest.mark.parametrize("content", [b"a\rb c\r\rd", b"a\rb c\rd\n", b"a\r\nb c\r\nd\r\n"])
def test_a_list_reads_alike_whatever_ends_its_lines(tether, content):
    printed = tether("run", "--dry-run", *each(tether, content), "--", "echo").out
    assert printed == "echo a\necho 'b c'\necho d\n"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["sh", "-c", "echo {} > {.}.out"], """sh -c 'echo "$1" > "$2".out' sh '{}' '{.}'"""),
        (["nice", "/bin/bash", "-ec", 'echo "x{}"', "0", "{}"], """'echo "x${1}"' 0 '{}'"""),
        (["python3.11", "-c", "print('{/}')"], "put {/} after the script, and read sys.argv[1]"),
        (["cp", "{}", "{1}.bak"], "{1} is a column only with --colsep"),
    ],
)
def test_a_doubtful_command_gets_a_warning(tether, command, advice):
    assert advice in tether("run", "--dry-run", *each(tether, b"a\n"), "--", *command).err


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", 'echo "${1}" ${#} {#}', "sh", "{}"],
        ["grep", "-c", "{}", "file"],
        ["git", "diff", "HEAD@{1}"],
    ],
)
def test_a_safe_command_gets_no_warning(tether, command):
    assert tether("run", "--dry-run", *each(tether, b"a\n"), "--", *command).err == ""


def test_the_safe_form_does_what_was_meant_and_runs_no_item(tether):
    batch = each(tether, b"it's $(touch ran).x\n")
    script = """printf '<%s>' {} "a {.}" 'b {/}'"""
    warning = tether("run", "--dry-run", *batch, "--", *sh(script)).err
    result = tether.shell("tether run --each items -- " + warning.partition("safe form is: ")[2])
    assert result.out == "<it's $(touch ran).x><a it's $(touch ran)><b it's $(touch ran).x>"
    assert result.err == ""
    assert not (tether.folder / "ran").exists()


def test_a_script_of_a_group_file_takes_a_number_but_no_text(tether):
    file = group_file(tether, {"a": {"command": 'echo {#} "$1"', "each": ["x y"]}})
    assert tether("run", *file).out == "1 x y\n"
    file = group_file(tether, {"a": {"command": "echo {/.}", "each": ["x"]}})
    assert "the item in {/.} for code" in tether("check", *file, code=2).err


def test_a_sweep_names_its_items_by_their_values(tether):
    (tether.folder / "rates").write_text("0.1\n0.2\n")
    script = sh('echo "$TETHER_ITEM"; [ "$1 $2" != "0.2 a" ]')
    words = ["--each", "rates", *each(tether, b"a\nb\n"), "-k", "--raw", "-j1", "--", *script, "sh"]
    result = tether("run", *words, code=1)
    assert result.out == "0.1 a\n0.1 b\n0.2 a\n0.2 b\n"
    assert "job.2: 0.2 a (" in result.err


def test_an_item_that_takes_far_longer_than_the_median_times_out(tether):
    batch = each(tether, b"0\n0\n0\n600\n")
    result = tether("run", *batch, "-j1", "--task-timeout", "300%", "--", "sleep", code=124)
    assert re.search(r"job\.3: timed out after .*, where the median is", result.err)


def test_an_item_waits_for_free_memory(tether):
    said = tether("run", *numbers(tether, 1), "--min-free-memory", "900T", "true", code=126).err
    number, unit = re.search(r"there is ([\d.]+) (\w)iB in all", said).groups()
    nearly_all = f"{float(number) - 0.06:.2f}{unit}"
    group = tether.submit(*numbers(tether, 1), "--min-free-memory", nearly_all, "--", "true")
    wait_for(lambda: tether.status(group)["tasks"][0]["waiting_for"] == "free memory", "a wait")
    tether("interrupt", group)
    assert (
        tether("run", *numbers(tether, 3), "--min-free-memory", "1M", "--raw", "-j1", "echo").out
        == "0\n1\n2\n"
    )
