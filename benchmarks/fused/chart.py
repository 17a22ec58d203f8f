"""The chart of docs/fused.md: time and peak memory, as shares of stock torch's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ..contest import OURS, TORCH
from ..tables import duration
from .measuring import CORNER, JOB, RESIZE, Row
from .tables import mebibytes

BARS = {TORCH: ("torch", "#999999"), RESIZE: (RESIZE, "#e69f00"), OURS: ("fused", "#0072b2")}


def draw(rows: Sequence[Row], conditions: str, path: Path) -> None:
    """Shows each operator's first row, and the jobs."""
    shown: dict[str, Row] = {}
    for row in rows:
        if row.group != CORNER:
            shown.setdefault(row.name if row.group == JOB else row.group, row)
    figure = Figure(figsize=(9, 1.3 + 0.6 * len(shown)), layout="constrained")
    time, memory = figure.subplots(1, 2, sharey=True)
    panels: list[tuple[Any, str, list[Any], Any]] = [
        (time, "Time", [row.seconds for row in shown.values()], duration),
        (
            memory,
            "Peak memory beyond inputs and results",
            [row.peak_bytes for row in shown.values()],
            lambda count: f"{mebibytes(count)} MiB",
        ),
    ]
    for axes, title, measures, text in panels:
        for place, (name, (label, colour)) in enumerate(BARS.items()):
            heights = [i + 0.27 * (place - 1) for i in range(len(shown))]
            shares = [measure[name] / (measure[TORCH] or 1) for measure in measures]
            bars = axes.barh(heights, shares, 0.25, color=colour, label=label)
            axes.bar_label(bars, [text(measure[name]) for measure in measures], padding=3, size=8)
        axes.set_title(title, fontsize=10, loc="left")
        axes.margins(x=0.2, y=0.02)
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    names = [f"{name}\n{_first_and_last_lengths(row)}" for name, row in shown.items()]
    time.set_yticks(range(len(shown)), names, fontsize=8)
    time.invert_yaxis()
    figure.legend(
        *time.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    figure.supxlabel(conditions, fontsize=9)
    # Text stays text and nothing depends on the date, so the file is small and diffs well.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None})


def _first_and_last_lengths(row: Row) -> str:
    first, *_, last = row.shape.partition(",")[0].split(" to ")
    return f"{first} to {last}"
