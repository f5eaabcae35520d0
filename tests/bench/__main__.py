"""Runs the rows that are named, or all. Each module of rows is listed in ROWS."""

import argparse
import os
import tempfile
from pathlib import Path

from . import batch, chart, failure, library, live, nodes, output, startup, stuck, watchdog
from .harness import Bench, measure, report

PARTS = (startup, failure, batch, output, live, library, watchdog, stuck, nodes)
ROWS = {row.name: row for part in PARTS for row in part.ROWS}
# The row stuck counts verdicts in place of timing rounds, so it is no Row.
NAMES = [*ROWS, "stuck"]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description="Measures tether and its peers."
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(NAMES)}")
    parser.add_argument("--rounds", type=int, help="how often each contender is measured")
    parser.add_argument("--programs", type=Path, required=True, help="the folder that has tether")
    parser.add_argument("--chart", type=Path, help="draw the rows that have peers into this SVG")
    stuck.add_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(NAMES):
        parser.error(f"no row {', '.join(unknown)}; there are {', '.join(NAMES)}")
    if arguments.rounds is not None and arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    cases = stuck.choose_cases(parser, arguments)

    print(f"{len(os.sched_getaffinity(0))} CPUs, load {os.getloadavg()[0]:.2f}")
    results = {}
    for name in arguments.rows or NAMES:
        with tempfile.TemporaryDirectory(prefix="tether-bench-") as folder:
            bench = Bench(arguments.programs.resolve(), Path(folder))
            try:
                if row := ROWS.get(name):
                    results[name] = measure(row, bench, arguments.rounds or row.rounds)
                    print(f"\n{report(row, results[name])}", flush=True)
                else:
                    stuck.run_corpus(bench, cases, arguments)
            finally:
                bench.run("tether", "daemon", "stop")
    if arguments.chart:
        arguments.chart.write_text(chart.draw(ROWS, results))


main()
