"""--gpus takes its devices from the caller's list. These tests need only their names."""

import pytest

from support import gate, sh

CUDA, HIP, ROCR = (f"{maker}_VISIBLE_DEVICES" for maker in ("CUDA", "HIP", "ROCR"))
ORDINAL = "GPU_DEVICE_ORDINAL"
UUID = "GPU-5ebe9f43-0c1d-4a77-9b1e-3f6c2d8a7e10"


def held(tether, devices, count=1, variable=CUDA):
    """Submits a group that ends when the gate end.ID opens."""
    script = sh(gate("end.$TETHER_GROUP"))
    env = devices if isinstance(devices, dict) else {variable: devices}
    return tether.submit("--gpus", count, "--", *script, env=env)


def end(tether, group):
    tether.open_gate(f"end.{group}")
    tether.wait(group)


def devices(tether, *groups):
    return [",".join(tether.status(group)["gpus"]) for group in groups]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({CUDA: "4,5,6"}, {CUDA: "4,5"}),
        ({CUDA: "7, 07,2,-1"}, {CUDA: "7,2"}),
        ({CUDA: f"{UUID},MIG-GPU-ab/1/0,MIG-cd"}, {CUDA: f"{UUID},MIG-GPU-ab/1/0"}),
        ({HIP: "4,5,6"}, {HIP: "4,5", CUDA: "4,5"}),
        ({ROCR: "4,5,6"}, {ROCR: "4,5", CUDA: "0,1"}),
        ({ROCR: "4,5,6", HIP: "2,1,0"}, {ROCR: "4,5,6", HIP: "2,1", CUDA: "2,1"}),
        (
            dict.fromkeys([CUDA, ROCR, ORDINAL], "1,2,3"),
            {CUDA: "1,2", ROCR: "1,2,3", ORDINAL: "1,2"},
        ),
    ],
    ids=["numbers", "untidy", "uuids", "hip", "rocr", "both", "slurm"],
)
def test_a_task_sees_only_devices_from_the_callers_list(tether, given, expected):
    tether.configure('gpus = ["0", "1"]\n')
    lines = tether("run", "--gpus", 2, "--", "env", env=given).out.splitlines()
    assert dict(line.split("=", 1) for line in lines if "_DEVICE" in line) == expected


@pytest.mark.parametrize(
    ("listed", "count"), [("4", "1"), ("4,4", "1"), ("4,-1,5", "1"), ("", "none"), ("x,4", "none")]
)
def test_more_than_the_list_has_is_refused(tether, listed, count):
    tether.configure('gpus = ["0", "1"]\n')
    result = tether("run", "--gpus", 2, "--", "true", env={CUDA: listed}, code=125)
    assert f"{CUDA} lists {count}" in result.err


def test_lists_that_overlap_never_share_a_device(tether, crash):
    tether.configure('gpus = ["0", "1"]\n')
    groups = [held(tether, "1,2"), held(tether, "1,2"), held(tether, "2,1"), held(tether, {})]
    crash()
    assert devices(tether, *groups) == ["1", "2", "", "0"]
    end(tether, groups[0])
    assert devices(tether, groups[2]) == ["1"]


def test_a_waiting_group_keeps_only_its_own_list_from_later_ones(tether, crash):
    first, big, small = held(tether, "0"), held(tether, "0,1", 2), held(tether, "1")
    apart = held(tether, "1,2")
    crash()
    assert devices(tether, big, small, apart) == ["", "", "2"]
    end(tether, first)
    assert devices(tether, big, small) == ["0,1", ""]
    end(tether, big)
    assert devices(tether, small) == ["1"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({CUDA: UUID}, {CUDA: UUID[:12].upper()}),
        ({CUDA: UUID}, {CUDA: "0"}),
        ({CUDA: "0"}, {CUDA: "MIG-ab"}),
        ({ROCR: "5"}, {ROCR: "4,5", HIP: "1"}),
    ],
)
def test_two_names_that_may_be_one_device_take_turns(tether, first, second):
    groups = held(tether, first), held(tether, second)
    assert tether.status(groups[1])["state"] == "queued"
    end(tether, groups[0])
    end(tether, groups[1])


def test_the_names_of_one_list_and_different_uuids_are_used_at_once(tether):
    groups = [held(tether, f"0,{UUID},MIG-ab") for _ in range(3)]
    assert devices(tether, *groups) == ["0", UUID, "MIG-ab"]
    end(tether, groups[0])
    assert devices(tether, held(tether, "MIG-cd")) == ["MIG-cd"]


def test_an_added_task_takes_from_the_list_of_whoever_adds_it(tether):
    running, queued = held(tether, "4"), held(tether, "4")
    add = ["--gpus", 1, "--", *sh(f"echo ${CUDA} > added")]
    tether("add", running, *add, env={CUDA: "4,6"})
    assert tether.await_file("added") == "6\n"
    assert f"same {CUDA}" in tether("add", queued, *add, env={CUDA: "4,7"}, code=2).err


def test_a_run_inside_a_task_shares_out_that_tasks_devices(tether):
    inner = f"tether run -q --gpus 1 -- sh -c 'touch on.${CUDA}; {gate('on.4 -a -e on.5')}'"
    script = sh(f"{gate()}; {inner} & {inner}; wait $!")
    outer = tether.submit("--gpus", 2, "--", *script, env={CUDA: "4,5,6"})
    waiting = held(tether, "4")
    tether.open_gate()
    tether.wait(outer)
    assert devices(tether, waiting) == ["4"]
