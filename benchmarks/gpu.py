"""What only a GPU needs: the host's time apart from the device's, plans, and sticky errors."""

import statistics
from timeit import Timer

import torch

from interp_ext import _native
from interp_ext._cuda.controls import Launch

from .contest import Call
from .timing import SAMPLE_SECONDS

SAMPLES = 5
MOST_CALLS = 20  # The driver's queue holds about a thousand launches.
CYCLES_PER_SECOND = 2e9  # A slower clock only makes the waits longer.
SPARE_SECONDS = 2e-4
MOST_RETRIES = 3

Times = dict[str, float]


def host_and_device_seconds(contenders: dict[str, Call]) -> tuple[Times, Times]:
    """Each contender's time to enqueue a call, and the GPU's time to run it from a full queue.

    A contender that makes the host wait for the GPU has no such times, and is left out.
    """
    measured = {call: _measure(call) for call in dict.fromkeys(contenders.values())}
    times = {name: pair for name, call in contenders.items() if (pair := measured[call])}
    return {name: t[0] for name, t in times.items()}, {name: t[1] for name, t in times.items()}


def _measure(call: Call) -> tuple[float, float] | None:
    timer = Timer(call)
    _sample(timer, 1, 0)  # Loads the kernels, and fills torch's cache of memory.
    host, _, _ = _sample(timer, 1, 0)
    host, device, _ = _sample(timer, 1, host)
    # All quick contenders make as many calls, so that the events' own time weighs alike on each.
    calls = max(1, min(MOST_CALLS, int(SAMPLE_SECONDS / max(device, 1e-6))))
    host *= calls
    samples: list[tuple[float, float]] = []
    retries = 0
    while len(samples) < SAMPLES:
        host, device, waited = _sample(timer, calls, host)
        if waited > host + SPARE_SECONDS:
            samples.append((host / calls, device / calls))
        elif (retries := retries + 1) > MOST_RETRIES:
            return None
    hosts, devices = zip(*samples, strict=True)
    return statistics.median(hosts), statistics.median(devices)


def _sample(timer: Timer, calls: int, expected_host: float) -> tuple[float, float, float]:
    """Keeps the GPU waiting while the calls are enqueued.

    Returns the host's time, the device's, and the wait. Unless that outlasted the host's time, the
    queue may have run dry.
    """
    asleep, start, end = (torch.cuda.Event(enable_timing=True) for _ in range(3))
    asleep.record()
    torch.cuda._sleep(int(2 * (expected_host + SPARE_SECONDS) * CYCLES_PER_SECOND))
    start.record()
    host = timer.timeit(calls)
    end.record()
    end.synchronize()
    return host, start.elapsed_time(end) / 1e3, asleep.elapsed_time(start) / 1e3


def plan_of(call: Call, dry_run: bool = False) -> str:
    """The different launches that our kernels make in a call."""
    launches = _native.cuda_controls.launches_of(call, dry_run)
    return " + ".join(dict.fromkeys(map(_describe, launches)))


def plans_of(contenders: dict[str, Call]) -> dict[str, str]:
    return {name: plan for name, call in contenders.items() if (plan := plan_of(call))}


def _describe(launch: Launch) -> str:
    branches = ",".join(variant.removeprefix(launch.kernel) for variant in launch.variants)
    return f"{launch.kernel}{branches} [{launch.blocks}x{launch.threads}, {launch.shared_bytes} B]"


def has_sticky_error() -> bool:
    """After a fault in a kernel, everything else fails too, until the process ends."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
