"""Takes a suite's benchmarks through checking and timing, and shows each row as it is ready."""

from collections.abc import Iterator, Sequence

from . import console, gpu, tables
from .contest import LIMIT, OURS, TORCH, Benchmark, Contest, Settings, Unsupported
from .results import Row, Run
from .timing import median_seconds


class StickyError(Exception):
    """The GPU is of no more use to this process."""


def measure(contest: Contest, device: str, seconds: float) -> dict[str, dict[str, float]]:
    """The contenders' times, by phase. A GPU's are split too, since its host runs ahead of it."""
    contenders, times = contest.contenders, {}
    if not contest.only_device_time:
        has_pools = device == "cpu" and not contenders.keys() <= {TORCH, OURS, LIMIT}
        times[contest.phase] = median_seconds(contenders, seconds, device, separate_pools=has_pools)
    if device.startswith("cuda"):
        host, on_device = gpu.host_and_device_seconds(contenders)
        if {OURS, TORCH} <= on_device.keys():
            times[f"{contest.phase} device"] = on_device
            if not contest.only_device_time:
                times[f"{contest.phase} host"] = {name: host[name] for name in (TORCH, OURS)}
    return times


def rows_of(
    suite: str, benchmark: Benchmark, contest: Contest, device: str, seconds: float
) -> Iterator[Row]:
    for phase, times in measure(contest, device, seconds).items():
        times = {name: time / contest.resizes_per_call for name, time in times.items()}
        plans = gpu.plans_of(contest.contenders) if phase.endswith(" device") else {}
        labels = suite, benchmark.name, phase, benchmark.arguments
        yield Row(*labels, times, contest.footprint, plans)


def run_suite(
    suite: str, benchmarks: Sequence[Benchmark], settings: Settings, seconds: float, run: Run
) -> None:
    on_gpu = settings.device.startswith("cuda")
    names = [benchmark.name for benchmark in benchmarks]
    table = console.LiveTable(names, peers=on_gpu or bool(settings.peers), plans=on_gpu)
    for number, benchmark in enumerate(benchmarks, 1):
        if benchmark.arguments in run.tried:
            continue
        try:
            for contest in benchmark.contests(settings):
                if not seconds:
                    table.show_message(number, benchmark.name, f"{contest.phase} ok")
                    continue
                for row in rows_of(suite, benchmark, contest, settings.device, seconds):
                    run.rows.append(row)
                    table.show(number, tables.row_line(row))
        except Unsupported as refusal:
            table.show_message(number, benchmark.name, f"skipped, torch refuses: {refusal}")
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            # One bad case should not cost the rest of a long run.
            run.failures.append(benchmark.arguments)
            table.show_message(number, benchmark.name, f"FAILED {type(error).__name__}: {error}")
        run.tried.append(benchmark.arguments)
        if on_gpu and gpu.has_sticky_error():
            if benchmark.arguments not in run.failures:
                run.failures.append(benchmark.arguments)
            raise StickyError
