"""Runs the rows that are named, or all. Each module of rows is listed in PARTS."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from . import (
    batch,
    build,
    chart,
    failure,
    large,
    library,
    live,
    nodes,
    output,
    startup,
    stuck,
    targets,
    watchdog,
)
from .harness import Bench, Costs, measure, report

PARTS = (startup, failure, batch, large, output, live, library, watchdog, stuck, nodes, build)
ROWS = {row.name: row for part in PARTS for row in part.ROWS}
# The row stuck counts verdicts in place of timing rounds, so it is no Row.
NAMES = [*ROWS, "stuck"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description="Measures tether and its peers."
    )
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="ROW",
        help=f"any of: {', '.join(NAMES)}; or targets, for those that have a target",
    )
    parser.add_argument("--rounds", type=int, help="how often each contender is measured")
    parser.add_argument("--programs", type=Path, required=True, help="the folder that has tether")
    parser.add_argument("--tarball", type=Path, help="measure its programs against the targets too")
    parser.add_argument("--chart", type=Path, help="draw the rows that have peers into this SVG")
    stuck.add_options(parser)
    arguments = parser.parse_args()
    if "targets" in arguments.rows:
        arguments.rows = targets.ROW_NAMES + [row for row in arguments.rows if row != "targets"]
    if unknown := set(arguments.rows) - set(NAMES):
        parser.error(f"no row {', '.join(unknown)}; there are {', '.join(NAMES)}")
    if arguments.rounds is not None and arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    arguments.rows = list(dict.fromkeys(arguments.rows or NAMES))
    arguments.chosen_cases = stuck.choose_cases(parser, arguments)
    return arguments


def run_rows(names: list[str], programs: Path, arguments: argparse.Namespace) -> dict[str, Costs]:
    results = {}
    for name in names:
        with tempfile.TemporaryDirectory(prefix="tether-bench-") as folder:
            bench = Bench(programs, arguments.programs.resolve().parent, Path(folder))
            try:
                if row := ROWS.get(name):
                    results[name] = measure(row, bench, arguments.rounds or row.rounds)
                    print(f"\n{report(row, results[name])}", flush=True)
                else:
                    stuck.run_corpus(bench, arguments.chosen_cases, arguments)
            finally:
                bench.run("tether", "daemon", "stop")
    return results


def main() -> None:
    arguments = parse_arguments()
    print(f"{len(os.sched_getaffinity(0))} CPUs, load {os.getloadavg()[0]:.2f}")
    with tempfile.TemporaryDirectory(prefix="tether-programs-") as folder:
        # A copy, as users have. A file that the linker has just written is cached in smaller
        # pieces, which makes each start of it a fifth slower.
        built = Path(shutil.copytree(arguments.programs, f"{folder}/built"))
        if arguments.tarball:
            shutil.unpack_archive(arguments.tarball, folder)
        os.sync()
        results = {"./dev build": run_rows(arguments.rows, built, arguments)}
        if arguments.tarball:
            print(f"\nThe programs of {arguments.tarball.name}")
            names = [row for row in arguments.rows if row in targets.ROW_NAMES and row != "build"]
            packed = next(Path(folder).glob("tether-*/bin"))
            results["./dev dist"] = run_rows(names, packed, arguments)
    if arguments.chart:
        arguments.chart.write_text(chart.draw(ROWS, results["./dev build"]))
    if verdicts := targets.table(results):
        print(f"\n{verdicts}")


main()
