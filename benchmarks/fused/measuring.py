"""Checks the contenders of one row against torch, and measures their time and memory."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from ..contest import OURS, TORCH, Call
from ..memory import peak_beyond_result
from ..results import Environment
from ..timing import median_seconds

RESIZE = "our resize, then torch"
COMPILED = "torch, compiled"
COMPILED_READER = "our resize, then compiled"
UNCHANGED = "unchanged code, patched and compiled"
JOB, CORNER = "job", "corner"  # The groups of rows besides the operators' own.

Results = tuple[Tensor, ...]
# Each contender's ways to do the work. Its fastest counts.
Contenders = dict[str, list[Callable[[], Results]]]


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    shape: str
    is_large: bool  # From 19 classes and a ratio of 4 up, where we promise to save memory.
    input_bytes: int
    seconds: dict[str, float]
    peak_bytes: dict[str, int]  # Beyond the inputs and the results.

    def speedup_over(self, *contenders: str) -> float:
        """Over the fastest of them."""
        return min(self.seconds[name] for name in contenders) / self.seconds[OURS]


@dataclass(frozen=True)
class Run:
    environment: Environment
    rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Run":
        saved = json.loads(path.read_text())
        rows = [Row(**row) for row in saved["rows"]]
        return cls(Environment(**saved["environment"]), rows, saved["failures"])


def measure(
    contenders: Contenders, budget: float, device: str
) -> tuple[dict[str, float], dict[str, int]]:
    """Each contender's seconds and peak bytes."""
    expected = contenders[TORCH][-1]()
    for name, ways in contenders.items():
        if name != TORCH:
            _check(name, ways[-1](), expected)
    del expected
    calls: dict[str, Call] = {
        f"{name}/{i}": call for name, ways in contenders.items() for i, call in enumerate(ways)
    }
    times = median_seconds(calls, budget, device, separate_pools=False)
    seconds, peaks = {}, {}
    for name, ways in contenders.items():
        seconds[name], fastest = min((times[f"{name}/{i}"], i) for i in range(len(ways)))
        peaks[name] = _peak_bytes(ways[fastest], device)
    return seconds, peaks


def _check(name: str, results: Results, expected: Results) -> None:
    """torch's builds place samples in slightly different ways, which moves a few labels."""
    for actual, wanted in zip(results, expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), f"{name}: wrong type"
        if actual.is_floating_point():
            error, limit = (actual - wanted).abs().max(), 1e-3 * wanted.abs().max().item() + 1e-9
        else:
            error, limit = (actual != wanted).count_nonzero(), 1 + 1e-4 * wanted.numel()
        assert error <= limit, f"{name} differs from torch by {error:.3g}, over {limit:.3g}"


def _peak_bytes(call: Callable[[], Results], device: str) -> int:
    """Of the results only the last is large: any before it is a loss."""
    if device == "cpu":
        return max(0, peak_beyond_result(lambda: call()[-1]))
    torch.cuda.reset_peak_memory_stats(device)
    before, result = torch.cuda.memory_allocated(device), call()[-1]
    return torch.cuda.max_memory_allocated(device) - before - result.nbytes
