"""Check the fused operators against torch, and measure the time and memory of both."""

import argparse
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from tabulate import tabulate

from ..contest import OURS, TORCH
from ..results import Environment
from ..tables import duration, factor
from . import tables
from .jobs import JOBS
from .measuring import CORNER, JOB, RESIZE, Contenders, Row, Run, measure
from .operators import OPERATORS
from .shapes import CORNERS, Shape

GROUPS = [*(operator.name for operator in OPERATORS), JOB, CORNER]
Entry = tuple[str, Shape, Callable[[Shape, str], Contenders]]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.fused", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: the operators)")
    add("-k", "--filter", type=re.compile, default="", metavar="REGEX", help="cases to run")
    add("--compile", choices=["some", "all"], help="time torch.compile too, on five or all shapes")
    add("--seconds", type=float, default=0.5, help="time budget per row (default: %(default)s)")
    add("--threads", type=int, help="threads for every contender (default: torch's)")
    add("--device", default="cpu", help="such as cuda (default: %(default)s)")
    add("--layout", choices=["contiguous", "channels_last"], help="instead of each shape's own")
    add("--logits", choices=["smooth", "noise"], help="instead of each shape's own")
    add(
        "--shrink",
        type=int,
        default=1,
        metavar="N",
        help="divide all but classes by N, to rehearse",
    )
    add("--json", type=Path, metavar="FILE", help="save the results, for benchmarks.fused.report")
    return parser


def all_entries(compile: str | None) -> Iterator[Entry]:
    for operator in OPERATORS:
        for shape in operator.shapes:
            is_compiled = compile == "all" or (compile == "some" and shape.compiled)
            yield operator.name, shape, partial(operator.contenders, compile=is_compiled)
    for shape, job in JOBS.items():
        yield JOB, shape, job
    for operator in OPERATORS:
        for shape in CORNERS:
            named = replace(shape, name=f"{operator.name}_{shape.name}")
            yield CORNER, named, partial(operator.contenders, compile=compile == "all")


def run_entry(entry: Entry, args: argparse.Namespace) -> Row:
    group, shape, make_contenders = entry
    shape = replace(shape, layout=args.layout or shape.layout, logits=args.logits or shape.logits)
    shape = shape.shrunk(args.shrink)
    torch.manual_seed(0)
    measures = measure(make_contenders(shape, args.device), args.seconds, args.device)
    # A job's logits come from its model.
    text = str(shape).partition(",")[0] if group == JOB else str(shape)
    is_large = shape.input[1] >= 19 and shape.ratio >= 4
    return Row(group, shape.name, text, is_large, 4 * math.prod(shape.input), *measures)


def progress(row: Row) -> str:
    times = "".join(f"{duration(row.seconds[name]):>12}" for name in (TORCH, RESIZE, OURS))
    return f"{times}{factor(row.speedup_over(TORCH)):>8}"


def show_summary(run: Run) -> None:
    sections = {
        group: [tables.row_line(row) for row in run.rows if row.group == group] for group in GROUPS
    }
    sections["Slower than the work unfused"] = tables.slower_lines(run.rows)
    sections["Geometric means of the fused operators"] = tables.summary_lines(run.rows)
    for title, lines in sections.items():
        if lines:
            print(f"\n{title}\n{tabulate(lines, headers='keys', disable_numparse=True)}")
    if run.failures:
        print("\nFAILED", *run.failures, sep="\n  ")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    args = parser.parse_args(arguments)
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no group named {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    entries = [
        (group, shape, make_contenders)
        for group, shape, make_contenders in all_entries(args.compile)
        if group in (args.groups or set(GROUPS) - {JOB, CORNER}) and args.filter.search(shape.name)
    ]
    if not entries:
        parser.error(f"no case matches {args.filter.pattern!r}")
    if args.threads:
        torch.set_num_threads(args.threads)

    run = Run(Environment.current(args.device))
    print(f"{run.environment}\n{'':56}{TORCH:>12}{'our resize':>12}{'fused':>12}")
    try:
        for number, entry in enumerate(entries, 1):
            name = f"{entry[0]} {entry[1].name}"
            try:
                run.rows.append(run_entry(entry, args))
                outcome = progress(run.rows[-1])
            except (AssertionError, ImportError, RuntimeError) as error:
                # One bad case should not cost the rest of a long run.
                run.failures.append(name)
                outcome = f"FAILED {type(error).__name__}: {error}"
            print(f"{number:>2}/{len(entries):<3} {name:49}{outcome}", flush=True)
    except KeyboardInterrupt:
        run.failures.append("interrupted before the last case")
    show_summary(run)
    if args.json:
        run.save(args.json)
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
