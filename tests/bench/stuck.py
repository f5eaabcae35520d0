"""What tether and its peers make of the corpus of hangs and healthy jobs, and what it costs."""

import argparse
import contextlib
import fnmatch
import itertools
import os
import shutil
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from corpus.cases import CASES, Case
from corpus.launch import Run, Site, busy_cores, prepare, under_tether
from corpus.trial import Outcome, Watcher, fixed_stall, plain_torchrun, stuck_detection, try_case

from .harness import Bench, Contender, Row, Unit

PATIENCE = 60  # Seconds that tether has for a hang.
Result = tuple[Watcher, Case, Outcome]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for the row stuck").add_argument
    add("--cases", nargs="+", default=["*"], metavar="NAME", help="names, with * for any text")
    add("--only", choices=("hangs", "healthy"), help="run just these cases")
    add("--no-peers", action="store_true", help="leave out --stall D and torchrun")
    add("--at-once", type=int, default=14, metavar="N", help="cases that run at once (14)")
    add("--phase", type=int, default=60, metavar="S", help="seconds of a long phase (60)")
    add("--floor", metavar="D", help="tether's --stall-floor")
    add("--soak", type=float, metavar="MINUTES", help="repeat the healthy jobs on loaded cores")


def choose_cases(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[Case]:
    names = [case.name for case in CASES]
    for pattern in arguments.cases:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no case {pattern}; there are {', '.join(names)}")
    if arguments.at_once < 1 or arguments.phase < 1:
        parser.error("--at-once and --phase must be at least 1")
    cases = [
        case
        for case in CASES
        if any(fnmatch.fnmatch(case.name, pattern) for pattern in arguments.cases)
        and arguments.only in (None, "hangs" if case.hang else "healthy")
        and not (arguments.soak and case.hang)
    ]
    if not cases:
        parser.error("--only or --soak leaves none of these cases")
    return cases


def site_for(bench: Bench, cases: Iterable[Case]) -> contextlib.AbstractContextManager[Site]:
    if not (torchrun := shutil.which("torchrun")):
        raise SystemExit("the corpus needs PyTorch, and there is no torchrun in PATH")
    bench.run("tether", "daemon", "start")
    return prepare(bench.folder, bench.env, Path(torchrun).parent, cases)


def try_and_print(site: Site, watcher: Watcher, case: Case) -> Result:
    outcome = try_case(site, case, watcher)
    delay = "" if outcome.delay is None else f"{outcome.delay:.1f} s"
    line = f"  {case.name:<24}{watcher.name:<13}{outcome.verdict:<12}{delay:>7}  {outcome.detail}"
    print(f"{line.rstrip()}\n", end="", flush=True)
    return watcher, case, outcome


def try_all(site: Site, pairs: Sequence[tuple[Watcher, Case]], at_once: int) -> list[Result]:
    """Of the cases that run at once, about a quarter are of those that keep cores busy."""
    spinning = max(1, (at_once + 2) // 4)
    with contextlib.ExitStack() as stack:
        pools = [ThreadPoolExecutor(size) for size in (at_once - spinning, spinning) if size]
        for pool in pools:
            stack.callback(pool.shutdown, cancel_futures=True)
        futures = [
            pools[-1 if case.spins else 0].submit(try_and_print, site, watcher, case)
            for watcher, case in pairs
        ]
        results = [future.result() for future in futures]
    return results


def soak(
    site: Site, watcher: Watcher, cases: Sequence[Case], at_once: int, minutes: float
) -> list[Result]:
    """Starts healthy jobs in turn for that long, beside a busy loop on each core."""
    deadline = time.monotonic() + 60 * minutes
    spinning = max(1, (at_once + 2) // 4)
    calm_turns = itertools.cycle([case for case in cases if not case.spins] or cases)
    spinning_turns = itertools.cycle([case for case in cases if case.spins] or cases)

    def work(number: int) -> list[Result]:
        turns = spinning_turns if number < spinning else calm_turns
        results = []
        while time.monotonic() < deadline:
            results.append(try_and_print(site, watcher, next(turns)))
        return results

    with busy_cores(1), ThreadPoolExecutor(at_once) as pool:
        try:
            return [result for results in pool.map(work, range(at_once)) for result in results]
        finally:
            deadline = 0


def summarize(results: Sequence[Result]) -> Iterator[str]:
    columns = ("caught", "misnamed", "missed", "median s", "longest s", "false alarms", "broken")
    yield f"  {'':<13}" + "".join(f"{column:>14}" for column in columns)
    for name in dict.fromkeys(watcher.name for watcher, _, _ in results):
        own = [(case, outcome) for watcher, case, outcome in results if watcher.name == name]
        verdicts = [outcome.verdict for _, outcome in own]
        hangs = sum(bool(case.hang) for case, _ in own)
        delays = [outcome.delay or 0 for _, outcome in own if outcome.verdict == "caught"]
        figures = (
            f"{verdicts.count('caught')} of {hangs}",
            verdicts.count("misnamed"),
            verdicts.count("missed"),
            f"{statistics.median(delays):.1f}" if delays else "-",
            f"{max(delays):.1f}" if delays else "-",
            f"{verdicts.count('false alarm')} in {len(own) - hangs}",
            verdicts.count("broken"),
        )
        yield f"  {name:<13}" + "".join(f"{figure:>14}" for figure in figures)


def run_corpus(bench: Bench, cases: Sequence[Case], arguments: argparse.Namespace) -> None:
    print("\nstuck: a hang is caught if the alarm names its rank and its line", flush=True)
    tether = stuck_detection(PATIENCE, arguments.phase, arguments.floor)
    start = time.monotonic()
    with site_for(bench, cases) as site:
        if arguments.soak:
            results = soak(site, tether, cases, arguments.at_once, arguments.soak)
        else:
            pairs = [(tether, case) for case in cases]
            if not arguments.no_peers:
                # These have tether's least wait, and the time within which it is to warn.
                stall, torchrun = fixed_stall(20), plain_torchrun(40)
                pairs += [(stall, case) for case in cases]
                pairs += [(torchrun, case) for case in cases if case.fits_torchrun]
            results = try_all(site, pairs, arguments.at_once)
    print("", *summarize(results), sep="\n")
    print(f"  {len(results)} jobs in {(time.monotonic() - start) / 60:.1f} minutes", flush=True)


FLAT_OUT = Case("flat-out", "train.py flat-out", "steady", 8, monitor="none")
TRAINING = Case("training", "train.py", "steady", 8)
SAVING = Case("saving", "train.py", "save_one_file", 8)


def seconds_per_step(*options: str) -> Contender:
    def contender(bench: Bench) -> float:
        with (
            site_for(bench, []) as site,
            Run(site, FLAT_OUT, under_tether(site, FLAT_OUT, options), phase=30) as run,
        ):
            return run.await_note("seconds_per_step")

    return contender


def own_cpu_seconds(bench: Bench, site: Site) -> float:
    """The CPU time of tether's programs and all their children, living or dead, but for ranks."""
    programs = {
        int(folder.name): program
        for folder in bench.processes()
        if (program := program_of(folder)).parent == bench.programs
    }
    children: dict[int, list[int]] = {}
    ticks = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            fields = (folder / "stat").read_text().rsplit(") ", 1)[1].split()
            if program_of(folder) != (site.tools / "python").resolve():
                children.setdefault(int(fields[1]), []).append(int(folder.name))
                ticks[int(folder.name)] = sum(map(int, fields[11:15]))
    own = list(programs)
    for pid in own:
        own += children.pop(pid, [])
    return sum(ticks.get(pid, 0) for pid in set(own)) / os.sysconf("SC_CLK_TCK")


def program_of(folder: Path) -> Path:
    try:
        return (folder / "exe").readlink()
    except OSError:
        return Path()


def share_of_a_core(case: Case, *options: str, seconds: int = 60) -> Contender:
    def contender(bench: Bench) -> float:
        # The phase outlasts the measurement, since a keeper's time comes to include its rank's.
        with (
            site_for(bench, []) as site,
            Run(site, case, under_tether(site, case, options), phase=2 * seconds) as run,
        ):
            run.await_note("began")
            before = own_cpu_seconds(bench, site)
            time.sleep(seconds)
            if run.has_ended:
                raise RuntimeError(f"the job has ended early:\n{run.output()[-2000:]}")
            return (own_cpu_seconds(bench, site) - before) / seconds

    return contender


ROWS = [
    Row(
        "stuck-slowdown",
        "a step of 8 PyTorch ranks, with the search for hangs (tether) and with --stall off",
        {"tether": seconds_per_step(), "off": seconds_per_step("--stall", "off")},
        rounds=6,
        warms_up=False,
    ),
    Row(
        "stuck-cpu",
        "all of tether's processes, for 8 ranks that train (tether), or wait while one is saving",
        {
            "tether": share_of_a_core(TRAINING),
            "saving": share_of_a_core(SAVING),
            "off": share_of_a_core(TRAINING, "--stall", "off"),
        },
        unit=Unit("% core", 100),
        rounds=2,
        warms_up=False,
    ),
]
