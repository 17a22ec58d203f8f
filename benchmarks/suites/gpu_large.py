"""The models' calls, batched to ten times a GPU's L2 cache: the share of a copy's bandwidth.

The speed-ups here flatter us, since torch's planar kernels loop over the batch in each thread.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from ..contest import Settings
from . import models
from .gpu import OnGpu


class Batched(OnGpu):
    suite = "gpu_large"

    def make_input(self, device: str) -> Tensor:
        wanted_bytes = 10 * torch.cuda.get_device_properties(device).L2_cache_size
        batch, *rest = self.case.shape
        shape_only = self.case.make_input("meta")
        batch *= math.ceil(wanted_bytes / (shape_only.nbytes + self.ours(shape_only).nbytes))
        return replace(self.case, shape=[batch, *rest]).make_input(device)


def benchmarks(settings: Settings) -> Iterator[Batched]:
    return map(Batched, models.benchmarks(settings))
