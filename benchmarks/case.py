"""One call of `interpolate`, checked and timed forward and backward."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import interp_ext

from . import check, peers
from .contest import LIMIT, OURS, TORCH, Call, Contest, Settings, Unsupported
from .limit import read_and_write

IMPLEMENTATIONS: dict[str, Callable[..., Tensor]] = {
    TORCH: F.interpolate,
    OURS: interp_ext.interpolate,
}
DTYPES = ("float32", "float64", "float16", "bfloat16", "uint8")
GRADIENTS = ("dense", "expanded", "none")
LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}


def channels_last(x: Tensor) -> Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def cropped(x: Tensor, layout: Callable[[Tensor], Tensor] = Tensor.contiguous) -> Tensor:
    margin = 3
    view = layout(F.pad(x, [margin, margin] * (x.ndim - 2)))
    for dim in range(2, x.ndim):
        view = view.narrow(dim, margin, x.shape[dim])
    return view


LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "contiguous": Tensor.contiguous,
    "channels_last": channels_last,
    "cropped": cropped,
    "cropped_channels_last": partial(cropped, layout=channels_last),
    "transposed": lambda x: x.mT.contiguous().mT,
}


@dataclass(frozen=True)
class Case:
    name: str
    shape: Sequence[int]
    kwargs: dict[str, Any]
    dtype: str = "float32"
    layout: str = "contiguous"
    gradient: str = "dense"  # "expanded" is what `sum()` sends back; "none" leaves out the backward

    @property
    def arguments(self) -> str:
        options = {"shape": self.shape, **self.kwargs}
        options |= {
            field: getattr(self, field)
            for field in ("dtype", "layout", "gradient")
            if getattr(self, field) != getattr(Case, field)
        }
        return " ".join(_option(key, value) for key, value in options.items() if value)

    def make_input(self, device: str) -> Tensor:
        """Noise, because it shows any misplaced tap."""
        torch.manual_seed(0)
        noise = torch.empty(tuple(self.shape), dtype=getattr(torch, self.dtype), device=device)
        return LAYOUTS[self.layout](
            noise.uniform_() if noise.is_floating_point() else noise.random_()
        )

    def run_torch(self, x: Tensor) -> Tensor:
        try:
            return F.interpolate(x, **self.kwargs)
        except (RuntimeError, ValueError) as refusal:
            raise Unsupported(str(refusal)) from refusal

    def contests(self, settings: Settings) -> Iterator[Contest]:
        x = self.make_input(settings.device)
        stock = self.run_torch(x)
        yield self._forward(x, stock, settings)
        if self.gradient != "none" and x.is_floating_point():
            expanded = self.gradient == "expanded"
            gradient = stock.new_ones(()).expand_as(stock) if expanded else stock.uniform_()
            yield self._backward(x.requires_grad_(), gradient, settings)

    def _forward(self, x: Tensor, stock: Tensor, settings: Settings) -> Contest:
        calls = {name: partial(f, x, **self.kwargs) for name, f in IMPLEMENTATIONS.items()}
        if settings.check:
            check.forward(calls[OURS](), stock, x, self.kwargs)
        others = peers.forward_calls(settings.peers, x, self.kwargs, stock)
        limit = read_and_write(x.nbytes, stock.nbytes, x.device)
        return Contest("forward", {**calls, LIMIT: limit, **others})

    def _backward(self, x: Tensor, gradient: Tensor, settings: Settings) -> Contest:
        def backward_of(interpolate: Callable[..., Tensor]) -> Callable[[], tuple[Tensor, ...]]:
            output = interpolate(x, **self.kwargs)
            return partial(torch.autograd.grad, output, x, gradient, retain_graph=True)

        calls = {name: backward_of(f) for name, f in IMPLEMENTATIONS.items()}
        if settings.check:
            check.backward(calls[OURS]()[0], calls[TORCH]()[0], x, gradient, self.kwargs)
        others: dict[str, Call] = {}
        if peers.COMPILE in settings.peers:
            others[peers.COMPILE] = backward_of(peers.compiled_interpolate())
        limit = read_and_write(gradient.untyped_storage().nbytes(), x.nbytes, x.device)
        return Contest("backward", {**calls, LIMIT: limit, **others})


@dataclass(frozen=True)
class BasedOnCase:
    """A benchmark that makes other contests of a case. Its module's name is its suite's."""

    case: Case

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def arguments(self) -> str:
        return f"{self.__module__.rpartition('.')[2]} -k '^{self.name}$'"


def _option(key: str, value: object) -> str:
    flag = "--" + key.replace("_", "-")
    if value is True:
        return flag
    return f"{flag} {','.join(map(str, value)) if isinstance(value, list | tuple) else value}"
