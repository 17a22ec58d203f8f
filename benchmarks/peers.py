"""Other libraries' resizes, timed wherever they compute the same thing as torch.

Set-up (graphs, sessions, wrapping pixels in an image object) is left out of their time, and they
may reuse their own buffers. Each gets as many threads as torch, except kornia-rs, which takes
RAYON_NUM_THREADS.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .check import explicit_scales
from .contest import Call

# Two of the libraries would otherwise report their use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")


@dataclass(frozen=True)
class Task:
    """A call of `interpolate` in the terms that the peers share."""

    x: Tensor
    kwargs: dict[str, Any]
    size: tuple[int, ...]

    @property
    def filter(self) -> str:
        mode: str = self.kwargs.get("mode", "nearest")
        return mode.removeprefix("bi").removeprefix("tri")

    @property
    def antialias(self) -> bool:
        return bool(self.kwargs.get("antialias"))

    @property
    def interleaved(self) -> bool:
        return self.x.stride(1) == 1 and self.x.shape[1] > 1

    @property
    def pixels(self) -> np.ndarray:
        """The input with its axes in memory order."""
        return (self.x.movedim(1, -1) if self.interleaved else self.x).numpy()

    @property
    def images(self) -> list[np.ndarray]:
        """The input as (height, width) planes, or as (height, width, channels) images."""
        return list(self.pixels) if self.interleaved else [p for n in self.pixels for p in n]

    @property
    def output_shape(self) -> tuple[int, ...]:
        batch, channels = self.x.shape[:2]
        return (batch, *self.size, channels) if self.interleaved else (batch, channels, *self.size)

    @property
    def scales(self) -> list[float] | None:
        return [scale for scale in explicit_scales(self.kwargs, len(self.size)) if scale] or None

    @property
    def onnx_rules(self) -> dict[str, str]:
        coordinates = "align_corners" if self.kwargs.get("align_corners") else "half_pixel"
        floors = self.filter == "nearest"
        return {
            "coordinate_transformation_mode": "asymmetric" if floors else coordinates,
            "nearest_mode": "floor" if floors else "round_prefer_ceil",
        }

    def as_tensor(self, output: Any) -> Tensor:
        """A peer's output, from memory order back to torch's."""
        if isinstance(output, Tensor):
            return output
        if isinstance(output, list):
            output = [_image_pixels(image) for image in output]
        tensor = torch.tensor(np.asarray(output)).reshape(self.output_shape)
        return tensor.movedim(-1, 1) if self.interleaved else tensor


def _image_pixels(image: Any) -> Any:
    return np.frombuffer(image.get_buffer(), np.uint8) if hasattr(image, "get_buffer") else image


def compiled_interpolate() -> Callable[..., Tensor]:
    torch.compiler.reset()  # or the limit on recompiling would soon leave it running eagerly
    return torch.compile(lambda x, **kwargs: F.interpolate(x, **kwargs), dynamic=False)


def _compile(task: Task) -> Call:
    interpolate = compiled_interpolate()
    return lambda: interpolate(task.x, **task.kwargs)


def _opencv(task: Task) -> Call:
    import cv2

    cv2.setNumThreads(torch.get_num_threads())
    interpolation = {
        "nearest": cv2.INTER_NEAREST,
        "nearest-exact": cv2.INTER_NEAREST_EXACT,
        "linear": cv2.INTER_LINEAR,
        "cubic": cv2.INTER_CUBIC,
        "area": cv2.INTER_AREA,
    }[task.filter]
    if len(task.size) == 1:  # signals become the rows of an image whose height stays
        images = [task.pixels] if task.interleaved else list(task.pixels)
        height, width = len(images[0]), task.size[0]
    else:
        images, (height, width) = task.images, task.size

    def call() -> np.ndarray:
        outputs = np.empty((len(images), height, width, *images[0].shape[2:]), images[0].dtype)
        for image, output in zip(images, outputs, strict=True):
            cv2.resize(image, (width, height), output, interpolation=interpolation)
        return outputs

    return call


def _kornia(task: Task) -> Call:
    from kornia_rs import imgproc

    images = [image.reshape(*image.shape[:2], -1) for image in task.images]
    mode = task.kwargs.get("mode", "nearest")
    return lambda: [imgproc.resize(image, task.size, mode) for image in images]


def onnxruntime_resize(
    pixels: np.ndarray, inputs: dict[str, Any], attributes: dict[str, Any]
) -> Call:
    """A Resize node. `inputs` has some of roi, scales and sizes."""
    import onnxruntime
    from onnx import helper, numpy_helper

    slots = [name if name in inputs else "" for name in ("roi", "scales", "sizes")]
    constants = [
        numpy_helper.from_array(np.array(values, np.int64 if name == "sizes" else np.float32), name)
        for name, values in inputs.items()
    ]
    element = helper.np_dtype_to_tensor_dtype(pixels.dtype)
    graph = helper.make_graph(
        [helper.make_node("Resize", ["x", *slots], ["y"], **attributes)],
        "resize",
        [helper.make_tensor_value_info("x", element, pixels.shape)],
        [helper.make_tensor_value_info("y", element, None)],
        constants,
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 19)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # its refusals are expected
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"x": pixels})[0]


def _onnxruntime(task: Task) -> Call:
    inputs: dict[str, Any] = {"sizes": task.output_shape}
    if task.scales:
        inputs = {"scales": [1, *task.scales, 1] if task.interleaved else [1, 1, *task.scales]}
    rules: dict[str, Any] = {"mode": task.filter.removesuffix("-exact"), **task.onnx_rules}
    if task.antialias:
        rules |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    return onnxruntime_resize(task.pixels, inputs, rules)


def _openvino(task: Task) -> Call:
    import openvino
    from openvino import opset13 as ops

    pixels, rank = task.pixels, task.x.ndim
    if task.antialias:
        mode = f"bi{task.filter}_pillow"
    else:
        mode = "linear_onnx" if task.filter == "linear" else task.filter.removesuffix("-exact")
    x = ops.parameter(pixels.shape, pixels.dtype)
    y = ops.interpolate(
        ops.transpose(x, [0, rank - 1, *range(1, rank - 1)]) if task.interleaved else x,
        np.array(task.scales, np.float32) if task.scales else np.array(task.size),
        mode,
        "scales" if task.scales else "sizes",
        cube_coeff=-0.5 if task.antialias else -0.75,
        axes=np.arange(2, rank),
        **task.onnx_rules,
    )
    y = ops.transpose(y, [0, *range(2, rank), 1]) if task.interleaved else y
    config = {
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    model = openvino.Core().compile_model(openvino.Model([y], [x]), "CPU", config)
    request = model.create_infer_request()
    return lambda: request.infer([pixels], share_inputs=True, share_outputs=True)[0]


def _require_uint8_antialias(task: Task) -> None:
    if task.x.dtype != torch.uint8 or not task.antialias:
        raise NotImplementedError


def _pillow(task: Task) -> Call:
    from PIL import Image

    _require_uint8_antialias(task)
    resample = Image.Resampling[task.kwargs["mode"].upper()]
    height, width = task.size
    images = [Image.fromarray(image) for image in task.images]
    return lambda: [image.resize((width, height), resample) for image in images]


def _cykooz(task: Task) -> Call:
    import cykooz_resizer as cykooz

    _require_uint8_antialias(task)
    name = {"linear": "bilinear", "cubic": "catmull_rom", "lanczos": "lanczos3"}[task.filter]
    options = cykooz.ResizeOptions(
        cykooz.ResizeAlg.convolution(cykooz.FilterType[name]),
        use_alpha=False,
        thread_pool=cykooz.ResizerThreadPool(torch.get_num_threads()),
    )
    pixel = cykooz.PixelType[f"U8x{task.x.shape[1]}" if task.interleaved else "U8"]
    height, width = task.size
    images = [cykooz.ImageData(i.shape[1], i.shape[0], pixel, i.tobytes()) for i in task.images]
    resizer = cykooz.Resizer()

    def call() -> list[Any]:
        outputs = [cykooz.ImageData(width, height, pixel) for _ in images]
        for image, output in zip(images, outputs, strict=True):
            resizer.resize(image, output, options)
        return outputs

    return call


COMPILE = "compile"
# Each peer's set-up, and the modules that it needs.
_PEERS = {
    COMPILE: (_compile, ["torch"]),
    "opencv": (_opencv, ["cv2"]),
    "kornia": (_kornia, ["kornia_rs"]),
    "onnxruntime": (_onnxruntime, ["onnx", "onnxruntime"]),
    "openvino": (_openvino, ["openvino"]),
    "pillow": (_pillow, ["PIL"]),
    "cykooz": (_cykooz, ["cykooz_resizer"]),
}
NAMES = list(_PEERS)


def installed(names: list[str]) -> list[str]:
    found = []
    for name in names:
        try:
            for module in _PEERS[name][1]:
                import_module(module)
        except ImportError as error:
            print(f"Leaving out {name}: {error}")
        else:
            found.append(name)
    return found


def forward_calls(
    names: Iterable[str], x: Tensor, kwargs: dict[str, Any], expected: Tensor
) -> dict[str, Call]:
    """A call for each of the named peers that gives `expected`."""
    task = Task(x, kwargs, tuple(expected.shape[2:]))
    calls = {}
    for name in names:
        with suppress(Exception):  # each library refuses a dtype, rank or mode in its own way
            call = _PEERS[name][0](task)
            if _same_resize(task.as_tensor(call()), expected):
                calls[name] = call
    return calls


def _same_resize(output: Tensor, expected: Tensor) -> bool:
    """Allows another rounding and a few other ties, but not another filter or a shifted grid."""
    rounding = torch.finfo(expected.dtype).eps if expected.is_floating_point() else 1
    error = (output.float() - expected.float()).abs().mean()
    return bool(error <= 0.02 * expected.float().std(correction=0) + 0.6 * rounding)
