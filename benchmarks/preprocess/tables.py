"""Results as lines of named cells, shared by the terminal and the documentation."""

from collections.abc import Sequence
from statistics import geometric_mean

from ..contest import OURS
from ..results import Row
from ..tables import Line, duration, factor

SUMMARY = "summary"


def lines_of(section: str, rows: Sequence[Row]) -> list[Line]:
    """A section is a group of rows, or the summary."""
    if section == SUMMARY:
        return _summary_lines(rows)
    chosen = sorted((row for row in rows if row.suite == section), key=lambda row: row.phase)
    return _speedup_lines(chosen) if section == "torchvision" else [*map(row_line, chosen)]


def row_line(row: Row) -> Line:
    line = {"case": row.phase, "image": row.name}
    if row.footprint:
        kibibytes = row.footprint.data_bytes // 1024, row.footprint.extra_bytes // 1024
        return line | {"KiB of pixels": f"{kibibytes[0]:,}", "KiB more": f"{kibibytes[1]:,}"}
    show = _rate if row.suite == "loader" else duration
    others = ", ".join(f"{show(row.seconds[name])} {name}" for name in row.peers)
    return line | {"against": others, OURS: show(row.seconds[OURS]), "speed-up": factor(_gain(row))}


def _rate(seconds: float) -> str:
    return f"{1 / seconds:,.0f} images/s"


def _gain(row: Row) -> float:
    """Over the fastest of the others."""
    return min(map(row.speedup_over, row.peers))


def _speedup_lines(rows: Sequence[Row]) -> list[Line]:
    """A column for each size, with our time and the speed-up."""
    lines: dict[str, Line] = {}
    for row in rows:
        line = lines.setdefault(row.phase, {"case": row.phase})
        line[row.name] = f"{duration(row.seconds[OURS])}, {factor(_gain(row))}"
    return [*lines.values()]


def _summary_lines(rows: Sequence[Row]) -> list[Line]:
    gains: dict[str, list[float]] = {}
    for row in rows:
        case = row.phase.partition(",")[0]
        title = {
            "torchvision": f"torchvision, on {case} images",
            "peers": f"The fastest peer, {case}",
            "threads": "One thread, for a list on two",
            "loader": "torchvision, in a data loader",
        }.get(row.suite)
        if title:
            gains.setdefault(title, []).append(_gain(row))
    return [
        {"against": title, "geometric mean": factor(geometric_mean(x)), "worst": factor(min(x))}
        for title, x in gains.items()
    ]
