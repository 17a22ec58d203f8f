"""The calls that are timed. Their shapes are chosen after well-known models, not traced."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..case import LAYOUTS, LINEAR_MODES

IGNORED = 255
Lengths = tuple[int, ...]


@dataclass(frozen=True)
class Shape:
    name: str
    input: Lengths
    size: Lengths
    layout: str = "contiguous"
    logits: str = "smooth"  # or "noise"
    compiled: bool = False  # Whether --compile takes it: compiling all would take too long.
    mode: str | None = None
    align_corners: bool | None = None
    antialias: bool = False
    first_size: Lengths | None = None
    kept: Lengths | None = None  # The lengths of a crop from the first corner.
    boxes: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `interpolate`."""
        mode = self.mode or LINEAR_MODES[len(self.size)]
        return {"mode": mode, "align_corners": self.align_corners, "antialias": self.antialias}

    @property
    def fused_options(self) -> dict[str, Any]:
        if not self.kept:
            return self.options
        crop = (0,) * len(self.kept) + self.kept
        return self.options | {"first_size": self.first_size, "crop": crop}

    @property
    def ratio(self) -> float:
        """The geometric mean over the axes."""
        return float((math.prod(self.size) / math.prod(self.input[2:])) ** (1 / len(self.size)))

    def __str__(self) -> str:
        steps = (self.input, self.first_size, self.kept, self.size)
        lengths = " to ".join("x".join(map(str, step)) for step in steps if step)
        return f"{lengths}, {self.layout.replace('_', '-')}, {self.logits}"

    def shrunk(self, divisor: int) -> "Shape":
        def divided(lengths: Any) -> Any:
            return lengths and tuple(math.ceil(length / divisor) for length in lengths)

        return replace(
            self,
            input=divided(self.input[:1]) + self.input[1:2] + divided(self.input[2:]),
            size=divided(self.size),
            first_size=divided(self.first_size),
            kept=divided(self.kept),
        )

    def make_logits(self, device: str) -> Tensor:
        torch.manual_seed(0)
        logits = _smooth(self.input) if self.logits == "smooth" else torch.randn(self.input)
        return LAYOUTS[self.layout](4 * logits.to(device))

    def make_target(self, device: str) -> Tensor:
        """Patches of one class, of which a twentieth are ignored. With noise, single pixels."""
        patch = 16 if self.logits == "smooth" else 1
        coarse = torch.randint(self.input[1], (self.input[0], 1, *_coarse(self.size, patch)))
        coarse.view(-1)[19::20] = IGNORED
        return F.interpolate(coarse.float(), self.size)[:, 0].to(device, torch.int64)

    def make_boxes(self, device: str) -> Tensor:
        """Each covers from a hundredth to a quarter of the image."""
        starts = torch.rand(*self.input[:2], 2) / 2
        ends = starts + 0.1 + 0.4 * torch.rand_like(starts)
        return (torch.cat([starts, ends], 2) * torch.tensor(self.size[::-1] * 2)).to(device)


def _coarse(lengths: Lengths, patch: int) -> list[int]:
    return [math.ceil(length / patch) for length in lengths]


def _smooth(shape: Lengths) -> Tensor:
    """Regions about 8 logits across, as a trained model gives."""
    coarse = torch.randn(*shape[:2], *_coarse(shape[2:], 8))
    smooth: Tensor = F.interpolate(coarse, shape[2:], mode=LINEAR_MODES[len(shape) - 2])
    return smooth + 0.02 * torch.randn(shape)


LAST, NOISE = "channels_last", "noise"

SEGMENTATION = [
    Shape("segformer_ade", (1, 150, 128, 128), (512, 512), compiled=True),
    Shape("segformer_cityscapes", (1, 19, 256, 256), (1024, 1024), LAST, NOISE, compiled=True),
    Shape("deeplab_voc", (2, 21, 65, 65), (520, 520), logits=NOISE, compiled=True),
    Shape("deeplab_mobilenet", (2, 21, 33, 33), (520, 520), LAST),
    Shape("coco_stuff", (1, 171, 64, 64), (375, 500), LAST, NOISE),
    Shape("yolo_semantic", (1, 19, 80, 160), (640, 1280)),
    Shape("open_vocabulary", (1, 300, 32, 32), (256, 256), LAST),
    Shape("smp_fpn", (8, 2, 128, 128), (512, 512), LAST, compiled=True, align_corners=True),
    Shape("half_resolution", (4, 8, 192, 192), (384, 384), logits=NOISE),
    Shape("organs_3d", (1, 14, 48, 48, 48), (96, 96, 96), logits=NOISE, compiled=True),
    Shape("whole_body_3d", (1, 105, 16, 20, 20), (52, 70, 70), LAST),
]
PADDED = [
    Shape("padded_image", (1, 19, 128, 128), (720, 1280), first_size=(512, 512), kept=(288, 512)),
]


def _sam(name: str, masks: Lengths, kept: Lengths, size: Lengths, **options: Any) -> Shape:
    return Shape(name, (*masks, 256, 256), size, first_size=(1024, 1024), kept=kept, **options)


MASKS = [
    _sam("sam_1080p", (4, 3), (576, 1024), (1080, 1920), compiled=True),
    _sam("sam_coco", (16, 1), (768, 1024), (480, 640), logits=NOISE),
    _sam("sam_sa1b", (2, 3), (683, 1024), (1500, 2250), layout=LAST, logits=NOISE, compiled=True),
    Shape("sam2_1080p", (4, 3, 256, 256), (1080, 1920), logits=NOISE, compiled=True),
    Shape("sam2_video", (16, 1, 256, 256), (480, 854)),
    Shape("mask2former", (1, 100, 96, 96), (480, 640), LAST, compiled=True),
    Shape("yolo_masks", (1, 40, 160, 160), (640, 640), boxes=True, compiled=True),
    Shape("clipseg", (1, 20, 44, 44), (704, 704), LAST, NOISE),
    Shape("tumour_regions_3d", (1, 3, 80, 96, 80), (160, 192, 160)),
]

# No model's: where fusing gains least. They are in no mean.
CORNERS = [
    Shape("nearest", (1, 19, 64, 64), (256, 256), mode="nearest"),
    Shape("bicubic", (1, 19, 64, 64), (256, 256), LAST, NOISE, mode="bicubic"),
    Shape("lanczos", (1, 19, 64, 64), (256, 256), mode="lanczos", antialias=True),
    Shape("same_size", (1, 19, 256, 256), (256, 256), logits=NOISE),
    Shape("halving", (1, 19, 256, 256), (128, 128), LAST),
    Shape("shrinking_antialiased", (1, 19, 512, 512), (64, 64), antialias=True),
    Shape("one_class", (1, 1, 128, 128), (512, 512)),
    Shape("narrow", (16, 150, 16, 2), (64, 4), LAST),
    Shape("signal", (4, 5, 8000), (32_000,), logits=NOISE),
]
