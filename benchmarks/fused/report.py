"""Rewrite the tables and the chart of docs/fused.md from saved results.

Each table sits between `<!-- benchmark: NAME -->` and `<!-- end benchmark -->`, where NAME is
  summary    each operator's geometric means, for every file
  GROUP      every row of an operator, of `job` or of `corner`, from the first file that has it
The chart shows the first file.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from ..report import SECTION, markdown
from . import chart, tables
from .measuring import Run


def section(name: str, runs: Sequence[Run]) -> str:
    found = []
    for run in runs:
        rows = [tables.row_line(row) for row in run.rows if row.group == name]
        if lines := tables.summary_lines(run.rows) if name == "summary" else rows:
            found.append(f"{run.environment}:\n\n{markdown(lines)}")
    return "\n\n".join(found if name == "summary" else found[:1])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.fused.report",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("results", nargs="+", type=Path, help="files written by python -m benchmarks.fused --json")
    add("--page", type=Path, default="docs/fused.md", help="default: %(default)s")
    add("--chart", type=Path, default="docs/fused.svg", help="default: %(default)s")
    args = parser.parse_args(arguments)
    runs = [Run.load(path) for path in args.results]
    if failures := [failure for run in runs for failure in run.failures]:
        parser.error(f"these cases failed, so the means would mislead: {'; '.join(failures)}")

    def refill(match: re.Match[str]) -> str:
        opening, name, closing = match.groups()
        if text := section(name, runs):
            return f"{opening}\n\n{text}\n\n{closing}"
        print(f"Left as it was: none of the files has rows for {name!r}")
        return match[0]

    args.page.write_text(SECTION.sub(refill, args.page.read_text()))
    chart.draw(runs[0].rows, str(runs[0].environment), args.chart)


if __name__ == "__main__":
    main()
