"""The kinds of calls in `models`, each going through several shapes in turn.

So outputs keep changing size, and small calls go through more shapes than there are cached plans.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import torch

from ..case import BasedOnCase
from ..contest import OURS, TORCH, Call, Contest, Settings
from . import models
from .heldout import perturbed

FEWEST_SHAPES, MOST_SHAPES = 3, 70
ELEMENTS_PER_CYCLE = 2e7


def call_all(calls: Sequence[Call]) -> None:
    for call in calls:
        call()


class Alternating(BasedOnCase):
    def contests(self, settings: Settings) -> Iterator[Contest]:
        output = self.case.run_torch(torch.empty(tuple(self.case.shape), device="meta"))
        fitting = int(ELEMENTS_PER_CYCLE / (math.prod(self.case.shape) + output.numel()))
        count = min(max(fitting, FEWEST_SHAPES), MOST_SHAPES)
        shapes = [perturbed(self.case, f"{self.name} {i}").contests(settings) for i in range(count)]
        for alike in zip(*shapes, strict=True):
            cycles: dict[str, Call] = {
                name: partial(call_all, [contest.contenders[name] for contest in alike])
                for name in (TORCH, OURS)
            }
            yield Contest(alike[0].phase, cycles, count)


def benchmarks(settings: Settings) -> Iterator[Alternating]:
    return map(Alternating, models.benchmarks(settings))
