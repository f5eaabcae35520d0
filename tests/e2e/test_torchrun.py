"""`tether torchrun`, beside the real torchrun."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import ROOT, need_tool, wait_for
from support.etcd import Etcd
from support.network import Network

PEER = Path(__file__).parent / "programs/torchrun_peer.py"

# It notes what it sees. With "fail", local rank 0 fails the first time, once all have noted that.
RANK = """#!/usr/bin/python3 -S
import glob, json, os, sys, time
rank, attempt = os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"]
sys.stdout.write(f"said out {rank}\\n")
sys.stdout.flush()
sys.stderr.write(f"said err {rank}\\n")
with open(f"seen.{attempt}.{rank}", "w") as file:
    json.dump({"argv": sys.orig_argv, **os.environ}, file)
os.rename(f"seen.{attempt}.{rank}", f"seen.{attempt}.{rank}.json")
if "fail" in sys.argv and (rank, attempt) == ("0", "0"):
    while len(glob.glob("seen.*.json")) < int(os.environ["WORLD_SIZE"]):
        time.sleep(0.01)
    sys.exit(1)
"""

# Each picks its own where the command line names none.
CHOSEN = {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"}
# tether keeps the first to itself, and has no store that the ranks could use.
DIFFERENT = {"TORCHELASTIC_ERROR_FILE", "TORCHELASTIC_USE_AGENT_STORE"}
DIFFERENT |= {"TORCH_NCCL_DUMP_ON_TIMEOUT"}  # tether turns the flight recorder on.
# Importing PyTorch sets some of its own, which torchrun's ranks then inherit.
COMPARED = re.compile(
    r"argv|.*RANK|.*WORLD_SIZE|ROLE_.*|MASTER_.*|TORCH(ELASTIC|_NCCL)_.*|OMP_.*|CUDA_.*"
)

# A command line, and those of CHOSEN that it settles. {node} makes it one for two nodes.
LINES = [
    ("rank.py", set()),
    ("--standalone --nproc-per-node 2 rank.py --lr 0.1 -m --standalone '' -- x", set()),
    ("--nnodes=1 --nproc_per_node=2 --master_port=29511 --rdzv_id=7 rank.py -- a", CHOSEN),
    ("--nproc-per-node cpu --master-addr localhost --master-port 29512 -- rank.py", CHOSEN),
    ("--nnode 1:1 --nproc-per auto --role trainer --monitor_interval 0.05 -m rank a", set()),
    ("--rdzv-backend c10d --rdzv-endpoint localhost:0 --rdzv-id job --local-addr 127.0.0.1 rank.py",
     CHOSEN - {"MASTER_PORT"}),
    ("--rdzv_endpoint localhost:29513 --start-method fork --no_python ./rank.py", CHOSEN),
    ("PET_NPROC_PER_NODE=3 PET_MODULE=1 PET_STANDALONE=0 PET_ROLE=a OMP_NUM_THREADS=2"
     " --role b rank", set()),
    ("--nproc-per-node 2 --max-restarts 1 --log-dir logs -r 3 rank.py fail", set()),
    ("--nproc-per-node 3 --log_dir logs --tee 3 --local_ranks_filter 0,2 rank.py", set()),
    ("--nproc-per-node 3 --log-dir=logs -r 0:1,1:2 -t2:2 rank.py", set()),
    ("--nproc-per-node 2 --local-ranks-filter 1 --rdzv-conf '' rank.py", set()),
    ("'TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE=[${role_name}|$rank|$x] '"
     " --log-dir logs -t 1 rank.py", set()),
    ("CUDA_VISIBLE_DEVICES=5,3 --nproc-per-node 2 --virtual-local-rank"
     " rank.py '${local_rank}' '$$a'", set()),
    ("--signals-to-handle SIGTERM,SIGUSR1 --shutdown-timeout 5 rank.py", set()),
    ("--nnodes 2 --nproc_per_node 2 --node_rank {node} --master_addr 127.0.0.1"
     " --master_port 29514 rank.py", CHOSEN),
    ("--nnodes 2 --node_rank {node} --rdzv_backend c10d --rdzv_endpoint 127.0.0.1:29515"
     " --rdzv_id a1 --local_addr 127.0.0.1 --rdzv_conf last_call_timeout=1,join_timeout=300"
     " rank.py", CHOSEN - {"MASTER_PORT"}),
]  # fmt: skip


def nodes_of(line, folder):
    """For each node: its folder, variables and arguments."""
    folder.mkdir(parents=True)
    (folder / "rank.py").write_text(RANK)
    (folder / "rank.py").chmod(0o755)
    for node in "01" if "{node" in line else "0":
        words = shlex.split(line.format(node=node) if "{node" in line else line)
        variables = {"PYTHON_EXEC": "/usr/bin/python3", "TMPDIR": str(folder.parent)}
        while re.match(r"[A-Z_]+=", words[0]):
            variables.update([words.pop(0).split("=", 1)])
        yield {"folder": str(folder), "variables": variables, "arguments": words}


def outcome(folder, stdout, stderr, settled):
    left_out = DIFFERENT | (CHOSEN - settled)
    seen = {
        file.name: {
            name: value
            for name, value in json.loads(file.read_text()).items()
            if COMPARED.fullmatch(name) and name not in left_out
        }
        for file in folder.glob("seen.*.json")
    }
    assert seen
    logs = {file.parts[-3:]: file.read_text() for file in folder.glob("logs/*/*/*/std*.log")}
    shown = [sorted(re.findall("(?m)^(?!tether: ).*said .*", text)) for text in (stdout, stderr)]
    return {"seen": seen, "logs": logs, "shown": shown}


@pytest.mark.timeout(1200)
def test_ranks_see_what_they_would_under_torchrun(tether):
    host = Network(tether, 1).on(0)
    tether.spawn(*host, "hostname", "localhost").finish()  # torchrun looks its name up.
    peer = tether.spawn(*host, need_tool("python"), PEER, stdin=subprocess.PIPE, bufsize=0)
    for number, (line, settled) in enumerate(LINES):
        theirs, ours = (tether.folder / f"{name}{number}/work" for name in ("theirs", "ours"))
        nodes = list(nodes_of(line, theirs))
        peer.process.stdin.write(json.dumps(nodes).encode() + b"\n")
        wait_for(lambda n=number: peer.stdout.count(b"\n") > n, "torchrun", 300)
        runs = [
            tether.start("torchrun", *node["arguments"], via=host, env=node["variables"], cwd=ours)
            for node in nodes_of(line, ours)
        ]
        results = [run.finish() for run in runs]
        printed = [(theirs.parent / name).read_text() for name in ("stdout", "stderr")]
        assert peer.stdout.decode().endswith(f"ended {[0] * len(nodes)}\n"), printed[1]
        stdout, stderr = "".join(r.out for r in results), "".join(r.err for r in results)
        assert outcome(ours, stdout, stderr, settled) == outcome(theirs, *printed, settled), line


def test_every_option_of_torchrun_is_known(tether):
    (source,) = {
        path.resolve()
        for path in need_tool("python")
        .parents[1]
        .glob("lib/*/site-packages/torch/distributed/run.py")
    }
    parser = source.read_text().partition("def get_args_parser")[2]
    declared = "".join(re.findall(r'add_argument\(((?:\s*"-[\w-]+",)+)', parser))
    names = {name.replace("_", "-") for name in re.findall(r'"([^"]+)"', declared)}
    assert len(names) > 30
    assert names <= set(re.findall(r"-[\w-]+", tether("torchrun", "--help").out))


def test_pytorch_trains_on_two_nodes_and_restarts_on_the_same_port(tether):
    network = Network(tether, 2)
    script = tether.folder / "flaky.py"
    script.write_text(
        "import os, runpy\n"
        f"runpy.run_path('{ROOT}/config/examples/train.py', run_name='__main__')\n"
        "assert os.environ['TORCHELASTIC_RESTART_COUNT'] == '1'\n"
    )
    variables = {"PYTHON_EXEC": str(need_tool("python")), "GLOO_SOCKET_IFNAME": "eth0"}
    meeting = ["--nnodes=2", f"--master_addr={Network.address(0)}", "--max_restarts=1", "--private"]
    runs = [
        tether.start(
            "torchrun", *meeting, f"--node_rank={node}", script, via=network.on(node), env=variables
        )
        for node in (1, 0)
    ]
    for run in runs:
        assert f"at {Network.address(0)}:29611" in run.finish(patience=400).err


def test_the_etcd_backend_is_an_outside_etcd(tether):
    network = Network(tether, 1)
    etcd = Etcd(tether, network)
    line = (
        f"--nnodes 2 --rdzv-backend etcd-v2 --rdzv-endpoint {Network.address(None)} --rdzv-id a/b"
    )
    command = [
        *line.split(),
        "--rdzv-conf=tether_port=7000",
        "--no-python",
        "printenv",
        "MASTER_PORT",
    ]
    runs = [tether.start("torchrun", *command, via=network.on(0)) for _ in range(2)]
    assert [run.finish().out for run in runs] == ["7000\n"] * 2
    assert all(key.startswith("/tether/a_b/") for key in etcd.keys() or ["none"])


def test_a_port_that_is_taken_is_named(tether):
    host = Network(tether, 1).on(0)
    line = ["torchrun", "--nnodes=2", "--no-python", "true"]
    tether.start(*line, via=host)
    wait_for(lambda: "29611" in tether.spawn(*host, "ss", "-Hltn").finish().out, "the first etcd")
    second = tether(*line, via=host, env={"TETHER_JOB_KEY": "another"}, code=125)
    assert re.search("port 29611 is in use|another program has taken the port", second.err)


def test_it_takes_tethers_own_options_and_shows_a_hidden_culprit(tether):
    script = '[ $RANK = 0 ] && exec sleep 1000; echo "the reason" >&2; echo more >&2; exit 3'
    options = ["--name", "train", "--nproc-per-node", 2, "--local-ranks-filter", 0, "--no-python"]
    assert "\nthe reason\n" in tether("torchrun", *options, "sh", "-c", script, code=3).err
    assert tether.status("train")["cause"]["task"] == "rank.1"


def test_run_path_wins_and_python_comes_from_path(tether):
    python = tether.folder / "python"
    python.write_text('#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    tether.env["PATH"] = f"{tether.folder}:{tether.env['PATH']}"
    assert tether("torchrun", "--no-python", "--run-path", "/a.py", "b").out == "-u /a.py b\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--nproc-per-node xpu a.py", '--nproc-per-node "xpu" is not supported'),
        ("--duplicate_stdout_filters a a.py", "--duplicate-stdout-filters is not supported"),
        ("--logs-specs mine a.py", '--logs-specs "mine" is not supported'),
        ("--event-log-handler console a.py", '--event-log-handler "console" is not supported'),
        ("--signals-to-handle SIGABRT a.py", "--signals-to-handle SIGABRT is not supported"),
        ("--rdzv-backend zeus a.py", '--rdzv-backend "zeus" is not supported'),
        ("--nnodes 2:1 --rdzv-backend c10d a.py", "the smaller number comes first"),
        ("--standalone --nnodes 2 a.py", "--standalone is for one node"),
        ("--nnodes 2 --node-rank 2 a.py", "from 0 to 1"),
        ("--rdzv a.py", "could be --rdzv-backend or --rdzv-endpoint"),
        ("--nproc-per-nod3 2 a.py", 'did you mean "--nproc-per-node"'),
        ("--master-port --nnodes 1 a.py", "--master-port needs a value"),
        ("--tee 4 a.py", "neither 0, 1, 2 or 3"),
        ("-m --no-python a", "exclude each other"),
        ("--standalone", "needs a script"),
        ("--dry-run a.py", '"--dry-run"'),
        ("--colsep , a.py", '"--colsep"'),
    ],
)
def test_what_cannot_work_is_refused_by_name(tether, line, message):
    assert message in tether("torchrun", *line.split(), code=125).err
