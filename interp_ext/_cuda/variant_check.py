"""Runs every variant of the CUDA kernels, and compares its results with the CPU kernels'."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch

from interp_ext._cuda.controls import ROUTES, Controls
from interp_ext._cuda.fused_calls import FUSED_CALLS, FusedCall
from interp_ext._cuda.preprocess_calls import PREPROCESS_CALLS, PreprocessCall
from interp_ext._cuda.variant_calls import CALLS, PLANNED_FOR, Call
from interp_ext.functional import interpolate

AnyCall = Call | FusedCall | PreprocessCall


class Trial(NamedTuple):
    route: str
    call: AnyCall
    seed: int
    expected: dict[str, torch.Tensor]


class Outcome(NamedTuple):
    faults: list[str]
    reached: set[str]


def solve_on_cpu(calls: Sequence[Call] = CALLS) -> list[Trial]:
    """Those calls on every route, and the fused and preprocessing calls."""
    # The fused kernels have no routes. Their tiles are fullest on the smallest device.
    smallest = min(ROUTES, key=lambda route: PLANNED_FOR[route].multiprocessors)
    pairs: list[tuple[str, AnyCall]] = [*product(ROUTES, calls)]
    pairs += product([smallest], [*FUSED_CALLS, *PREPROCESS_CALLS])
    # Each has its own data, or an output left unwritten could hold the right answer from before.
    return [
        Trial(route, call, seed, _results(call, seed, torch.device("cpu")))
        for seed, (route, call) in enumerate(pairs)
    ]


def repeat_on(device: torch.device, trials: list[Trial], controls: Controls) -> Outcome:
    """Stops at an error, since after some of them every later call on the GPU fails too."""
    outcome = Outcome([], set())
    for trial in trials:
        name = f"{trial.call} on the route {trial.route!r}"
        wrong: list[str] = []
        controls.use_route(trial.route, PLANNED_FOR[trial.route])
        try:
            launches = controls.launches_of(partial(_find_wrong, trial, device, wrong))
        except RuntimeError as error:
            outcome.faults.append(f"FAILED: {name}: {error}")
            break
        finally:
            controls.use_route(ROUTES[0])
        variants = [variant for launch in launches for variant in launch.variants]
        outcome.reached.update(variants)
        if wrong:
            outcome.faults.append(f"WRONG {' and '.join(wrong)}: {name}, by {', '.join(variants)}")
    return outcome


def _find_wrong(trial: Trial, device: torch.device, wrong: list[str]) -> None:
    results = _results(trial.call, trial.seed, device)
    wrong += [name for name in results if not _agrees(results[name], trial.expected[name])]


def _agrees(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    """Bytes must be equal. The rest may be summed in another order, and round the other way."""
    if expected.dtype in (torch.int16, torch.uint16):
        return torch.allclose(actual.double(), expected.double(), rtol=0, atol=1)
    if not expected.is_floating_point():
        return torch.equal(actual, expected)
    summing = (1e-9 if expected.dtype == torch.float64 else 1e-5) * float(expected.abs().max())
    rounding = torch.finfo(expected.dtype).eps
    return torch.allclose(actual.double(), expected.double(), rounding, summing)


def _results(call: AnyCall, seed: int, device: torch.device) -> dict[str, torch.Tensor]:
    """The output and any gradient, on the CPU."""
    if not isinstance(call, Call):
        return call.results(seed, device)
    generator = torch.Generator().manual_seed(seed)

    def noise(*shape: int) -> torch.Tensor:
        batch, channels, *lengths = shape
        if call.layout != "contiguous":
            shape = (batch, *lengths, channels + (call.layout == "channel_slice"))
        values = torch.rand(shape, generator=generator)
        if not call.dtype.is_floating_point:
            limits = torch.iinfo(call.dtype)
            values = values * 2**limits.bits + limits.min
        values = values.to(call.dtype).to(device)
        return values if call.layout == "contiguous" else values[..., -channels:].movedim(-1, 1)

    x = noise(*call.shape).requires_grad_(call.dtype.is_floating_point)
    results = {"output": (output := interpolate(x, call.size, **_options(call)))}
    if x.requires_grad:
        (results["gradient"],) = torch.autograd.grad(output, x, noise(*output.shape))
    return {name: result.detach().cpu() for name, result in results.items()}


def _options(call: Call) -> dict[str, Any]:
    mode = call.method.removesuffix("_aa")
    antialias = mode != call.method or mode == "lanczos"
    if mode in ("linear", "cubic"):
        mode = ("", "bi", "tri")[len(call.size) - 1] + mode
    return {"mode": mode, "antialias": antialias}
