"""Seeded calls, and what real Paddle makes of them in a process of its own, without torch."""

import itertools

import numpy as np

METHODS = [("nearest", 2), ("nearest", 3), ("linear", 1), ("bilinear", 2), ("trilinear", 3)]
METHODS += [("bicubic", 2)]
FORMATS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
LONGEST = {1: 90, 2: 24, 3: 8}
# Every way to give the size, alone and over each one that it beats.
SOURCES = [
    ("lengths",),
    ("lone",),
    ("scale", "lengths"),
    ("scale_tensor", "scale"),
    ("out_size", "lengths"),
    ("out_size", "scale_tensor"),
    ("size_tensor", "out_size"),
    ("size_tensor", "scale"),
]


def noise(shape, dtype, seed):
    values = np.random.default_rng(seed).random(shape)
    return (values * 256 if dtype == "uint8" else values).astype(dtype)


def calls():
    """{name: (function, shape, dtype, arguments)}. A tuple among the arguments is a tensor."""
    random = np.random.default_rng(0)
    found = {}
    for (method, axes), corners, align_mode, last in itertools.product(
        METHODS, (False, True), (0, 1), (False, True)
    ):
        # Paddle's uint8 linear is broken, and it has no uint8 bicubic.
        dtypes = ["float32", "float64", "float32" if method in ("linear", "bicubic") else "uint8"]
        rules = {"align_corners": corners, "align_mode": align_mode}
        for sources in [*SOURCES, ("size",), ("scale_factor",)]:
            lengths = random.integers(3, LONGEST[axes], axes).tolist()
            shape = [2, *lengths, 3] if last else [2, 3, *lengths]
            arguments = rules | _target(random, sources, lengths)
            if sources[0] in ("size", "scale_factor"):
                function = "interpolate"
                arguments |= {"mode": method, "data_format": FORMATS[axes][last]}
                arguments["align_corners"] &= method != "nearest"
            else:
                function = f"{method}_interp"
                arguments["data_format"] = FORMATS[2][last]
            name = f"{method}{axes}-{corners}-{align_mode}-{last}-{'+'.join(sources)}"
            found[name] = function, shape, str(random.choice(dtypes)), arguments
    for number, arguments in enumerate(_SPECIAL_CALLS):
        for dtype in ("float32", "float64"):
            found[f"special{number}-{dtype}"] = "interpolate", [1, 2, 10, 100], dtype, arguments
    return found


_SPECIAL_CALLS = [
    *({"mode": "area", "size": size} for size in ([4, 130], [None, 3], [4, None], 7, (3, 9))),
    {"mode": "area", "size": [4, 7], "scale_factor": 2.0, "recompute_scale_factor": True},
    {"mode": "BILINEAR", "size": [np.float32(4.5), np.int64(7)], "data_format": "nhwc"},
    {"mode": "bilinear", "scale_factor": [1.05, 1.005]},
    {"mode": "bilinear", "scale_factor": [1.05, 0.29]},
    {"mode": "bicubic", "scale_factor": [0.7, 0.37], "recompute_scale_factor": True},
    {"mode": "nearest", "scale_factor": (0.7, 0.29)},
    {"mode": "nearest", "size": (7, 31)},
    *(
        {"mode": mode, "antialias": True, "align_corners": corners} | target
        for mode, corners in itertools.product(("bilinear", "bicubic"), (False, True))
        for target in ({"size": [1, 33]}, {"scale_factor": [1.05, 0.3]})
    ),
]


# The forms of a call of `interpolate`, on an image. Each runs on Paddle's function and on ours.
SPELLINGS = {
    "input": lambda f, x: f(input=x, size=[4, 9], mode="bilinear"),
    "x": lambda f, x: f(x=x, size=[4, 9], mode="bilinear", name="resized"),
    "align_mode": lambda f, x: f(x, None, 0.7, "bilinear", False, 1),
    "paddles_order": lambda f, x: f(x, None, 0.7, "bicubic", False, 0, "NHWC", None, True, "name"),
    "recompute": lambda f, x: f(x, None, 0.7, "bilinear", False, True),
    "no_recompute": lambda f, x: f(x, None, 0.7, "bilinear", False, False),
    "antialias": lambda f, x: f(x, None, 0.7, "bicubic", False, None, True),
    "both": lambda f, x: f(x, None, 0.7, "bilinear", True, True, True),
    "mixed": lambda f, x: f(x, None, 0.7, "bilinear", False, True, align_mode=1),
    "iterator": lambda f, x: f(x, map(int, ["4", "9"])),
    "range": lambda f, x: f(x, range(4, 6)),
    "arrays": lambda f, x: f(f(x, np.array([4.5, 9])), scale_factor=np.array(1.5)),
    "area_of_a_signal": lambda f, x: f(x[0], 4, mode="area", data_format="NCHW"),
    "area_of_a_volume": lambda f, x: f(x[None], [None, 4, None], mode="area"),
    "area_to_nothing": lambda f, x: f(x, [0, 3], mode="area"),
}
SPELLINGS_SHAPE = 1, 5, 9, 12


def _target(random, sources, lengths):
    axes = len(lengths)
    arguments = {}
    for source in sources:
        size = random.integers(2, LONGEST[axes], axes).tolist()
        scale = (random.integers(7, 25, axes) / 10).tolist()
        if source == "lone":
            size[random.integers(axes)] = 1
        if source in ("lengths", "lone"):
            arguments |= dict(zip(["out_d", "out_h", "out_w"][-axes:], size, strict=True))
        elif source == "out_size":
            # No more than the scale gives, or Paddle reads past the row.
            arguments[source] = tuple(max(2, int(0.7 * length) - 1) for length in lengths)
        elif source == "size_tensor":
            arguments[source] = [(length,) for length in size]
        elif source == "scale_tensor":
            arguments[source] = tuple(scale[: 1 if random.integers(2) else axes])
        else:
            arguments[source] = size if source == "size" else scale
    return arguments


def with_tensors(value, make_tensor):
    if isinstance(value, dict):
        return {key: with_tensors(item, make_tensor) for key, item in value.items()}
    if isinstance(value, list):
        return [with_tensors(item, make_tensor) for item in value]
    if isinstance(value, tuple):
        return make_tensor(np.array(value, "float32" if isinstance(value[0], float) else "int32"))
    return value


def results():
    """For `calls`, {name: (output, gradient)}; and for `SPELLINGS`, {name: (shape, values)}."""
    import paddle

    x = paddle.to_tensor(noise(SPELLINGS_SHAPE, "float32", 1))
    outputs = {name: call(paddle.nn.functional.interpolate, x) for name, call in SPELLINGS.items()}
    spellings = {name: (list(y.shape), y.flatten().tolist()) for name, y in outputs.items()}

    found = {}
    for name, (function, shape, dtype, arguments) in calls().items():
        x = paddle.to_tensor(noise(shape, dtype, 1), stop_gradient=dtype == "uint8")
        arguments = with_tensors(arguments, paddle.to_tensor)
        if function == "interpolate":
            y = paddle.nn.functional.interpolate(x, **arguments)
        else:
            slots = dict.fromkeys(["out_size", "size_tensor", "scale_tensor", "data_format"])
            slots |= {"out_d": -1, "out_h": -1, "out_w": -1, "scale": []}
            slots["interp_method"] = function.removesuffix("_interp")
            y = getattr(paddle._C_ops, function)(x, *(slots | arguments).values())
        gradient = None
        # Paddle's backward takes its step from a scale that its forward ignored, and overruns.
        if dtype != "uint8" and not {"size_tensor", "scale"} <= arguments.keys():
            (gradient,) = paddle.grad(y, x, paddle.to_tensor(noise(y.shape, dtype, 2)))
        found[name] = y.tolist(), None if gradient is None else gradient.tolist()
    return found, spellings
