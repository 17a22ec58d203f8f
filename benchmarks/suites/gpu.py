"""The models' calls at their own batch sizes: the headline for --device cuda.

The memory limit is a device-to-device copy of as many bytes. Where torch has no uint8 kernel, its
time is that of the detour through float32.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

import interp_ext

from .. import check, peers
from ..case import Case
from ..contest import LIMIT, OURS, TORCH, Call, Contest, Settings, Unsupported
from . import models

Result = TypeVar("Result")
Resize = Callable[[Tensor], Tensor]
CallOf = Callable[[Resize], Call]


def deterministically(call: Callable[[], Result]) -> Result:
    torch.use_deterministic_algorithms(True)
    try:
        return call()
    finally:
        torch.use_deterministic_algorithms(False)


def copy_of(total_bytes: int, device: torch.device) -> Call:
    source = torch.empty(total_bytes // 8, device=device).uniform_()
    return partial(torch.empty_like(source).copy_, source)


@dataclass(frozen=True)
class OnGpu:
    case: Case
    suite: ClassVar[str] = "gpu"

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def arguments(self) -> str:
        return f"{self.suite} --device cuda -k '^{self.name}$'"

    def stock(self, x: Tensor, interpolate: Callable[..., Tensor] = F.interpolate) -> Tensor:
        if x.is_floating_point():
            return interpolate(x, **self.case.kwargs)
        return interpolate(x.float(), **self.case.kwargs).round_().clamp_(0, 255).to(x.dtype)

    def ours(self, x: Tensor) -> Tensor:
        return interp_ext.interpolate(x, **self.case.kwargs)

    def make_input(self, device: str) -> Tensor:
        return self.case.make_input(device)

    def contests(self, settings: Settings) -> Iterator[Contest]:
        x = self.make_input(settings.device)
        output = self.ours(x)
        limit = copy_of(x.nbytes + output.nbytes, x.device)
        has_gradient = self.case.gradient != "none" and x.is_floating_point()
        gradient = torch.rand_like(output) if has_gradient else None
        if settings.check:
            self.check_values(x, gradient)

        def forward_of(resize: Resize) -> Call:
            return partial(resize, x)

        def backward_of(resize: Resize) -> Call:
            leaf = x.detach().requires_grad_()
            return partial(torch.autograd.grad, resize(leaf), leaf, gradient, retain_graph=True)

        phases = {"forward": forward_of} | ({"backward": backward_of} if has_gradient else {})
        for phase, call_of in phases.items():
            calls = {OURS: call_of(self.ours), TORCH: self._stock_call(call_of), LIMIT: limit}
            yield self.contest(phase, calls, call_of, settings)

    def contest(
        self, phase: str, calls: dict[str, Call], call_of: CallOf, settings: Settings
    ) -> Contest:
        """Adds the other contenders."""
        if peers.COMPILE in settings.peers:
            compiled = partial(self.stock, interpolate=peers.compiled_interpolate())
            return Contest(phase, calls | {peers.COMPILE: call_of(compiled)})
        with suppress(RuntimeError):  # Several of torch's modes have no deterministic gradient.
            call = deterministically(partial(call_of, self.stock))
            deterministically(call)
            calls["deterministic torch"] = partial(deterministically, call)
        return Contest(phase, calls)

    def _stock_call(self, call_of: CallOf) -> Call:
        torch.cuda.synchronize()  # Or a fault of ours would pass for a refusal.
        try:
            call = call_of(self.stock)
            call()
        except RuntimeError as refusal:
            raise Unsupported(str(refusal)) from refusal
        return call

    def check_values(self, x: Tensor, gradient: Tensor | None) -> None:
        """Against torch on the CPU, which has fewer faults. Of a larger batch, only the ends."""
        leaf = x.detach().requires_grad_(gradient is not None)
        output = self.ours(leaf)
        ours = None if gradient is None else torch.autograd.grad(output, leaf, gradient)[0]
        batch = self.case.shape[0]
        for start in {0, len(x) - batch}:
            samples = slice(start, start + batch)
            part = x[samples].cpu().requires_grad_(gradient is not None)
            is_area = self.case.kwargs.get("mode") == "area"  # It takes no uint8 on the CPU either.
            stock = self.stock(part) if is_area else F.interpolate(part, **self.case.kwargs)
            with torch.no_grad():
                check.forward(output[samples].cpu(), stock, part, self.case.kwargs)
            if gradient is not None and ours is not None:
                incoming = gradient[samples].cpu()
                (expected,) = torch.autograd.grad(stock, part, incoming)
                check.backward(ours[samples].cpu(), expected, part, incoming, self.case.kwargs)


def benchmarks(settings: Settings) -> Iterator[OnGpu]:
    return map(OnGpu, models.benchmarks(settings))
