"""What tasks get from their daemon although the caller has something else."""

import grp
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path


def daemon_differences(pid: int, gid: int, named: bool) -> Iterator[str]:
    """A warning for each such thing, about a daemon of the caller's own user.

    One that was `named` by its address is the caller's choice, wherever in Slurm it runs.
    """
    if parts := "; ".join(_compare_groups(pid, gid)):
        yield (
            f"tasks get the daemon's Unix groups, which differ from yours ({parts}); after "
            "`tether daemon stop --keep-tasks`, a daemon that you start has yours"
        )
    variables = dict(re.findall(r"([^\0=]+)=([^\0]*)", _read(pid, "environ")))
    place = _slurm_place(variables)
    if not named and place not in ("", _slurm_place(os.environ), os.environ.get("SLURM_JOB_ID")):
        yield (
            f"the daemon was started in Slurm's {'step' if '.' in place else 'job'} {place}, and "
            "its tasks may be killed when that ends; use another TETHER_HOME"
        )


def _read(pid: int, name: str) -> str:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes())
    except OSError:  # It has gone, or is in another pid namespace.
        return ""


def _slurm_place(variables: Mapping[str, str]) -> str:
    job, step = variables.get("SLURM_JOB_ID", ""), variables.get("SLURM_STEP_ID", "")
    return f"{job}.{step}" if job and step else job


def _compare_groups(pid: int, gid: int) -> Iterator[str]:
    if gid != os.getegid():
        yield f"primary group {_name(gid)}, not {_name(os.getegid())}"
    if listed := re.search(r"\nGroups:(.*)", _read(pid, "status")):
        ours, theirs = {os.getegid(), *os.getgroups()}, {gid, *map(int, listed[1].split())}
        for word, groups in (("without", ours - theirs), ("with", theirs - ours)):
            if others := sorted(groups - {gid, os.getegid()}):
                yield f"{word} {', '.join(map(_name, others))}"


def _name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)
