"""A task's surroundings are its submitter's, byte for byte, and never the daemon's."""

import os

from support import announce, gate, sh


def environment(tether, *options, **keywords):
    entries = tether("run", *options, "--", "env", "-0", **keywords).stdout.split(b"\0")[:-1]
    variables = dict(os.fsdecode(entry).split("=", 1) for entry in entries)
    assert len(variables) == len(entries), "a variable is there twice"
    return variables


def replica_environments(tether, count, *options, **keywords):
    tether("run", "-n", count, *options, "--", *sh("env > env$RANK"), **keywords)
    files = [tether.folder / f"env{rank}" for rank in range(count)]
    return [dict(line.split("=", 1) for line in file.read_text().splitlines()) for file in files]


def test_the_environment_is_the_submitters_plus_tethers_own(tether):
    tether("daemon", "start", env={"A": "1"})
    variables = environment(tether, env={"B": "2"})
    assert variables.pop("TETHER_KEEPER")
    assert variables == tether.env | {
        "B": "2",
        "TETHER_ADDRESS": tether("daemon", "status", "--json").json["address"],
        "TETHER_GROUP": "1",
        "TETHER_TASK": "main",
        "TETHER_ATTEMPT": "1",
        "TETHER_TMPDIR": str(tether.home / "tmp/1"),
        "PYTHONUNBUFFERED": "1",
        "PYTHONFAULTHANDLER": "1",
    }


def test_e_wins_over_added_variables_and_those_over_inherited_ones(tether):
    inherited = {"A": "old", "TETHER_ATTEMPT": "9", "PYTHONUNBUFFERED": ""}
    variables = environment(
        tether, "-e", "A=x", "-e", "A=a=b, c", "-e", "TETHER_TASK=t", env=inherited
    )
    expected = {"A": "a=b, c", "TETHER_TASK": "t", "TETHER_ATTEMPT": "1", "PYTHONUNBUFFERED": ""}
    assert variables.items() >= expected.items()


def test_a_service_managers_variables_are_not_inherited(tether):
    inherited = {
        "NOTIFY_SOCKET": str(tether.folder / "s"),
        "WATCHDOG_USEC": "1",
        "WATCHDOG_PID": "2",
    }
    assert environment(tether, env=inherited).keys().isdisjoint(inherited)


def test_arguments_variables_and_the_folder_are_bytes(tether):
    odd = b"\xff\xfe \n*$HOME'\"\\;"
    folder = tether.folder / os.fsdecode(odd)
    folder.mkdir()
    script = sh('printf "%s|" "$@" "$ODD" "$FLAG"; pwd -P')
    options = {"cwd": folder, "env": {"ODD": os.fsdecode(odd)}}
    result = tether("run", "-e", b"FLAG=" + odd, "--", *script, "sh", odd, "", **options)
    assert result.stdout == b"|".join([odd, b"", odd, odd, bytes(folder)]) + b"\n"


def test_a_megabyte_of_arguments_arrives(tether):
    arguments = [f"{n:0100}" for n in range(10_000)]
    assert tether("run", "--", "echo", *arguments).out.split() == arguments


def test_cwd_is_relative_to_the_submitters_folder(tether):
    tether("daemon", "start", cwd="/")
    (tether.folder / "sub").mkdir()
    assert tether("run", "--cwd", "sub", "--", "pwd").out == f"{tether.folder}/sub\n"


def test_the_program_is_looked_up_in_the_tasks_path(tether):
    tether("daemon", "start")
    (tether.folder / "greet").write_text("#!/bin/sh\necho hello\n")
    (tether.folder / "greet").chmod(0o755)
    assert tether("run", "--", "greet", env={"PATH": str(tether.folder)}).out == "hello\n"
    assert tether("run", "-e", f"PATH={tether.folder}", "--", "greet").out == "hello\n"
    tether("run", "--", "greet", code=127)


def test_umask_limits_nice_and_affinity_are_the_submitters(tether):
    tether("daemon", "start")
    probe = "sh -c 'umask; cat /proc/self/limits; nice; grep Cpus_allowed_list /proc/self/status'"
    cpu = max(os.sched_getaffinity(0))
    scene = f"umask 027; ulimit -Sn 333; ulimit -t 9999; nice -n 3 taskset -c {cpu}"
    expected = tether.shell(f"{scene} {probe}").out
    assert expected != tether.shell(probe).out
    assert tether.shell(f"{scene} tether run -- {probe}").out == expected


def test_a_task_starts_with_a_clean_slate(tether):
    # The daemon's starter leaks a descriptor, and ignores and blocks signals.
    tether.shell(
        "env --ignore-signal=USR1,PIPE --block-signal=USR2 tether daemon start 7</dev/null"
    )
    group = tether.submit("--", "sleep", 600)
    tether("run", "--", "true")
    task = tether.process(tether.status(group)["tasks"][0]["pid"])
    assert os.getsid(task.pid) == task.pid
    assert int(task.field("SigIgn"), 16) == int(task.field("SigBlk"), 16) == 0
    assert os.readlink(f"/proc/{task.pid}/fd/0") == "/dev/null"
    # The fourth is the folder that ls reads.
    assert tether("run", "--", "ls", "/proc/self/fd").out.split() == ["0", "1", "2", "3"]


def test_replicas_get_the_variables_of_torchrun(tether):
    ranks = replica_environments(tether, 3)
    for rank, variables in enumerate(ranks):
        expected = dict.fromkeys(["RANK", "LOCAL_RANK", "ROLE_RANK"], str(rank))
        expected |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"], "3")
        expected |= {
            "TETHER_TASK": f"rank.{rank}",
            "GROUP_RANK": "0",
            "GROUP_WORLD_SIZE": "1",
            "TORCHELASTIC_RESTART_COUNT": "0",
            "TORCHELASTIC_MAX_RESTARTS": "0",
            "TORCHELASTIC_USE_AGENT_STORE": "False",
            "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1",
            "NCCL_ASYNC_ERROR_HANDLING": "1",
            "TORCH_NCCL_DUMP_ON_TIMEOUT": "1",
            "TORCH_FR_BUFFER_SIZE": "2000",
            "OMP_NUM_THREADS": "1",
        }
        assert variables.items() >= expected.items()
    for name in ("MASTER_ADDR", "MASTER_PORT", "ROLE_NAME", "TORCHELASTIC_RUN_ID", "TETHER_TMPDIR"):
        assert len({variables[name] for variables in ranks}) == 1
    assert len({variables["TORCHELASTIC_ERROR_FILE"] for variables in ranks}) == 3


def test_the_thread_count_is_set_only_for_several_replicas_and_when_unset(tether):
    assert "OMP_NUM_THREADS" not in replica_environments(tether, 1)[0]
    ranks = replica_environments(tether, 2, env={"OMP_NUM_THREADS": "4"})
    assert ranks[0]["OMP_NUM_THREADS"] == "4"


def test_live_groups_get_different_master_ports(tether):
    script = sh("echo $MASTER_PORT > port$TETHER_GROUP; exec sleep 600")
    groups = [tether.submit("-n", 1, "--", *script) for _ in range(10)]
    assert len({int(tether.await_file(f"port{group}")) for group in groups}) == 10


def test_the_scratch_folder_lasts_as_long_as_the_group(tether):
    group = tether.submit("--", *sh(f'touch "$TETHER_TMPDIR/file"; {announce()}; {gate()}'))
    tether.announced()
    assert (tether.home / f"tmp/{group}/file").exists()
    tether("interrupt", "--force", group)
    assert not (tether.home / f"tmp/{group}").exists()


def test_a_pipe_is_no_program(tether):
    os.mkfifo(tether.folder / "pipe", 0o755)
    assert "it is not a regular file" in tether("run", "--", "./pipe", code=126).err
