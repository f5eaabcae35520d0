"""`tether profile`, and `--pid` for it and for `tether stacks`."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from support import ROOT, announce, gate, need, need_root, need_tool, py, sh, wait_for

JOBS = ROOT / "tests/e2e/programs"
MPIRUN = shlex.split(
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo "
    "--mca pml ob1 --mca btl self,vader -n 3"
)

# Replicas that meet at a barrier of files. Rank 1 is slow, in a function with an awkward name.
AWKWARD = """
    import os, time
    rank = int(os.environ["RANK"])
    scope = {"time": time}
    exec(compile("def slow(): time.sleep(0.1)", "<script>alert(1)<'&\\">.py", "exec"), scope)
    slow = scope["slow"]
    slow.__code__ = slow.__code__.replace(co_name="<img src=x>", co_qualname="<img src=x>")
    def barrier(step):
        open(f"{step}.{rank}", "w").close()
        while not os.path.exists(f"{step}.{1 - rank}"):
            time.sleep(0.002)
    for step in range(10**6):
        if rank == 1:
            slow()
        barrier(step)
        if step == 0:
            print("ready", flush=True)
"""


def compiled(folder, compiler, source, *flags):
    need(shutil.which(compiler), compiler)
    subprocess.run([compiler, "-g", *flags, source, "-o", folder / "job"], check=True)
    return folder / "job"


@pytest.fixture(scope="module")
def sockets(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("sockets"), "cc", JOBS / "uneven.c")


@pytest.fixture(scope="module")
def mpi(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("mpi"), "mpicc", JOBS / "uneven.c", "-DWITH_MPI")


def start(tether, ranks, *arguments):
    group = tether.submit(*arguments)
    wait_for(lambda: tether("logs", group).out.count("ready") == ranks, "the ranks", 180)
    return group


def profile(tether, *target, seconds=3):
    return tether("profile", *target, "--for", seconds, "--json").json


def start_awkward(tether):
    tether.env["PATH"] += f":{need_tool('py-spy').parent}"
    return start(tether, 2, "-n", 2, "--", *py(AWKWARD))


def line_of(text):
    lines = (JOBS / "uneven.py").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def samplers(tether):
    return tether.processes("tether-profile")


def py_spies_of(tether, sampler):
    """They get no variables, so they are not among the test's processes."""
    threads = f"/proc/{sampler.pid}/task"
    lists = (sampler.read(f"task/{thread}/children") for thread in os.listdir(threads))
    return [int(pid) for children in lists for pid in children.split()]


def has_ended(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return ") Z " in stat.read()
    except OSError:
        return True


def test_the_slow_rank_is_named_among_plain_sockets(tether, sockets):
    group = start(tether, 3, "-n", 3, "--", sockets, 2)
    found = profile(tether, group)
    slow = found["straggler"]
    assert (slow["task"], slow["rank"]) == ("rank.2", None)
    assert slow["summary"].startswith("augment (uneven.c:")
    assert slow["share"] > 0.4
    assert [rank["waiting"] > 0.4 for rank in found["ranks"]] == [True, True, False]
    assert tether.status(group)["state"] == "running"


def test_even_ranks_have_no_straggler_on_too_few_cores(tether, sockets):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    group = start(tether, 5, "-n", 5, "--", "taskset", "-c", cores, sockets)
    found = profile(tether, group)
    assert found["straggler"] is None
    assert all(rank["samples"] >= 20 for rank in found["ranks"])


def test_ranks_that_spin_in_mpi_are_waiting(tether, mpi):
    group = start(tether, 3, "--", *MPIRUN, mpi, 1)
    lines = tether("profile", group, "--for", 3).out.splitlines()
    assert lines[0].startswith("main:rank.1 holds the others back ")
    assert "of the time: augment (uneven.c:" in lines[0]
    assert lines[3].startswith("main:rank.0")
    assert "MPI_Allreduce (uneven.c:" in lines[3]


def test_a_pytorch_rank_that_sleeps_computes_or_loads_is_named(tether):
    way = tether.folder / "way"
    way.write_text("even")
    group = start(tether, 2, "-n", 2, "--", need_tool("python"), JOBS / "uneven.py")
    assert profile(tether, group)["straggler"] is None
    for name, summary in {
        "sleeps": f"rest (uneven.py:{line_of('time.sleep(0.2)')})",
        "computes": f"augment (uneven.py:{line_of('while time.thread_time()')})",
        "loads": f"__getitem__ (uneven.py:{line_of('time.sleep(0.3)')}), in a DataLoader worker",
    }.items():
        way.write_text(name)
        found = profile(tether, group)
        assert found["straggler"]["task"] == "rank.1"
        assert found["straggler"]["summary"] == summary
        commonest = found["ranks"][0]["places"][0]
        assert commonest["waiting"]
        assert commonest["summary"].startswith("backward (uneven.py:")


@pytest.mark.parametrize("launcher", ["torchrun", "spawn"])
def test_ranks_inside_one_task_are_compared_like_replicas(tether, launcher):
    way = tether.folder / "way"
    way.write_text("even")
    job = JOBS / "uneven.py"
    if launcher == "torchrun":
        command = [
            need_tool("torchrun"),
            "--standalone",
            "--local-addr=127.0.0.1",
            "--nproc-per-node=2",
            job,
        ]
    else:
        command = [need_tool("python"), job, "--spawn"]
    group = start(tether, 2, "--", *command)
    found = profile(tether, group)
    assert [(rank["task"], rank["rank"]) for rank in found["ranks"]] == [("main", 0), ("main", 1)]
    assert found["straggler"] is None
    way.write_text("sleeps")
    headline = tether("profile", group, "--for", 3).out.splitlines()[0]
    assert headline.startswith("main:rank.1 holds the others back ")
    assert headline.endswith(f" of the time: rest (uneven.py:{line_of('time.sleep(0.2)')})")
    slow = profile(tether, "--pid", tether.status(group)["tasks"][0]["pid"])["straggler"]
    assert (slow["task"], slow["rank"]) == (str(found["ranks"][1]["pid"]), 1)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links |= {value[0] for name, value in attrs if name in ("href", "src")}

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_stands_alone_and_has_names_as_text(tether):
    group = start_awkward(tether)
    name = "<img src=x> (<script>alert(1)<'&\">.py:1)"
    assert name in tether("profile", group, "--for", 2, "--output", "page.html").out
    page = Page((tether.folder / "page.html").read_text())
    assert not page.tags & {"script", "img", "link"}
    assert page.links == {"#"}
    # In the flame graph and among the places, where it may be once as waiting and once as working.
    assert page.texts.count(name) in (2, 3)


def test_the_keeper_reads_for_a_sampler_that_may_not(tether):
    """As under Yama, which still lets the sampler trace its own children."""
    tether.copy_programs()
    helper = tether.programs / "tether-profile"
    real = helper.rename(tether.programs / "real-profile")
    helper.write_text(f"""#!{sys.executable}
import errno, os, seccomp, sys
rules, denied = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
rules.add_rule(denied, "process_vm_readv")
rules.add_rule(denied, "ptrace", seccomp.Arg(0, seccomp.EQ, 0x4206))  # PTRACE_SEIZE
rules.load()
os.execv("{real}", sys.argv)
""")
    helper.chmod(0o755)
    slow = profile(tether, start_awkward(tether))["straggler"]
    assert (slow["task"], slow["summary"][:11]) == ("rank.1", "<img src=x>")


def test_no_system_call_of_the_program_fails(tether):
    (tether.folder / "job.c").write_text("""
        #include <stdio.h>
        #include <sys/epoll.h>
        int main(void) {
          struct epoll_event event;
          int set = epoll_create1(0);
          puts("ready");
          fflush(stdout);
          do for (volatile int i = 0; i < 20000; ++i) continue;
          while (epoll_wait(set, &event, 1, 1) == 0);
          return 1;
        }
    """)
    job = compiled(tether.folder, "cc", tether.folder / "job.c")
    group = start(tether, 8, "-n", 8, "--", job)
    assert len(profile(tether, group)["ranks"]) == 8
    assert tether.status(group)["state"] == "running"


def test_stacks_are_taken_while_a_profile_is(tether, sockets):
    group = start(tether, 2, "-n", 2, "--", sockets, 1)
    command = tether.start("profile", group, "--for", "1h")
    wait_for(lambda: samplers(tether), "the sampler")
    for _ in range(5):
        for found in tether("stacks", group, "--json").json["groups"]:
            assert "(uneven.c:" in found["summary"]
    assert command.running


@pytest.mark.parametrize("by_pid", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_profile_leaves_nothing(tether, by_pid, number):
    group = start_awkward(tether)
    pids = [task["pid"] for task in tether.status(group)["tasks"]]
    files = set((tether.home / "groups").rglob("*"))
    target = ["--pid", *pids] if by_pid else [group]
    command = tether.start("profile", *target, "--for", "1h", "--output", "page.html")
    [sampler] = wait_for(lambda: samplers(tether), "the sampler")
    wait_for(lambda: len(py_spies_of(tether, sampler)) == 2, "py-spy")
    py_spies = py_spies_of(tether, sampler)
    os.killpg(command.process.pid, number) if number == signal.SIGINT else command.signal(number)
    command.finish(-number)
    sampler.await_exit()
    wait_for(lambda: all(map(has_ended, py_spies)), "py-spy to end")
    wait_for(lambda: set((tether.home / "groups").rglob("*")) == files, "its files to go")
    assert not (tether.folder / "page.html").exists()
    for rank in map(tether.process, pids):
        wait_for(lambda rank=rank: rank.field("State") in "RS", "the rank to go on")


def test_a_new_daemon_ends_the_sampler_of_the_last_and_starts_again(tether):
    group = tether.submit("--", *sh(f"{announce()}; {gate()}"))
    tether.announced()
    command = tether.start("profile", group, "--for", "1h")
    [first] = wait_for(lambda: samplers(tether), "the sampler")
    tether.daemon().kill()
    first.await_exit()
    wait_for(lambda: samplers(tether), "another sampler")
    assert command.running


def test_a_profile_ends_with_its_group(tether):
    group = tether.submit("--", "sleep", 2)
    wait_for(lambda: tether.status(group)["tasks"][0]["pid"], "its start")
    found = profile(tether, group, seconds="1h")
    assert (found["straggler"], found["ranks"][0]["working"]) == (None, 1)


def test_what_cannot_be_profiled_is_refused(tether):
    tether("run", "--", "true")
    assert "has ended" in tether("profile", 1, code=1).err
    group = tether.submit("--", *sh(f"{announce()}; {gate()}"))
    tether.announced()
    for duration in ("0", "2h"):
        assert "from 100ms to 1h" in tether("profile", group, "--for", duration, code=2).err
    assert "cannot write no/page.html" in tether("profile", group, "-o", "no/page.html", code=1).err
    assert "needs TARGET or --pid" in tether("profile", code=2).err
    tether("pause", group)
    assert "is paused" in tether("profile", group, code=1).err


def test_the_python_client_takes_profiles(tether, python, sockets):
    group = start(tether, 2, "-n", 2, "--", sockets, 1)
    python.run(f"""
        group = Client().group({group})
        found = group.profile(2)
        assert (found.straggler.task, found.straggler.rank) == ("rank.1", None)
        assert found.frames[found.ranks[1].stacks[0].frames[-1]].function == "augment"
        assert group.task("rank.0").profile(0.1).straggler is None
    """)


def test_pids_of_a_launcher_or_of_its_ranks_need_no_daemon(tether, mpi):
    launcher = tether.spawn(*MPIRUN, mpi, 1)
    wait_for(lambda: launcher.stdout.count(b"ready") == 3, "the ranks")
    ranks = tether.processes("job")
    [slow] = [rank for rank in ranks if b"OMPI_COMM_WORLD_RANK=1\0" in rank.read("environ")]
    pids = [rank.pid for rank in ranks]
    found = profile(tether, "--pid", launcher.process.pid)["straggler"]
    assert (found["task"], found["rank"]) == (str(slow.pid), 1)
    for given in ([launcher.process.pid], pids, [",".join(map(str, pids)), launcher.process.pid]):
        groups = tether("stacks", "--pid", *given, "--json").json["groups"]
        names = [name for group in groups for name in group["tasks"]]
        assert len(names) == 3
        assert f"{slow.pid}:rank.1" in names
    assert not tether.home.exists()
    launcher.signal(signal.SIGTERM)
    launcher.finish(None)


@pytest.mark.parametrize("command", ["stacks", "profile"])
def test_a_pid_that_cannot_be_read_is_refused(tether, command):
    assert "there is no process 4999999" in tether(command, "--pid", 4999999, code=1).err
    assert '"train" is not a process id' in tether(command, "--pid", "train", code=2).err
    need_root()
    roots = tether.spawn("sleep", 3600).process.pid
    tether.drop_privileges()
    assert "belongs to another user" in tether(command, "--pid", roots, code=1).err
    guarded = tether.spawn(
        *py("import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print(flush=1); time.sleep(3600)")
    )
    guarded.await_output(b"\n")
    refusal = tether(command, "--pid", guarded.process.pid, code=1).err
    assert f"cannot trace process {guarded.process.pid}: " in refusal
    assert not tether.home.exists()
