"""Draws preprocess.svg. Each panel is what `preprocess` itself returns."""

from pathlib import Path
from typing import Any

import matplotlib
import skimage.data
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from interp_ext import preprocess

CROP, SIZE, CANVAS, OFFSET = (20, 50, 140, 150), (120, 160), (170, 170), (35, 45)
ORANGE, BLUE = "#d55e00", "#0072b2"


def show(axes: Axes, title: str, photo: Any, size: Any = None, **options: Any) -> None:
    pixels = preprocess([photo], size, dtype=torch.uint8, **options)[0].permute(1, 2, 0)
    axes.imshow(pixels, extent=(0, pixels.shape[1], pixels.shape[0], 0), interpolation="none")
    axes.set_title(title, fontsize=10, loc="left")
    axes.set(xlim=(-2, 272 if size is None else 210), ylim=(200, -2))
    axes.set_axis_off()


def outline(axes: Axes, top: int, left: int, height: int, width: int, **style: Any) -> None:
    axes.add_patch(Rectangle((left, top), width, height, fill=False, linewidth=2, **style))


def point_to(axes: Axes, top: int, left: int, colour: str) -> None:
    arrow = {"arrowstyle": "->", "color": colour, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (left, top), (0, 0), arrowprops=arrow)


def main() -> None:
    whole = preprocess([skimage.data.chelsea()], (180, 270), dtype=torch.uint8)[0]
    place = {"canvas": CANVAS, "offset": OFFSET, "fill": 200}
    figure = Figure(figsize=(9, 2.35), layout="constrained")
    sliced, resized, placed, mirrored = figure.subplots(1, 4, width_ratios=[274, 212, 212, 212])
    show(sliced, f"crop={CROP}", whole)
    outline(sliced, *CROP, color=BLUE)
    point_to(sliced, *CROP[:2], BLUE)
    show(resized, f"size={SIZE}", whole, SIZE, crop=CROP)
    outline(resized, 0, 0, *SIZE, color=BLUE)
    show(placed, f"canvas={CANVAS}\noffset={OFFSET}", whole, SIZE, crop=CROP, **place)
    outline(placed, *OFFSET, *SIZE, color=BLUE, linestyle="--")
    point_to(placed, *OFFSET, ORANGE)
    placed.text(110, 22, "fill", ha="center")
    placed.text(188, 95, "not computed", rotation=90, ha="center", va="center", fontsize=9)
    show(mirrored, "flip=True", whole, SIZE, crop=CROP, flip=True, **place)
    for axes in (placed, mirrored):
        outline(axes, 0, 0, *CANVAS, color=ORANGE)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "preprocess"}):
        figure.savefig(Path(__file__).with_name("preprocess.svg"), metadata={"Date": None})


if __name__ == "__main__":
    main()
