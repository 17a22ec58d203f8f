"""Rewrite the tables and the chart of the documentation from saved results.

Each table sits between `<!-- benchmark: NAME -->` and `<!-- end benchmark -->`, where NAME is
  summary      geometric means, for every file
  peers        geometric means against each peer, for every file that timed peers
  scaling      that suite, a line per case: time per byte, its growth, and extra memory
  SUITE        every row of that suite, from the first file that has it
  SUITE worst  its ten worst rows, each with the arguments that run it
The chart shows the `models` suite.
"""

import argparse
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tabulate import tabulate

from . import chart, tables
from .results import Row, Run

SECTION = re.compile(r"(<!-- benchmark: ([\w ]+) -->).*?(<!-- end benchmark -->)", re.DOTALL)


def first_with(suite: str, runs: Sequence[Run]) -> tuple[Run, list[Row]]:
    for run in runs:
        if rows := [row for row in run.rows if row.suite == suite]:
            return run, rows
    raise LookupError(f"none of the files has the suite {suite!r}")


def markdown(lines: Sequence[tables.Line]) -> str:
    return tabulate(lines, headers="keys", tablefmt="github", disable_numparse=True)


def section(name: str, runs: Sequence[Run]) -> str:
    if summarise := {"summary": tables.summary_lines, "peers": tables.peer_lines}.get(name):
        lines = [
            {"conditions": "" if index else str(run.environment)} | line
            for run in runs
            for index, line in enumerate(summarise(run.rows))
        ]
        if not lines:
            raise LookupError(f"none of the files has rows for {name!r}")
        return markdown(lines)
    run, rows = first_with(name.removesuffix(" worst"), runs)
    if name.endswith(" worst"):
        lines = tables.worst_lines(rows)
    else:
        lines = tables.scaling_lines(rows) or [*map(tables.row_line, rows)]
    return f"{run.environment}:\n\n{markdown(lines)}"


def refill(runs: Sequence[Run], match: re.Match[str]) -> str:
    opening, name, closing = match.groups()
    try:
        return f"{opening}\n\n{section(name, runs)}\n\n{closing}"
    except LookupError as missing:
        print(f"Left as it was: {missing}")
        return match[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.report",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("results", nargs="+", type=Path, help="files written by python -m benchmarks --json")
    add("--page", type=Path, default="docs/performance.md", help="default: %(default)s")
    add("--chart", type=Path, default="docs/speedup.svg", help="default: %(default)s")
    args = parser.parse_args()
    runs = [Run.load(path) for path in args.results]
    if failures := [failure for run in runs for failure in run.failures]:
        parser.error(f"these cases failed, so the means would mislead: {'; '.join(failures)}")

    args.page.write_text(SECTION.sub(partial(refill, runs), args.page.read_text()))
    try:
        run, rows = first_with("models", runs)
    except LookupError as missing:
        print(f"No chart: {missing}")
    else:
        chart.draw(rows, str(run.environment), args.chart)


if __name__ == "__main__":
    main()
