"""Builds, tests and times the CUDA kernels on a GPU, with this Python's torch and no network.

Each run takes under nine minutes. A step that fails or runs out of time does not stop the others.
The results are summary.txt, and details.tar.gz with every log and figure.
"""

import argparse
import itertools
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
RUN_SECONDS = 510
GRACE_SECONDS = 8  # After an interrupt, for a step to report what it has.


class Step(NamedTuple):
    # Stages go in order, and the steps of a stage side by side.
    stage: int
    # The time that is left is shared among the stages to come, in proportion to this.
    seconds: int
    name: str
    # For a shell. `python` is this one, and $JSON names a file that goes into the archive.
    command: str
    # What --brief adds to the command.
    brief: str = ""


PYTEST = "python -m pytest -q --tb=short -p no:cacheprovider --max-worker-restart=20"
BENCHMARK = 'python -m benchmarks --device cuda --json "$JSON"'
TIME = f"{BENCHMARK} --no-check"
FUSED = (
    "python -m benchmarks.fused argmax threshold cross_entropy softmax_stats corner "
    '--device cuda --json "$JSON"'
)
# With torch's cache of memory, an overrun would land in another tensor and go unseen.
SANITIZE = (
    "env PYTORCH_NO_CUDA_MEMORY_CACHING=1 OMP_NUM_THREADS=1 compute-sanitizer --tool={} "
    "--kernel-name=kns=interp_ext --destroy-on-device-error=kernel --report-api-errors=no "
    "--launch-timeout=0 --error-exitcode=1 "
)
DEVICE = "tests/cuda/test_cuda_device.py tests/cuda/test_cuda_fused_device.py"
KERNELS = " ".join(f"tests/cuda/test_cuda_{name}.py" for name in ("kernels", "fused", "preprocess"))
VARIANTS = f"{PYTEST} {KERNELS} -k 'variant or misaligned'"
# Each test that takes a device, but for the slowest kinds.
OTHER_TESTS = (
    "--continue-on-collection-errors --ignore=tests/cuda --ignore=tests/project "
    "-k 'cuda and not opinfo and not real_models and not paddle'"
)
# Compiling every workload would take minutes.
COMPILED = "--peers compile -k '^(fpn|sdxl|esrgan_d|segformer_head_x8|ade_logits|segresnet)'"
FIXED_SIZES = "-k '^(?!other|.*new_size)'"
FEW_TESTS, ONE_CASE = "-n 0 -k 'misaligned and bilinear and 4'", "-k ^sam_rel_pos"

BUILD = Step(
    stage=0,
    seconds=RUN_SECONDS,
    name="build",
    command="env INTERP_EXT_CUDA=1 INTERP_EXT_LINEINFO=1 TORCH_CUDA_ARCH_LIST=native "
    "python setup.py build_ext --inplace",
)
# The most informative first.
RUNS = {
    "correctness": [
        Step(1, 100, "self_check", "python -m interp_ext"),
        Step(1, 100, "device", f"{PYTEST} -n 2 {DEVICE}", "-n 0 -k served"),
        Step(1, 100, "workloads", f"{BENCHMARK} gpu gpu_corners --seconds 0 --threads 6", ONE_CASE),
        Step(1, 100, "kernels", f"{PYTEST} -n 4 {KERNELS}", FEW_TESTS),
        Step(2, 240, "memcheck", SANITIZE.format("memcheck") + VARIANTS, FEW_TESTS),
        Step(2, 240, "racecheck", SANITIZE.format("racecheck") + VARIANTS, FEW_TESTS),
        Step(2, 240, "tests", f"{PYTEST} -n 12 {OTHER_TESTS}", "-n 0 tests/api/test_arguments.py"),
    ],
    "timing": [
        Step(1, 120, "headline", f"{BENCHMARK} gpu --seconds 0.15", ONE_CASE),
        Step(2, 30, "corners", f"{TIME} gpu_corners --seconds 0.1", "-k small_linear"),
        Step(3, 80, "fused", f"{FUSED} --seconds 0.1", "--shrink 16 -k smp_fpn"),
        Step(4, 110, "plans", f"{BENCHMARK} gpu_plans", ONE_CASE),
        Step(5, 70, "large", f"{BENCHMARK} gpu_large --seconds 0.1", "-k ^yolo_neck_serve"),
        Step(6, 30, "tiny", f"{TIME} tiny --seconds 0.05 {FIXED_SIZES}", "-k ^linear$"),
        Step(7, 50, "compiled", f"{TIME} gpu --seconds 0.1 {COMPILED}", "-k ^yolo_neck_serve"),
    ],
}

# Where a log turns from its progress to its conclusions.
CONCLUSIONS = re.compile(
    r"^(location:"  # The self-check
    r"|Worst rows|Geometric means|Cases tried"  # The benchmarks
    r"|=+ short test summary|\d+ (passed|failed)"  # pytest
    r"|=+ (Invalid|Error))",  # compute-sanitizer
    re.MULTILINE,
)


class Report:
    """It is written anew after each stage, so that even a run that is killed leaves its results."""

    def __init__(self, results: Path, details: Path) -> None:
        self.results, self.details = results, details
        self.excerpts: list[str] = []
        self.outcomes: list[str] = []
        self.passed = True

    def add(self, step: Step, status: int, seconds: float) -> None:
        # Those are `timeout`'s statuses, for an interrupt and for a kill.
        outcome = {0: "ok", 124: "OUT OF TIME", -9: "KILLED"}.get(status, f"FAILED ({status})")
        self.passed &= status == 0
        self.outcomes.append(f"{step.name:<16}{outcome:<14}{seconds:4.0f} s")
        print(self.outcomes[-1], flush=True)
        log = (self.details / f"{step.name}.log").read_text(errors="replace")
        found = CONCLUSIONS.search(log)
        lines = log[found.start() :].splitlines() if found else log.splitlines()[-20:]
        if found or status:
            self.excerpts.append("\n".join([f"== {step.name}", *(x[:300] for x in lines[:400])]))

    def write(self) -> str:
        verdict = "All steps passed." if self.passed else "SOME STEPS DID NOT PASS."
        summary = "\n\n".join([*self.excerpts, "\n".join([*self.outcomes, verdict])]) + "\n"
        (self.results / "summary.txt").write_text(summary)
        with tarfile.open(self.results / "details.tar.gz", "w:gz") as archive:
            archive.add(self.details, "details")
        return summary


def start(step: Step, seconds: float, details: Path, brief: bool) -> subprocess.Popen[bytes]:
    limit = max(round(seconds) - GRACE_SECONDS, 1)
    timeout = f"timeout --signal=INT --kill-after={GRACE_SECONDS} {limit}"
    command = re.sub(r"\bpython\b", lambda _: shlex.quote(sys.executable), step.command)
    environment = os.environ | {
        "JSON": str(details / f"{step.name}.json"),
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],  # For ninja.
        "PYTHONUNBUFFERED": "1",
    }
    with open(details / f"{step.name}.log", "w") as log:
        return subprocess.Popen(
            f"exec {timeout} {command} {step.brief if brief else ''}",
            shell=True,
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


def run_stage(steps: list[Step], seconds: float, report: Report, brief: bool) -> None:
    started = time.monotonic()
    running = {step: start(step, seconds, report.details, brief) for step in steps}
    try:
        while running:
            time.sleep(0.1)
            for step in [step for step, process in running.items() if process.poll() is not None]:
                report.add(step, running.pop(step).returncode, time.monotonic() - started)
    finally:
        for process in running.values():
            process.terminate()
    report.write()


def run(steps: list[Step], deadline: float, report: Report, brief: bool) -> None:
    ordered = sorted(steps, key=lambda step: step.stage)
    stages = [[*group] for _, group in itertools.groupby(ordered, lambda step: step.stage)]
    claims = [max(step.seconds for step in stage) for stage in stages]
    for i, stage in enumerate(stages):
        run_stage(stage, (deadline - time.monotonic()) * claims[i] / sum(claims[i:]), report, brief)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("run", nargs="?", choices=RUNS, help="default: one after the other")
    add("--results", type=Path, default=ROOT / "build/gpu-check", help="default: %(default)s")
    add("--steps", type=re.compile, default="", metavar="REGEX", help="such as 'build|plans'")
    add("--seconds", type=int, default=RUN_SECONDS, help="for each run (default: %(default)s)")
    add("--brief", action="store_true", help="a few cases of each step, for a rehearsal")
    args = parser.parse_args()

    args.results.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as details:
        report = Report(args.results, Path(details))
        deadline = time.monotonic() + args.seconds
        if args.steps.search(BUILD.name):
            run_stage([BUILD], args.seconds, report, args.brief)
        for name in ([args.run] if args.run else RUNS) if report.passed else []:
            steps = [step for step in RUNS[name] if args.steps.search(step.name)]
            run(steps, deadline, report, args.brief)
            deadline = time.monotonic() + args.seconds
        if not report.outcomes:
            parser.error(f"no step matches {args.steps.pattern!r}")
        print(f"\n{report.write()}The results are in {args.results}")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
