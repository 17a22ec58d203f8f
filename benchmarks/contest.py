"""What a suite hands to the runner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

import interp_ext

Call = Callable[[], object]
Result = TypeVar("Result")

# Contenders with a column of their own. Any other name is a peer.
TORCH, OURS, LIMIT = "torch", "ours", "limit"
TENFOLD = " x10"  # ends the phase of a call with ten times the usual elements


@dataclass(frozen=True)
class Settings:
    device: str
    check: bool
    peers: list[str]
    seed: int
    count: int


@dataclass(frozen=True)
class Footprint:
    lengths: str
    data_bytes: int  # input plus output
    extra_bytes: int  # the peak beyond those


@dataclass(frozen=True)
class Contest:
    """Calls that do the same work, to be timed against each other: one row of results."""

    phase: str  # such as "forward"; means are taken per suite and phase
    contenders: dict[str, Call]
    resizes_per_call: int = 1
    footprint: Footprint | None = None
    only_device_time: bool = False  # On a GPU, where the host's would include changing a setting.


def patched(call: Callable[[], Result]) -> Result:
    with interp_ext.patch():
        return call()


class Unsupported(Exception):
    """torch refuses the work, so there is nothing to compare with."""


class Benchmark(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def arguments(self) -> str:
        """The command-line arguments that run this benchmark alone."""

    def contests(self, settings: Settings) -> Iterator[Contest]:
        """Allocate the data, check our result if asked to, and yield the calls to time."""
