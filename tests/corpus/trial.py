"""Runs a case under one watcher, and judges what the watcher made of it."""

import contextlib
import json
import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from .cases import Case
from .launch import Run, Site, busy_cores, under_tether, under_torchrun

Verdict = Literal["caught", "misnamed", "missed", "quiet", "false alarm", "broken"]

# Importing PyTorch takes a core for seconds, so only a few jobs start at once.
_starting = threading.Semaphore(len(os.sched_getaffinity(0)))


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""
    delay: float | None = None  # From the hang, or the start of the phase, until the alarm.


@dataclass(frozen=True)
class Alarm:
    time: float
    rank: int | None
    text: str


@dataclass(frozen=True)
class Watcher:
    name: str
    command: Callable[[Site, Case], list[str]]
    alarm: Callable[[Run, Case], Alarm | None]  # The first, if there has been one.
    patience: float  # How long a hang is left to it.
    phase: float  # How long a healthy job's long phase lasts.


def _rank_in(text: str) -> int | None:
    found = re.search(r"\brank\.(\d+)", text)
    return int(found[1]) if found else None


def _stuck_alarm(run: Run, case: Case) -> Alarm | None:
    headline = re.search(r"looks stuck.*\n", run.output())
    if not headline and not run.has_ended:
        return None
    times = run.event_times("stuck")
    if bool(headline) != bool(times):
        raise RuntimeError("of the note from `run` and the event `stuck`, there is only one")
    if not headline:
        return None
    stuck = run.status()["stuck"]
    if not stuck:
        return Alarm(times[0], None, f"{headline[0].strip()} (but the status no longer says so)")
    rank = {"replicas": _rank_in(stuck["task"] or ""), "alone": 0}.get(case.launcher, stuck["rank"])
    if case.says not in headline[0]:
        return Alarm(times[0], None, f"{headline[0].strip()} (with no word of a {case.says})")
    return Alarm(times[0], rank, stuck["summary"])


def stuck_detection(patience: float, phase: float, floor: str | None = None) -> Watcher:
    def command(site: Site, case: Case) -> list[str]:
        # A single task is watched only on request. A low floor would then stop it at once.
        if case.launcher == "alone":
            return under_tether(site, case, ["--stall", "auto"])
        return under_tether(site, case, ["--stall-floor", floor] if floor else [])

    return Watcher("tether", command, _stuck_alarm, patience, phase)


def _odd_one(stacks: Any, case: Case) -> tuple[int | None, str]:
    for group in stacks["groups"]:
        if case.launcher == "alone":
            return 0, group["summary"]
        if group["odd"]:
            return _rank_in(" ".join(group["tasks"])), group["summary"]
    return None, "no rank is named"


def _stall_alarm(run: Run, case: Case) -> Alarm | None:
    if not run.has_ended or not (times := run.event_times("stalled")):
        return None
    stacks = json.loads(run.tether("stacks", "--stored", "--json"))
    return Alarm(times[0], *_odd_one(stacks[-1], case))


def fixed_stall(seconds: int) -> Watcher:
    """`--stall D`. It fires after D of silence or never, so a little more than D settles it."""
    options = ["--stall", f"{seconds}s"]
    return Watcher(
        f"--stall {seconds}s",
        lambda site, case: under_tether(site, case, options),
        _stall_alarm,
        patience=seconds + 10,
        phase=seconds + 5,
    )


def plain_torchrun(seconds: float) -> Watcher:
    """Its only alarm is to end the job."""

    def alarm(run: Run, _: Case) -> Alarm | None:
        if not run.process.poll():
            return None
        rank = re.search(r"Root Cause.*?rank\s*: (\d+)", run.output(), re.S)
        return Alarm(time.time(), int(rank[1]) if rank else None, run.output()[-300:])

    return Watcher("torchrun", under_torchrun, alarm, seconds, seconds)


def names_the_hang(case: Case, rank: int | None, text: str) -> bool:
    assert case.hang
    # No stack shows the line of a shell script.
    has_line = case.file.endswith(".sh") or any(
        re.search(rf"\b{re.escape(place)}\b", text) for place in case.hang.places
    )
    return rank == case.hang.rank and has_line


def _await_alarm(run: Run, case: Case, watcher: Watcher, deadline: float) -> Alarm | None:
    while True:
        is_over = run.has_ended or time.time() > deadline
        if (alarm := watcher.alarm(run, case)) or is_over:
            return alarm
        time.sleep(0.2)


def _judge_hang(run: Run, case: Case, watcher: Watcher, began: float) -> Outcome:
    assert case.hang
    alarm = _await_alarm(run, case, watcher, began + watcher.patience)
    if not alarm:
        if run.has_ended:
            raise RuntimeError(f"the job ended in place of hanging:\n{run.output()[-2000:]}")
        return Outcome("missed", f"no alarm in {watcher.patience:g} s")
    said, delay = f"rank {alarm.rank}: {alarm.text}", alarm.time - began
    if delay < 0:
        return Outcome("false alarm", f"before the hang, {said}", delay)
    if names_the_hang(case, alarm.rank, alarm.text):
        return Outcome("caught", said, delay)
    wanted = f"rank {case.hang.rank} at {' or '.join(case.hang.places)}"
    return Outcome("misnamed", f"{said}; it is {wanted}", delay)


def _judge_healthy(run: Run, case: Case, watcher: Watcher, began: float) -> Outcome:
    with contextlib.ExitStack() as phase:
        if case.outside == "load":
            phase.enter_context(busy_cores(3))
        elif case.outside == "pause":
            run.tether("pause")
            phase.callback(run.tether, "resume")
        alarm = _await_alarm(run, case, watcher, began + watcher.phase)
    if case.outside == "prompt" and not alarm and run.process.stdin:
        run.process.stdin.write(b"continue\n")
    alarm = alarm or _await_alarm(run, case, watcher, time.time() + 300)
    if alarm:
        return Outcome("false alarm", alarm.text, alarm.time - began)
    if run.process.poll() != 0 or time.time() < began + watcher.phase - 1:
        raise RuntimeError(f"the job did not run its course:\n{run.output()[-2000:]}")
    return Outcome("quiet")


def _try_case(site: Site, case: Case, watcher: Watcher) -> Outcome:
    turn = contextlib.ExitStack()
    if case.uses_torch:
        turn.enter_context(_starting)
    with turn, Run(site, case, watcher.command(site, case), watcher.phase) as run:
        try:
            began = run.await_note("began")
        except RuntimeError:
            if alarm := watcher.alarm(run, case):
                return Outcome("false alarm", f"during the start, {alarm.text}")
            raise
        turn.close()
        outcome = (_judge_hang if case.hang else _judge_healthy)(run, case, watcher, began)
    return outcome


def try_case(site: Site, case: Case, watcher: Watcher) -> Outcome:
    try:
        return _try_case(site, case, watcher)
    except RuntimeError as error:
        return Outcome("broken", str(error))
