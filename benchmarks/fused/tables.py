"""Results as lines of named cells, shared by the terminal and the documentation."""

from collections.abc import Sequence
from statistics import geometric_mean

from ..contest import OURS, TORCH
from ..tables import Line, duration, factor
from .measuring import COMPILED, COMPILED_READER, CORNER, JOB, RESIZE, UNCHANGED, Row


def mebibytes(count: int) -> str:
    return f"{count / 2**20:.{0 if count > 10 * 2**20 else 1}f}"


def row_line(row: Row) -> Line:
    line = {"case": row.name, "shape": row.shape}
    line |= {name: duration(row.seconds[name]) for name in (TORCH, RESIZE, OURS)}
    line["speed-up"] = factor(row.speedup_over(TORCH))
    if COMPILED in row.seconds:
        line["over compiled"] = factor(row.speedup_over(COMPILED, COMPILED_READER))
        line["unchanged code"] = factor(_unchanged_speedup(row))
    line["MiB, torch"], line["MiB, ours"] = (mebibytes(row.peak_bytes[n]) for n in (TORCH, OURS))
    return line


def summary_lines(rows: Sequence[Row]) -> list[Line]:
    """A line for each operator, of geometric means and worst cases."""
    lines = []
    for operator in dict.fromkeys(row.group for row in rows if row.group not in (JOB, CORNER)):
        group = [row for row in rows if row.group == operator]
        line = {"operator": operator}
        line["over torch"] = _mean_and_worst([row.speedup_over(TORCH) for row in group])
        line[f"over {RESIZE}"] = _mean_and_worst([row.speedup_over(RESIZE) for row in group])
        if compiled := [row for row in group if COMPILED in row.seconds]:
            over_best = [row.speedup_over(COMPILED, COMPILED_READER) for row in compiled]
            line["over the best compiled"] = _mean_and_worst(over_best)
            line["unchanged code over torch"] = _mean_and_worst(
                [*map(_unchanged_speedup, compiled)]
            )
        if large := [row for row in group if row.is_large]:
            line["most of torch's memory"] = f"{max(map(_memory_share, large)):.1%}"
        lines.append(line)
    return lines


def slower_lines(rows: Sequence[Row]) -> list[Line]:
    return [
        {"group": row.group} | row_line(row) for row in rows if row.speedup_over(TORCH, RESIZE) < 1
    ]


def _unchanged_speedup(row: Row) -> float:
    return row.seconds[TORCH] / row.seconds[UNCHANGED]


def _memory_share(row: Row) -> float:
    """Ours does not count one buffer of the input's size."""
    return max(0, row.peak_bytes[OURS] - row.input_bytes) / max(1, row.peak_bytes[TORCH])


def _mean_and_worst(speedups: Sequence[float]) -> str:
    return f"{factor(geometric_mean(speedups))} (worst {factor(min(speedups))})"
