"""The same kinds of calls as `models`, with other shapes, to show tuning that does not carry."""

import random
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..case import Case
from ..contest import Settings
from . import models

COLOUR_CHANNELS = 4  # up to here the count is part of the kind of call: a mask, a flow, RGB


def benchmarks(settings: Settings) -> Iterator[Case]:
    return (perturbed(case, case.name) for case in models.benchmarks(settings))


def perturbed(case: Case, seed: str) -> Case:
    rng = random.Random(seed)  # the same shapes on every run, so that runs compare

    def jitter(length: int) -> int:
        return max(1, round(length * rng.uniform(0.7, 1.3)))

    batch, channels, *old_lengths = case.shape
    lengths = [jitter(length) for length in old_lengths]
    kwargs = dict(case.kwargs)
    if "size" in kwargs:
        old_sizes = np.broadcast_to(kwargs["size"], len(lengths)).tolist()
        kwargs["size"] = [
            # A whole-number enlargement comes from the architecture, whatever the image's size.
            size // old * new if size % old == 0 and old > 1 else jitter(size * new // old)
            for size, old, new in zip(old_sizes, old_lengths, lengths, strict=True)
        ]
    channels = channels if channels <= COLOUR_CHANNELS else jitter(channels)
    return replace(case, shape=[jitter(batch), channels, *lengths], kwargs=kwargs)
