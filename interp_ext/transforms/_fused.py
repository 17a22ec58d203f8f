"""Cuts a transform into runs of steps that `preprocess` can do, and runs them."""

import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.overrides import has_torch_function_unary
from torchvision import transforms as v1
from torchvision.transforms import _presets, v2

from interp_ext._torch_private import has_hooks, is_jit_tracing, may_be_transformed
from interp_ext.transforms._pending import Pending
from interp_ext.transforms._steps import Handler, MaybePILToTensor, Stage, Step, handler_of


class Run:
    """Steps in the order of `preprocess`."""

    def __init__(self) -> None:
        self.steps: list[tuple[Any, Callable[[Any, Pending], bool]]] = []
        self.stages: list[Stage] = []

    def add(self, step: Step, handler: Handler) -> bool:
        """False if the step is out of order."""
        stage, last = handler.stage(step), max(self.stages, default=Stage.ANY)
        if stage is Stage.SLICE and last > Stage.SLICE:
            stage = Stage.PLACE  # After a resize, a crop is a smaller canvas.
        may_repeat = stage in (Stage.SLICE, Stage.PLACE)
        if stage is not Stage.ANY and (stage < last or (stage == last and not may_repeat)):
            return False
        self.steps.append((step, handler.absorb))
        self.stages.append(stage)
        return True

    def saves_work(self) -> bool:
        """On its own, a crop is a view, and a flip or padding is a single copy already."""
        return Stage.RESIZE in self.stages or Stage.SCALE in self.stages

    def __call__(self, image: Any) -> Any:
        pending = Pending.of(image)
        for step, absorb in self.steps:
            if pending is None or not absorb(step, pending):
                image = step(image if pending is None else pending.finish())
                pending = Pending.of(image)
        return image if pending is None else pending.finish()

    def __repr__(self) -> str:
        return _listing("preprocess", [step for step, _ in self.steps])


class Fused(torch.nn.Module):
    """What `fuse` returns. `original` is what it was given."""

    def __init__(self, original: Callable[..., Any]) -> None:
        super().__init__()
        self.original = original
        self._parts = _parts_of(original)

    def forward(self, *inputs: Any, **options: Any) -> Any:
        if len(inputs) != 1 or options or _is_watched():
            return self.original(*inputs, **options)
        (value,) = inputs
        for part in self._parts:
            value = part(value)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        from interp_ext.transforms import fuse  # A pickle then names nothing private.

        return fuse, (self.original,), {"training": self.training}

    def __prepare_scriptable__(self) -> Any:
        return self.original

    def __repr__(self) -> str:
        return _listing("Fused", self._parts)


def _is_watched() -> bool:
    """Tracers must see torch's own operations. So must `vmap`, and modes like a default device."""
    is_traced = is_compiling() or is_jit_tracing()
    return is_traced or may_be_transformed() or has_torch_function_unary(None)


def _listing(name: str, items: list[Any]) -> str:
    return f"{name}(\n" + "".join(textwrap.indent(f"{item!r}\n", "    ") for item in items) + ")"


def _parts_of(transform: Callable[..., Any]) -> list[Step]:
    parts: list[Step] = []
    for step in _steps_of(transform):
        if (handler := handler_of(step)) is None:
            parts.append(step)
        elif not (parts and isinstance(parts[-1], Run) and parts[-1].add(step, handler)):
            parts.append(run := Run())
            run.add(step, handler)
    return [step for part in parts for step in _undone_if_useless(part)]


def _undone_if_useless(part: Step) -> list[Step]:
    if isinstance(part, Run) and not part.saves_work():
        return [step for step, _ in part.steps]
    return [part]


def _steps_of(transform: Any) -> Iterator[Step]:
    """Opens containers and presets, but not their subclasses, which may do anything."""
    kind = None if has_hooks(transform) else type(transform)
    if kind in (v1.Compose, v2.Compose, torch.nn.Sequential):
        for step in transform if kind is torch.nn.Sequential else transform.transforms:
            yield from _steps_of(step)
    elif kind in (_presets.ImageClassification, _presets.SemanticSegmentation):
        if transform.resize_size is not None:
            yield v1.Resize(
                transform.resize_size, transform.interpolation, None, transform.antialias
            )
        if kind is _presets.ImageClassification:
            yield v1.CenterCrop(transform.crop_size)
        yield from (MaybePILToTensor(), v1.ConvertImageDtype(torch.float32))
        yield v1.Normalize(transform.mean, transform.std)
    elif kind is _presets.ObjectDetection:
        yield from (MaybePILToTensor(), v1.ConvertImageDtype(torch.float32))
    else:
        yield transform
