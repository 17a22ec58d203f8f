"""Check interp_ext against torch and time the two side by side."""

import argparse
import os
import re
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import torch

from interp_ext import _native

from . import console, peers, suites
from .case import DTYPES, GRADIENTS, LAYOUTS, Case
from .contest import Benchmark, Settings
from .results import Environment, Run
from .running import StickyError, run_suite

INTERPOLATE_OPTIONS = (
    "size",
    "scale_factor",
    "mode",
    "align_corners",
    "recompute_scale_factor",
    "antialias",
)


def list_of(number: Callable[[str], float]) -> Callable[[str], list[float]]:
    def comma_separated(text: str) -> list[float]:
        return [number(item) for item in text.split(",")]

    return comma_separated


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {n:13}{suites.describe(n)}" for n in suites.NAMES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="see below (default: models)")
    add("-k", "--filter", type=re.compile, default="", metavar="REGEX", help="cases to run")
    add("--seconds", type=float, default=0.7, help="per row; 0 only checks (default: 0.7)")
    add("--threads", type=int, help="threads for every contender (default: torch's)")
    add("--device", default="cpu", help="such as cuda (default: %(default)s)")
    add("--no-check", dest="check", action="store_false", help="time without checking results")
    add("--peers", nargs="*", choices=peers.NAMES, help="time these too (none named: all)")
    add("--json", type=Path, metavar="FILE", help="save the results, for benchmarks.report")
    add("--resume", action="store_true", help="go on with the run that is saved in that file")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="of the sweep (default: fresh)")
    add("--count", type=int, default=100, help="cases in the sweep (default: %(default)s)")

    add = parser.add_argument_group("your own case").add_argument
    add("--shape", type=list_of(int), help="of the input, such as 1,3,224,224")
    add("--size", type=list_of(int), help="such as 448,448")
    add("--scale-factor", type=list_of(float), help="such as 2, or 2,1.5")
    add("--mode", default="nearest")
    for flag in ("--align-corners", "--recompute-scale-factor", "--antialias"):
        add(flag, action="store_true")
    add("--dtype", choices=DTYPES, default=Case.dtype)
    add("--layout", choices=LAYOUTS, default=Case.layout)
    add("--gradient", choices=GRADIENTS, default=Case.gradient, help="expanded: as from sum()")
    return parser


def own_case(args: argparse.Namespace) -> Case:
    kwargs = {key: getattr(args, key) for key in INTERPOLATE_OPTIONS if getattr(args, key)}
    for key in kwargs.keys() & {"size", "scale_factor"}:
        if len(kwargs[key]) == 1:
            kwargs[key] = kwargs[key][0]  # one number stands for every axis
    return Case("yours", args.shape, kwargs, args.dtype, args.layout, args.gradient)


def resume_in_new_process(run: Run, path: Path) -> NoReturn:
    run.save(path)
    print("The GPU has a sticky error. A new process takes the remaining cases.", flush=True)
    again = [*sys.argv[1:], "--seed", str(run.seed), "--resume"]
    os.execv(sys.executable, [sys.executable, "-m", "benchmarks", *again])


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if unknown := set(args.suites) - set(suites.NAMES):
        parser.error(f"no suite named {', '.join(unknown)}; there are {', '.join(suites.NAMES)}")
    if bool(args.shape) != bool(args.size or args.scale_factor):
        parser.error("your own case needs --shape, and --size or --scale-factor")
    if args.resume and not (args.json and args.json.exists()):
        parser.error("--resume needs the --json file of an earlier run")
    if args.device.startswith("cuda"):
        sample = torch.empty(0, device=args.device)
        torch.cuda.set_device(sample.device)
        if not _native.has_kernels(sample):
            parser.error("this GPU has no kernels, so torch would be timed against itself")
    elif any(suite.startswith("gpu") for suite in args.suites):
        parser.error("the gpu suites need --device cuda")
    if args.threads:
        torch.set_num_threads(args.threads)
    chosen_peers = [] if args.peers is None else peers.installed(args.peers or peers.NAMES)
    settings = Settings(args.device, args.check, chosen_peers, args.seed, args.count)

    selection: dict[str, list[Benchmark]] = {"own": [own_case(args)]} if args.shape else {}
    for suite in args.suites or ([] if args.shape else ["models"]):
        selection[suite] = [b for b in suites.load(suite, settings) if args.filter.search(b.name)]
    if not any(selection.values()):
        parser.error(f"no case matches {args.filter.pattern!r}")

    run = Run.load(args.json) if args.resume else Run(Environment.current(args.device), args.seed)
    print(f"{run.environment}, --seed {run.seed}")
    try:
        for suite, benchmarks in selection.items():
            if benchmarks:
                run_suite(suite, benchmarks, settings, args.seconds, run)
    except StickyError:
        if args.json:
            resume_in_new_process(run, args.json)
        run.failures.append("stopped by a sticky CUDA error, which a run with --json survives")
    except KeyboardInterrupt:
        run.failures.append("interrupted before the last case")
    if args.json:
        run.save(args.json)
    console.show_summary(run)
    return 1 if run.failures or (args.seconds and not run.rows) else 0


if __name__ == "__main__":
    sys.exit(main())
