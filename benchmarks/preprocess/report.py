"""Rewrite the tables of docs/preprocess.md from saved results.

Each table sits between `<!-- benchmark: NAME -->` and `<!-- end benchmark -->`, where NAME is
`summary` or a group.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from ..report import SECTION, markdown
from ..results import Run
from . import tables


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.preprocess.report", description=__doc__)
    add = parser.add_argument
    add("results", type=Path, help="a file written by python -m benchmarks.preprocess --json")
    add("--page", type=Path, default="docs/preprocess.md", help="default: %(default)s")
    args = parser.parse_args(arguments)
    run = Run.load(args.results)
    if run.failures:
        parser.error(f"these cases failed, so the means would mislead: {'; '.join(run.failures)}")

    def refill(match: re.Match[str]) -> str:
        opening, name, closing = match.groups()
        if not (lines := tables.lines_of(name, run.rows)):
            print(f"Left as it was: the file has no rows for {name!r}")
            return match[0]
        conditions = f"{run.environment}:\n\n" if name == tables.SUMMARY else ""
        return f"{opening}\n\n{conditions}{markdown(lines)}\n\n{closing}"

    args.page.write_text(SECTION.sub(refill, args.page.read_text()))


if __name__ == "__main__":
    main()
