"""The calls that every device is tested on. Plain data: nothing here runs a kernel."""

import itertools
from dataclasses import dataclass

import torch

from support.tensors import DENSE_LAYOUTS, VIEW_LAYOUTS, random_tensor

FLOAT_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
DTYPES = (*FLOAT_DTYPES, torch.uint8)
SATURATING_DTYPES = (torch.int16, torch.uint16)

# A method is a mode with its options, under a name that holds at every rank.
METHODS = {
    "nearest": {"mode": "nearest"},
    "nearest_exact": {"mode": "nearest-exact"},
    "area": {"mode": "area"},
    "linear": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "linear_aa": {"mode": "linear", "antialias": True},
    "cubic_aa": {"mode": "cubic", "antialias": True},
    "lanczos": {"mode": "lanczos", "antialias": True},
    "linear_corners": {"mode": "linear", "align_corners": True},
    "cubic_corners": {"mode": "cubic", "align_corners": True},
    "linear_aa_corners": {"mode": "linear", "antialias": True, "align_corners": True},
    "cubic_aa_corners": {"mode": "cubic", "antialias": True, "align_corners": True},
}
# One method for each length of window, which is all that a kernel sees of them.
MAIN_METHODS = ("nearest", "area", "linear", "cubic", "linear_aa", "lanczos")


def method_arguments(method, rank):
    """The keywords that select a method for an input with `rank` dimensions."""
    arguments = dict(METHODS[method])
    if arguments["mode"] in ("linear", "cubic"):
        arguments["mode"] = {3: "", 4: "bi", 5: "tri"}[rank] + arguments["mode"]
    return arguments


@dataclass(frozen=True)
class Case:
    """One call of `interpolate`. A `target` of ints is a size; one of floats, a scale factor."""

    shape: tuple
    target: tuple
    method: str
    dtype: torch.dtype = torch.float32
    layout: str = "contiguous"

    @property
    def by_scale(self):
        return isinstance(self.target[0], float)

    @property
    def arguments(self):
        target = {"scale_factor" if self.by_scale else "size": self.target}
        return target | method_arguments(self.method, len(self.shape))

    @property
    def output_shape(self):
        if not self.by_scale:
            return (*self.shape[:2], *self.target)
        lengths = (int(n * scale) for n, scale in zip(self.shape[2:], self.target, strict=True))
        return (*self.shape[:2], *lengths)

    def input(self, device="cpu"):
        return random_tensor(self.shape, self.dtype, self.layout, device, seed=1)

    def output_gradient(self, device="cpu"):
        return random_tensor(self.output_shape, self.dtype, self.layout, device, seed=2)

    def __str__(self):
        shape, target = ("x".join(map(str, values)) for values in (self.shape, self.target))
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{self.method}-{shape}-to-{target}-{dtype}-{self.layout}"


# Each geometry is (input shape, target). Lengths avoid multiples of a vector unless that is the
# point, so that every loop has a tail.
SMALL_GEOMETRIES = (
    # Rows shorter than a vector, down to one pixel.
    ((2, 3, 5), (11,)),
    ((2, 3, 4, 5), (7, 3)),
    ((1, 2, 1, 1), (5, 6)),
    ((2, 5, 6, 7), (1, 1)),
    ((1, 3, 9, 8), (4, 1)),
    ((1, 4, 3, 4, 5), (5, 3, 8)),
    # Enlargements: whole, fractional and huge.
    ((2, 3, 16, 32), (32, 64)),
    ((1, 19, 9, 21), (36, 84)),
    ((1, 7, 13, 37), (19, 50)),
    ((1, 2, 3, 2), (131, 150)),
    ((2, 33, 47), (301,)),
    # Reductions: under 2, up to 16, and beyond.
    ((1, 4, 41, 75), (29, 53)),
    ((1, 16, 32, 64), (16, 32)),
    ((1, 3, 70, 203), (11, 37)),
    ((1, 6, 37, 290), (3, 19)),
    ((1, 2, 150, 701), (2, 18)),
    ((3, 5, 1001), (77,)),
    # One axis up and one down, or unchanged.
    ((2, 1, 50, 23), (17, 70)),
    ((1, 35, 7, 61), (20, 22)),
    ((1, 3, 20, 33), (20, 47)),
    ((1, 8, 20, 33), (31, 33)),
    ((2, 3, 6, 19), (6, 19)),
    # Volumes.
    ((1, 3, 4, 6, 17), (8, 12, 34)),
    ((1, 17, 11, 13, 38), (4, 6, 17)),
    ((2, 2, 5, 9, 20), (9, 9, 20)),
    # Scale factors whose step is not inputs / outputs; the last leaves the size as it is.
    ((1, 3, 13, 29), (1.7, 2.3)),
    ((2, 9, 43, 67), (0.37, 0.6)),
    ((1, 2, 5, 6, 19), (2.0, 0.75, 1.5)),
    ((1, 3, 4, 8), (1.2, 1.1)),
)

# Up to a few megabytes: several tiles, blocks of rows and threads.
LARGE_GEOMETRIES = (
    ((1, 3, 131, 150), (262, 300)),
    ((1, 1, 300, 1100), (333, 1300)),
    ((1, 3, 517, 643), (130, 225)),
    ((2, 70, 19, 23), (45, 50)),
    ((1, 300, 33, 35), (14, 13)),
    ((67, 31, 4, 5), (9, 7)),
    ((1, 2, 5, 9001), (7, 15013)),
    ((1, 2, 5003, 6), (7001, 11)),
    ((1, 2, 19, 40, 45), (30, 70, 77)),
    ((1, 4, 45, 50, 61), (13, 21, 20)),
    # Thousands of taps for one output, in the forward and then in the gradient.
    ((1, 3, 5, 15000), (4, 3)),
    ((1, 2, 13001, 9), (2, 17)),
    ((1, 3, 2, 3), (5, 15000)),
    ((1, 2, 2, 9), (13001, 5)),
)

# Past float32 coordinates, and long enough for the tables to be built in segments.
LONG_GEOMETRIES = (
    ((1, 2, 16385), (24001,)),
    ((1, 2, 350_003), (530_001,)),
    ((1, 1, 700_001), (9001,)),
    ((1, 1, 2, 5003), (3, 400_009)),
    ((1, 1, 330_001, 2), (310_003, 3)),
)


def _crossed(geometries, methods, dtypes, layouts):
    product = itertools.product(geometries, methods, dtypes, layouts)
    return [Case(*geometry, *rest) for geometry, *rest in product]


def _sampled(geometries, methods, dtypes, layouts):
    """Every geometry with every method, while dtypes and layouts take turns."""
    variants = [(dtype, layout) for layout in layouts for dtype in dtypes]
    return [
        Case(*geometry, method, *variants[(i + j) % len(variants)])
        for i, geometry in enumerate(geometries)
        for j, method in enumerate(methods)
    ]


_OTHER_FLOATS = FLOAT_DTYPES[1:]
_VIEW_GEOMETRIES = (
    ((2, 3, 37), (50,)),
    ((2, 3, 13, 37), (19, 50)),
    ((2, 18, 21, 70), (8, 19)),
    ((2, 4, 5, 9, 20), (7, 4, 33)),
)

SMALL_CASES = [
    *_sampled(SMALL_GEOMETRIES, METHODS, [torch.float32], DENSE_LAYOUTS),
    *_sampled(SMALL_GEOMETRIES, METHODS, [torch.uint8], DENSE_LAYOUTS),
    *_sampled(SMALL_GEOMETRIES, METHODS, _OTHER_FLOATS, DENSE_LAYOUTS),
]
VIEW_CASES = [
    case
    for layout in VIEW_LAYOUTS
    for case in (
        *_sampled(_VIEW_GEOMETRIES, MAIN_METHODS, DTYPES, [layout]),
        *_crossed(LARGE_GEOMETRIES[:1], ["linear"], [torch.float32, torch.uint8], [layout]),
    )
]
LARGE_CASES = [
    *_sampled(LARGE_GEOMETRIES, MAIN_METHODS, [torch.float32], DENSE_LAYOUTS),
    *_sampled(LARGE_GEOMETRIES, MAIN_METHODS, [torch.uint8, *_OTHER_FLOATS], DENSE_LAYOUTS),
]
LONG_CASES = _sampled(
    LONG_GEOMETRIES, ["nearest", "area", "linear", "cubic_aa"], DTYPES, DENSE_LAYOUTS
)
# Each count of interleaved channels up to a vector and past it, enlarged and reduced.
CHANNEL_CASES = [
    Case((1, channels, 7, width), (9, 41), method, dtype, "channels_last")
    for channels in (2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 32, 65)
    for width, method in ((23, "nearest"), (23, "linear"), (150, "cubic_aa"))
    for dtype in (torch.float32, torch.uint8)
] + [
    # A whole odd ratio gives weights of exactly 0, so neighbouring rows read different sources.
    Case((2, 67, rows[0], columns[0]), (rows[1], columns[1]), method, layout="channels_last")
    for rows in ((6, 2), (14, 2), (2, 6), (2, 10))
    for columns in ((1, 2), (2, 5), (5, 2))
    for method in ("cubic", "lanczos")
]
CHANNEL_CASES += [
    # Halving many 16-bit channels takes both axes in one step, forward or in the gradient.
    Case((2, 67, *inputs), outputs, method, dtype, "channels_last")
    for inputs, outputs, method in (((8, 10), (4, 5), "area"), ((4, 5), (8, 10), "nearest"))
    for dtype in (torch.float16, torch.bfloat16)
]
# Many planes with rows of a few bytes, which nearest copies as one row per plane or volume.
SHORT_ROW_CASES = [
    Case(*geometry, "nearest", dtype, layout)
    for geometry in (
        ((3, 7, 5, 3), (9, 4)),
        ((17, 2, 7, 9), (3, 2)),
        ((3, 6, 3, 2, 3), (5, 3, 2)),
        ((2, 9, 4, 3), (1, 4)),
    )
    for dtype, layout in (
        (torch.uint8, "contiguous"),
        (torch.uint8, "channel_slice"),
        (torch.float16, "cropped"),
        (torch.float32, "channels_last"),
        (torch.float32, "reversed_dims"),
        (torch.float32, "expanded_last_axis"),
        (torch.float64, "expanded_scalar"),
    )
]
# Input and output are dense along different dimensions, each long enough to transpose by squares.
TRANSPOSED_CASES = _crossed(
    (((2, 19, 37), (50,)), ((2, 19, 70), (21,)), ((17, 2, 5, 19), (7, 23))),
    ["linear"],
    [torch.float32, torch.bfloat16],
    ["channels_last", "reversed_dims"],
)
# One axis, with too many lines to do without a plan; the last two also need segments.
MANY_LINE_CASES = [
    *_sampled(
        (((3, 3, 211), (853,)), ((1, 11, 5003), (3001,)), ((2, 5, 9011), (67,))),
        MAIN_METHODS,
        DTYPES,
        DENSE_LAYOUTS,
    ),
    Case((1, 9, 1009), (360_007,), "linear", torch.float16),
    Case((1, 9, 270_001), (1009,), "cubic_aa", torch.float32, "channels_last"),
]

CASES = [
    *SMALL_CASES,
    *VIEW_CASES,
    *CHANNEL_CASES,
    *SHORT_ROW_CASES,
    *TRANSPOSED_CASES,
    *MANY_LINE_CASES,
    *LARGE_CASES,
    *LONG_CASES,
]


def differentiable(cases):
    return [case for case in cases if case.dtype.is_floating_point]
