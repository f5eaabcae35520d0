"""How many ranks there are, and on which CPUs they run."""

import os
from pathlib import Path

import pytest

from support import need, py, sh

CPUS = py("import os; print(*sorted(os.sched_getaffinity(0)))")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_a_rank_for_each_gpu_or_cpu(tether):
    size = ["--raw", "--", *sh("echo $WORLD_SIZE")]
    assert tether("run", "-n", "gpu", *size, env={"CUDA_VISIBLE_DEVICES": "4,6,7"}).out == "3\n" * 3
    assert "there is none" in tether("run", "-n", "gpu", *size, env=NO_GPU, code=125).err
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    assert tether("run", "-n", "cpu", *size, via=one_cpu).out == "1\n"


@pytest.mark.parametrize(
    ("given", "seen"),
    [({"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0"}, "0"), ({"NCCL_ASYNC_ERROR_HANDLING": "2"}, "2")],
)
def test_the_older_name_for_nccls_error_handling_follows_the_user(tether, given, seen):
    result = tether("run", "-n", 1, "printenv", "NCCL_ASYNC_ERROR_HANDLING", env=given)
    assert result.out == f"{seen}\n"


def test_exclusive_binding_shares_the_cores_out(tether):
    def core_of(cpu):
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()

    allowed = os.sched_getaffinity(0)
    cores = len({core_of(cpu) for cpu in allowed})
    need(len(list(Path("/sys/devices/system/node").glob("node[0-9]*"))) == 1, "one NUMA node")
    binding = ["--numa-binding", "exclusive", "--raw", "--", *CPUS]
    shares = tether("run", "-n", min(cores, 4), *binding, env=NO_GPU).out
    assert sorted(map(int, shares.split())) == sorted(allowed)
    error = tether("run", "-n", cores + 1, *binding, env=NO_GPU, code=126).err
    assert f"may use only {cores} of its cores" in error


def test_binding_asks_where_the_gpu_is(tether):
    device = min(Path("/sys/bus/pci/devices").glob("*/numa_node"), default=None)
    need(device, "a PCI device to stand in for a GPU")
    listing = f"0, GPU-aa, 0000FFFF:FF:1F.0\n1, GPU-bb, 0000{device.parent.name.upper()}"
    stand_in = tether.folder / "nvidia-smi"
    stand_in.write_text(f"#!/bin/sh\necho '{listing}'\n")
    stand_in.chmod(0o755)
    tether.env["PATH"] = f"{tether.folder}:{tether.env['PATH']}"

    def run(gpus, *command, code):
        variables = {"CUDA_VISIBLE_DEVICES": gpus}
        return tether("run", "--numa-binding", "node", *command, env=variables, code=code).err

    run("1", "true", code=0)
    run("GPU-b", "no-such-program", code=127)
    assert "ffff:ff:1f.0/numa_node" in run("0", "true", code=126)
    assert 'lists no GPU "2"' in run("2", "true", code=126)
    assert "no GPU for local rank 1" in run("1", "-n", 2, "true", code=126)
