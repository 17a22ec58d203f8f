"""Results as lines of named cells, shared by the terminal and the documentation."""

from collections.abc import Sequence
from statistics import geometric_mean

from .contest import LIMIT, OURS, TENFOLD, TORCH
from .results import Row, against_torch, by_suite_and_phase

Line = dict[str, str]
WORST_ROWS = 10


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def factor(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"


def mebibytes(count: int) -> str:
    return f"{count / 2**20:.0f}"


def row_line(row: Row) -> Line:
    line = {"case": row.name, "phase": row.phase}
    line |= {name: duration(row.seconds[name]) for name in (TORCH, OURS) if name in row.seconds}
    if TORCH in row.seconds:
        line["speed-up"] = factor(row.speedup)
    if LIMIT in row.seconds:
        line["memory limit"] = duration(row.seconds[LIMIT])
        line["ours / limit"] = factor(1 / row.speedup_over(LIMIT))
    if row.peers:
        peer = min(row.peers, key=row.speedup_over)
        line["over best peer"] = f"{factor(row.speedup_over(peer))} {peer}"
    if OURS in row.plans:
        line["plan"] = row.plans[OURS]
    if row.footprint:
        return line | {"note": f"{mebibytes(row.footprint.extra_bytes)} MiB extra"}
    return line | {"note": "SLOWER" if row.least_speedup < 1 else ""}


def worst_lines(rows: Sequence[Row]) -> list[Line]:
    worst = sorted(against_torch(rows), key=lambda row: row.least_speedup)[:WORST_ROWS]
    return [row_line(row) | {"to run it alone": row.arguments} for row in worst]


def summary_lines(rows: Sequence[Row]) -> list[Line]:
    """Geometric means per suite and phase."""
    lines = []
    for (suite, phase), group in by_suite_and_phase(against_torch(rows)).items():
        line = {"suite": suite, "phase": phase} | _spread([row.speedup for row in group])
        if to_limit := [1 / row.speedup_over(LIMIT) for row in group if LIMIT in row.seconds]:
            line["ours / limit"] = factor(geometric_mean(to_limit))
        lines.append(line)
    return lines


def peer_lines(rows: Sequence[Row]) -> list[Line]:
    """Geometric means against each peer, over the cases that it can compute."""
    lines = []
    for (suite, phase), group in by_suite_and_phase(rows).items():
        speedups = {
            peer: [row.speedup_over(peer) for row in group if peer in row.peers]
            for peer in sorted({peer for row in group for peer in row.peers})
        }
        if speedups:
            speedups["fastest per case, torch included"] = [row.least_speedup for row in group]
        for peer, ratios in speedups.items():
            lines.append({"suite": suite, "phase": phase, "against": peer} | _spread(ratios))
    return lines


def scaling_lines(rows: Sequence[Row]) -> list[Line]:
    """A line per case. Growth is that of the time per byte, so 1x is in proportion."""
    lines: dict[str, Line] = {}
    by_phase = {(row.name, row.phase): row for row in rows if row.footprint}
    for (name, phase), usual in by_phase.items():
        large = by_phase.get((name, phase + TENFOLD))
        if not (large and usual.footprint and large.footprint):
            continue
        before, after = usual.footprint, large.footprint
        growth = {
            key: factor(seconds / usual.seconds[key] * before.data_bytes / after.data_bytes)
            for key, seconds in large.seconds.items()
        }
        line = {"case": name, "usual size": before.lengths, "MiB x10": mebibytes(after.data_bytes)}
        lines[name] = lines.get(name, line) | {
            f"{phase} ps/byte x10": f"{large.seconds[OURS] / after.data_bytes * 1e12:.1f}",
            f"{phase} growth (limit's)": f"{growth[OURS]} ({growth[LIMIT]})",
            f"{phase} extra MiB": " to ".join(mebibytes(f.extra_bytes) for f in (before, after)),
        }
    return list(lines.values())


def _spread(speedups: Sequence[float]) -> Line:
    return {
        "mean speed-up": factor(geometric_mean(speedups)),
        "worst": factor(min(speedups)),
        "best": factor(max(speedups)),
        "slower in": f"{sum(speedup < 1 for speedup in speedups)} of {len(speedups)}",
    }
