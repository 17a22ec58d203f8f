"""int16 and uint16, against torch by way of float32, and against our own float32."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ..case import IMPLEMENTATIONS, BasedOnCase, Case
from ..contest import OURS, TORCH, Contest, Settings

SCAN, DEPTH = (1, 1, 96, 256, 256), (4, 1, 720, 1280)
CASES = [
    Case("scan_up", SCAN, {"size": (150, 320, 320), "mode": "trilinear"}, "int16"),
    Case("scan_down", SCAN, {"size": (64, 160, 160), "mode": "trilinear"}, "int16"),
    Case("scan_area", SCAN, {"size": (48, 100, 100), "mode": "area"}, "int16"),
    Case("slices", (96, 1, 512, 512), {"size": 224, "mode": "bicubic"}, "int16"),
    Case("depth_up", DEPTH, {"size": (1080, 1920), "mode": "bilinear"}, "uint16"),
    Case("depth_up_cubic", DEPTH, {"size": (1080, 1920), "mode": "bicubic"}, "uint16"),
    Case(
        "depth_down", DEPTH, {"size": (288, 512), "mode": "bilinear", "antialias": True}, "uint16"
    ),
    Case(
        "raw_photo",
        (1, 3, 2000, 3000),
        {"size": (1365, 2048), "mode": "lanczos", "antialias": True},
        "uint16",
        "channels_last",
    ),
]


class Integers(BasedOnCase):
    def contests(self, settings: Settings) -> Iterator[Contest]:
        # torch can't fill uint16 with noise.
        x = replace(self.case, dtype="int16").make_input(settings.device)
        x = x.view(getattr(torch, self.case.dtype))
        limits = torch.iinfo(x.dtype)

        def stock() -> Tensor:
            return (
                self.case.run_torch(x.float()).round_().clamp_(limits.min, limits.max).to(x.dtype)
            )

        ours = partial(IMPLEMENTATIONS[OURS], **self.case.kwargs)
        if settings.check:
            # A last bit of a float32 coordinate moves noise by this share of its range.
            torch.testing.assert_close(ours(x).float(), stock().float(), rtol=0, atol=2e-4 * 2**16)
        yield Contest(
            "forward", {TORCH: stock, OURS: partial(ours, x), "float32": partial(ours, x.float())}
        )


def benchmarks(settings: Settings) -> Iterator[Integers]:
    return map(Integers, CASES)
