"""The calls that the fused operators are tested on. Plain data: nothing here runs a kernel."""

import itertools
import math
import random
from dataclasses import dataclass

import torch

from support.cases import FLOAT_DTYPES, METHODS, method_arguments
from support.tensors import DENSE_LAYOUTS, LAYOUTS, random_tensor, random_values

SPREAD = 4  # Logits lie in [-SPREAD, SPREAD).


@dataclass(frozen=True)
class FusedCase:
    shape: tuple
    size: tuple
    method: str = "linear"
    dtype: torch.dtype = torch.float32
    layout: str = "contiguous"
    first_size: tuple | None = None
    crop: tuple | None = None
    seed: int = 0

    @property
    def options(self):
        """The keywords that all five functions take, and those that are set of the others."""
        optional = {"first_size": self.first_size, "crop": self.crop}
        given = {name: value for name, value in optional.items() if value}
        return method_arguments(self.method, len(self.shape)) | given

    @property
    def pixels(self):
        return self.shape[0], *self.size

    def input(self, device="cpu"):
        x = random_tensor(self.shape, self.dtype, self.layout, device, self.seed)
        stored = torch.empty(0, dtype=x.dtype, device=device).set_(x.untyped_storage())
        stored.mul_(2 * SPREAD).sub_(SPREAD)  # Through the storage, as a view may be expanded.
        return x

    def target(self, device="cpu", dtype=torch.int64, ignore_index=-100):
        """A fifth of it is ignored, but never the first pixel."""
        classes = min(self.shape[1], 255) if dtype == torch.uint8 else self.shape[1]
        labels = (random_values(self.pixels, torch.float64, self.seed + 1) * classes).long()
        labels[random_values(self.pixels, seed=self.seed + 2) < 0.2] = ignore_index
        labels.view(-1)[:1] = classes - 1
        return labels.to(device, dtype)

    def __str__(self):
        parts = [self.shape, self.first_size, self.crop, self.size]
        lengths = "-".join("x".join(map(str, part)) for part in parts if part)
        return f"{lengths}-{self.method}-{str(self.dtype)[6:]}-{self.layout}"


_layouts, _dtypes = itertools.cycle(DENSE_LAYOUTS), itertools.cycle(FLOAT_DTYPES)

# Around the lengths of vectors, warps and bytes.
CLASS_CASES = [
    FusedCase((1, classes, 3, 4), (7, 19), layout=next(_layouts))
    for classes in (1, 2, 3, 7, 8, 9, 16, 17, 19, 32, 33, 150, 256, 257, 310)
]
RATIO_CASES = [
    FusedCase((2, 5, *inputs), size, layout=next(_layouts))
    for inputs, size in [
        ((1, 1), (1, 1)),
        ((1, 1), (5, 33)),
        ((6, 9), (1, 1)),
        ((6, 9), (6, 9)),
        ((6, 9), (6, 36)),
        ((6, 9), (24, 9)),
        ((6, 9), (12, 18)),
        ((6, 9), (17, 41)),
        ((3, 4), (24, 32)),
        ((2, 3), (32, 48)),
        ((2, 2), (3, 150)),
        ((2, 2), (150, 3)),
        ((20, 45), (9, 21)),
        ((4, 130), (11, 5)),
        ((130, 4), (5, 11)),
        ((9,), (36,)),
        ((700,), (1500,)),
        ((700,), (33,)),
        ((2, 3, 4), (8, 12, 16)),
        ((9, 3, 5), (4, 7, 11)),
        ((3, 4, 1), (7, 9, 1)),
    ]
]
METHOD_CASES = [
    FusedCase((2, 4, *inputs), size, method, layout=next(_layouts))
    for method in METHODS
    for inputs, size in [((11,), (37,)), ((13, 7), (5, 20)), ((3, 7, 4), (7, 3, 9))]
]
STORAGE_CASES = [
    *(
        FusedCase((2, 11, 4, 5), (9, 21), "linear", d, o)
        for d in FLOAT_DTYPES
        for o in DENSE_LAYOUTS
    ),
    *(FusedCase((2, 3, 4, 9), (9, 21), "linear", next(_dtypes), layout) for layout in LAYOUTS[2:]),
]
# Large enough to be cut into many tiles.
LARGE_CASES = [
    FusedCase((1, 6, 30, 70), (120, 280)),
    FusedCase((2, 3, 9, 10, 12), (20, 21, 25), layout="channels_last"),
]
CASES = CLASS_CASES + RATIO_CASES + METHOD_CASES + STORAGE_CASES + LARGE_CASES

CROP_CASES = [
    FusedCase((2, 4, *inputs), size, method, layout=next(_layouts), first_size=first, crop=crop)
    for method in ("linear", "nearest", "cubic_corners", "linear_aa")
    for inputs, first, crop, size in [
        ((6, 6), (24, 24), (0, 0, 14, 24), (27, 45)),
        ((6, 7), (24, 28), (5, 3, 9, 20), (9, 20)),
        ((6, 7), (24, 28), (23, 27, 1, 1), (3, 9)),
        ((6, 7), (20, 3), None, (7, 18)),
        ((6, 7), None, (1, 2, 4, 5), (13, 17)),
        ((30,), (11,), (2, 8), (35,)),
        ((3, 4, 5), (6, 4, 15), (1, 0, 2, 4, 3, 12), (9, 5, 7)),
    ]
]


def random_case(seed, crops=False):
    """Of at most about 30,000 resized elements."""
    chance = random.Random(seed)
    axes = chance.choice([1, 2, 2, 3])
    classes = chance.choice([chance.randint(1, 4), chance.randint(5, 40), chance.randint(41, 320)])
    batch = chance.randint(1, 2)
    longest = min(int((30_000 / batch / classes) ** (1 / axes)), 400)

    def lengths():
        # Evenly spread in their logarithm, so that ratios of 16 and 1/16 are common.
        return tuple(round(math.exp(chance.uniform(0, math.log(longest)))) for _ in range(axes))

    inputs, first_size, crop = lengths(), None, None
    size = chance.choice([lengths(), tuple(chance.randint(1, longest) for _ in inputs)])
    if crops and chance.random() < 0.4:
        first_size = lengths()
    if crops and chance.random() < 0.4:
        starts = [chance.randrange(length) for length in first_size or inputs]
        room = [length - start for length, start in zip(first_size or inputs, starts, strict=True)]
        crop = (*starts, *(chance.randint(1, length) for length in room))
    return FusedCase(
        (batch, classes, *inputs),
        size,
        chance.choice(["linear", *chance.sample(list(METHODS), 2)]),
        chance.choice([torch.float32, *FLOAT_DTYPES]),
        chance.choice(chance.choice([DENSE_LAYOUTS, LAYOUTS])),
        first_size,
        crop,
        seed,
    )
