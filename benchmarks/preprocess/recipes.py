"""The pipelines that are timed. Each takes one image, and returns a normalised (3, H, W) result."""

import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from interp_ext import preprocess

Pipeline = Callable[[Any], Any]

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


def _recipes(version: Any, *to_float: Pipeline) -> dict[str, Pipeline]:
    starts = {
        "evaluation": [version.Resize(256), version.CenterCrop(224)],
        "training": [version.RandomResizedCrop(224), version.RandomHorizontalFlip()],
        "fixed": [version.Resize((224, 224))],
    }
    ending = [*to_float, version.Normalize(MEAN, STD)]
    return {name: version.Compose(start + ending) for name, start in starts.items()}


TORCHVISION = _recipes(v2, v2.ToImage(), v2.ToDtype(torch.float32, scale=True))
TORCHVISION_V1 = _recipes(v1, v1.ToTensor())


def clip(image: Any) -> Any:
    shape = image.shape[:2] if hasattr(image, "shape") else image.size[::-1]
    size = [224 * side // min(shape) for side in shape]
    return preprocess(
        [image],
        size,
        canvas=(224, 224),
        offset=[-((side - 224) // 2) for side in size],
        mode="bicubic",
        like="torch",
        mean=CLIP_MEAN,
        std=CLIP_STD,
    )


def clip_peers() -> dict[str, Pipeline]:
    import transformers

    processor = transformers.CLIPImageProcessor()
    peers: dict[str, Pipeline] = {
        "transformers": lambda image: processor(image, return_tensors="pt")["pixel_values"]
    }
    if importlib.util.find_spec("hf_processors_rs"):
        import hf_processors_rs

        in_rust = hf_processors_rs.ImageProcessor.from_dict(processor.to_dict())
        peers["hf-processors-rs"] = lambda image: in_rust([image], num_threads=1)
    return peers


def without_antialias(image: Any) -> Any:
    """OpenCV's fused call has one std for all channels."""
    return preprocess([image], (224, 224), antialias=False, mean=MEAN, std=STD[0])


def peers_without_antialias() -> dict[str, Pipeline]:
    peers: dict[str, Pipeline] = {}
    if importlib.util.find_spec("cv2"):
        import cv2

        cv2.setNumThreads(1)
        scale, levels = 1 / (255 * STD[0]), [255 * mean for mean in MEAN]
        peers["OpenCV"] = lambda image: cv2.dnn.blobFromImage(image, scale, (224, 224), levels)
    if importlib.util.find_spec("kornia_rs"):
        from kornia_rs import pipeline

        arguments = (224, 224), MEAN, STD[:1] * 3
        peers["kornia-rs"] = lambda image: pipeline.resize_normalize_to_tensor(image, *arguments)
    return peers
