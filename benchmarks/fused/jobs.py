"""Whole jobs with random weights: stock, under `patch()`, and with a fused operator as well."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from interp_ext import fused

from ..contest import OURS, TORCH, patched
from .measuring import RESIZE, Contenders, Results
from .operators import resized
from .shapes import IGNORED, Shape

Job = Callable[[], Results]


def _contenders(stock: Job, ours: Job) -> Contenders:
    return {TORCH: [stock], RESIZE: [partial(patched, stock)], OURS: [partial(patched, ours)]}


def _segformer(shape: Shape, device: str) -> tuple[Any, Tensor]:
    """SegFormer-B0 without dropout, so that every run gives the same result, and its images."""
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    batch, classes, height, width = shape.input
    config = SegformerConfig(num_labels=classes, classifier_dropout_prob=0.0, drop_path_rate=0.0)  # type: ignore[call-arg]
    model: Any = SegformerForSemanticSegmentation(config)
    return model.to(device), torch.randn(batch, 3, 4 * height, 4 * width, device=device)


def training_step(shape: Shape, device: str) -> Contenders:
    model, images = _segformer(shape, device)
    labels = shape.make_target(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.0)  # The same work, and no drift.

    def step(loss_of: Callable[[], Tensor]) -> Results:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss.detach(), model.decode_head.classifier.weight.grad

    def fused_loss() -> Tensor:
        return fused.cross_entropy(model(images).logits, labels, ignore_index=IGNORED)

    return _contenders(partial(step, lambda: model(images, labels).loss), partial(step, fused_loss))


def _predictions(
    logits: Callable[[], Tensor], shape: Shape, read: Callable[[Tensor], Tensor], ours: Any
) -> Contenders:
    return _contenders(
        torch.no_grad()(lambda: (read(resized(F.interpolate, logits(), shape)),)),
        torch.no_grad()(lambda: (ours(logits(), shape.size, **shape.fused_options),)),
    )


def prediction(shape: Shape, device: str) -> Contenders:
    model, images = _segformer(shape, device)
    model.eval()
    return _predictions(lambda: model(images).logits, shape, _labels, fused.argmax)


def sam_masks(shape: Shape, device: str) -> Contenders:
    """The image's embedding is given, as it is computed once for all prompts."""
    from transformers import SamConfig, SamModel

    model: Any = SamModel(SamConfig(vision_config={"num_hidden_layers": 0}))
    model.to(device).eval()
    prompts = {
        "image_embeddings": torch.randn(1, 256, 64, 64, device=device),
        "input_points": 1024 * torch.rand(1, shape.input[0], 1, 2, device=device),
    }
    return _predictions(
        lambda: model(**prompts).pred_masks[0], shape, lambda x: x > 0, fused.threshold
    )


def export_3d(shape: Shape, device: str) -> Contenders:
    """As in nnU-Net: the network's last layer, and labels at the scan's own spacing, as bytes."""
    batch, classes, *lengths = shape.input
    head = torch.nn.Conv3d(32, classes, 1, device=device)
    features = torch.randn(batch, 32, *lengths, device=device)
    as_bytes = partial(fused.argmax, dtype=torch.uint8)
    return _predictions(lambda: head(features), shape, lambda x: _labels(x).byte(), as_bytes)


def _labels(logits: Tensor) -> Tensor:
    return logits.max(1).indices


_PADDED: dict[str, Any] = {"first_size": (1024, 1024), "kept": (576, 1024)}
JOBS = {
    Shape("segformer_training_step", (2, 150, 128, 128), (512, 512)): training_step,
    Shape("segformer_prediction", (1, 150, 128, 128), (720, 1280)): prediction,
    Shape("sam_masks", (8, 3, 256, 256), (1080, 1920), **_PADDED): sam_masks,
    Shape("export_3d", (1, 105, 48, 64, 64), (96, 128, 128)): export_3d,
}
