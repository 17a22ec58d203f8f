"""The GPU suites' calls, on each route and with other values of each of the planners' constants.

A setting is timed wherever it changes the plan, as a peer. So a speed-up under 1x means that the
setting beats the default.
"""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from interp_ext import _native

from .. import check
from ..contest import OURS, Call, Contest, Settings
from ..gpu import plan_of
from . import gpu_corners, models
from .gpu import CallOf, OnGpu

FACTORS = (0.25, 0.5, 2, 4)


def on_route(route: str, call: Call) -> object:
    _native.use_cuda_route(route)
    try:
        return call()
    finally:
        _native.use_cuda_route(_native.CUDA_ROUTES[0])


def with_constant(name: str, value: int, call: Call) -> object:
    with _native.cuda_controls.tuned(**{name: value}):
        return call()


def with_other_settings(call: Call) -> dict[str, Call]:
    calls: dict[str, Call] = {
        f"route={route}": partial(on_route, route, call) for route in _native.CUDA_ROUTES[1:]
    }
    for name, (default, least, most) in _native.cuda_controls.constants().items():
        for factor in FACTORS:
            value = min(max(int(default * factor), least), most)
            calls[f"{name}={value}"] = partial(with_constant, name, value, call)
    return calls


class Planned(OnGpu):
    suite = "gpu_plans"

    def check_values(self, x: Tensor, gradient: Tensor | None) -> None:
        """The other suites check the default plan. Here the rest are compared with that."""

    def contest(
        self, phase: str, calls: dict[str, Call], call_of: CallOf, settings: Settings
    ) -> Contest:
        ours = calls[OURS]
        # Settings that give one plan share a call, so that it is timed once.
        by_plan = {plan_of(ours, dry_run=True): ours}
        for name, call in with_other_settings(ours).items():
            first = by_plan.setdefault(plan_of(call, dry_run=True), call)
            if first is not ours:
                calls[name] = first
            if first is call and settings.check:
                check.same(call(), ours(), name)
        return Contest(phase, calls, only_device_time=True)


def benchmarks(settings: Settings) -> Iterator[Planned]:
    return map(Planned, [*models.benchmarks(settings), *gpu_corners.CASES])
