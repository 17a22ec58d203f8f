"""Each group of rows: what it checks, and what it times or measures."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from interp_ext import empty_cache, preprocess
from interp_ext.transforms import fuse

from ..contest import OURS, Call, Footprint
from ..memory import extra_bytes
from ..timing import median_seconds
from . import recipes
from .photos import ARRAY, FIRST, LAST, PIL_IMAGE, Size, images_of, photos
from .recipes import MEAN, STD, Pipeline

TORCHVISION, ONE_THREAD = "torchvision", "one thread"
FLOAT_BOUND = 2e-6 * 0.25 / min(STD)


class Result(NamedTuple):
    seconds: dict[str, float]  # For one image.
    footprint: Footprint | None = None


# A row's phase, and what measures it in a budget of seconds.
Entry = tuple[str, Callable[[float], Result]]


def _race(pipelines: dict[str, Pipeline], images: list[Any], bound: float, budget: float) -> Result:
    def one_by_one(pipeline: Pipeline) -> None:
        torch.default_generator.manual_seed(0)
        empty_cache()  # Or each image would find its filters, kept from the last round.
        for image in images:
            pipeline(image)

    def result_of(name: str) -> torch.Tensor:
        torch.default_generator.manual_seed(0)
        return torch.as_tensor(pipelines[name](images[-1])).reshape(3, 224, 224)

    for name in pipelines.keys() - {OURS}:
        error = (result_of(OURS) - result_of(name)).abs().max().item()
        assert error <= bound, f"ours differs from {name} by {error:.3g}, over {bound:.3g}"
    calls: dict[str, Call] = {name: partial(one_by_one, x) for name, x in pipelines.items()}
    return _timed(calls, len(images), budget)


def _timed(calls: dict[str, Call], images: int, budget: float) -> Result:
    seconds = median_seconds(calls, budget, "cpu", separate_pools=False)
    return Result({name: total / images for name, total in seconds.items()})


def against_torchvision(size: Size) -> Iterator[Entry]:
    for kind in (FIRST, LAST, PIL_IMAGE):
        images = images_of(size, kind)
        for name, transform in recipes.TORCHVISION.items():
            pipelines: dict[str, Pipeline] = {TORCHVISION: transform, OURS: fuse(transform)}
            if kind == PIL_IMAGE:  # There v1 has the same bytes, and is often faster.
                pipelines[f"{TORCHVISION} v1"] = recipes.TORCHVISION_V1[name]
            yield f"{kind}, {name}", partial(_race, pipelines, images, FLOAT_BOUND)


def against_peers(size: Size) -> Iterator[Entry]:
    arrays, same_bytes = images_of(size, ARRAY), recipes.clip_peers() | {OURS: recipes.clip}
    yield f"CLIP, {PIL_IMAGE}", partial(_race, same_bytes, photos(size), FLOAT_BOUND)
    yield f"CLIP, {ARRAY}", partial(_race, same_bytes, arrays, FLOAT_BOUND)
    if peers := recipes.peers_without_antialias():
        pipelines, two_levels = peers | {OURS: recipes.without_antialias}, 2 / (255 * STD[0])
        yield f"no antialias, {ARRAY}", partial(_race, pipelines, arrays, two_levels)


def _batch_of(images: list[Any]) -> torch.Tensor:
    return preprocess(images, 256, canvas=(224, 224), offset="center", mean=MEAN, std=STD)


def on_two_threads(size: Size) -> Iterator[Entry]:
    def with_threads(count: int, images: list[Any]) -> torch.Tensor:
        torch.set_num_threads(count)
        try:
            return _batch_of(images)
        finally:
            torch.set_num_threads(1)

    def measure(images: list[Any], budget: float) -> Result:
        one, two = (partial(with_threads, count, images) for count in (1, 2))
        assert torch.equal(one(), two()), "two threads give other values than one"
        return _timed({ONE_THREAD: one, OURS: two}, len(images), budget)

    yield "a list of PIL images", partial(measure, photos(size))


def memory(size: Size) -> Iterator[Entry]:
    def measure(image: Any, _budget: float) -> Result:
        extra = extra_bytes(lambda: _batch_of([image]))
        return Result(
            {}, Footprint(f"{size.height}x{size.width}", 3 * size.height * size.width, extra)
        )

    photo = photos(size)[0]
    yield PIL_IMAGE, partial(measure, photo)
    yield LAST, partial(measure, torch.zeros(size.height, size.width, 3).byte().permute(2, 0, 1))


def loader(size: Size) -> Iterator[Entry]:
    workers = min(4, len(os.sched_getaffinity(0)))

    def measure(budget: float) -> Result:
        stock = recipes.TORCHVISION["training"]
        with tempfile.TemporaryDirectory() as root:
            (folder := Path(root, "class")).mkdir()
            for i, photo in enumerate(photos(size)):
                photo.save(folder / f"{i}.jpg", quality=90)
            # An epoch takes a few tenths of a second.
            order = [*range(size.photos)] * 4 * workers
            loaders = {
                name: DataLoader(
                    ImageFolder(root, transform),
                    batch_size=min(32, len(order) // workers),
                    sampler=order,
                    num_workers=workers,
                    persistent_workers=True,
                )
                for name, transform in {TORCHVISION: stock, OURS: fuse(stock)}.items()
            }
            epochs: dict[str, Call] = {name: partial(_exhaust, x) for name, x in loaders.items()}
            return _timed(epochs, len(order), 6 * budget)

    if size.height <= 1080:
        yield f"{workers} workers", measure


def _exhaust(batches: DataLoader[Any]) -> None:
    for _ in batches:
        pass


GROUPS: dict[str, Callable[[Size], Iterator[Entry]]] = {
    TORCHVISION: against_torchvision,
    "peers": against_peers,
    "threads": on_two_threads,
    "memory": memory,
    "loader": loader,
}
