"""Check image preprocessing against torchvision and its peers, and time them on one thread."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from tabulate import tabulate

from ..results import Environment, Row, Run
from . import tables
from .groups import GROUPS
from .photos import SIZES


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.preprocess", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: all)")
    add("-k", "--filter", type=re.compile, default="", metavar="REGEX", help="as '0.2 MP PIL'")
    add("--seconds", type=float, default=0.5, help="time budget per row (default: %(default)s)")
    add("--shrink", type=int, default=1, metavar="N", help="divide sides by N, to rehearse")
    add("--json", type=Path, metavar="FILE", help="save the results, for the report")
    return parser


def measure(args: argparse.Namespace, run: Run) -> None:
    for size in SIZES:
        for group in args.groups or GROUPS:
            for phase, entry in GROUPS[group](size.shrunk(args.shrink)):
                if not args.filter.search(name := f"{size.name} {phase}"):
                    continue
                try:
                    run.rows.append(Row(group, size.name, phase, group, *entry(args.seconds)))
                    outcome = "  ".join([*tables.row_line(run.rows[-1]).values()][2:])
                except (AssertionError, RuntimeError, ValueError) as error:
                    # One bad case should not cost the rest of the run.
                    run.failures.append(f"{group} {name}")
                    outcome = f"FAILED {type(error).__name__}: {error}"
                print(f"{group:12}{name:38}{outcome}", flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    args = parser.parse_args(arguments)
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no group named {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    os.environ["RAYON_NUM_THREADS"] = "1"  # For the peers in Rust.
    usual_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    run = Run(Environment.current("cpu"), seed=0)
    print(run.environment)
    try:
        measure(args, run)
    finally:
        torch.set_num_threads(usual_threads)
    if not run.rows and not run.failures:
        parser.error(f"no case matches {args.filter.pattern!r}")
    summary = tables.lines_of(tables.SUMMARY, run.rows)
    print(f"\n{tabulate(summary, headers='keys', disable_numparse=True)}")
    if run.failures:
        print("\nFAILED", *run.failures, sep="\n  ")
    if args.json:
        run.save(args.json)
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
