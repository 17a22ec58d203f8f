"""What the terminal shows."""

from collections.abc import Sequence

from tabulate import tabulate

from . import tables
from .results import Run, against_torch

# Rows are printed as they finish, so the widths cannot come from the data.
COLUMN_FORMATS = {
    "phase": "<16",
    "torch": ">10",
    "ours": ">10",
    "speed-up": ">8",
    "memory limit": ">12",
    "ours / limit": ">12",
    "over best peer": "<28",
    "note": "<6",
    "plan": "",
}


class LiveTable:
    def __init__(self, names: Sequence[str], *, peers: bool, plans: bool) -> None:
        self.total = len(names)
        self.formats = {"case": f"<{max(map(len, ['case', *names]))}"} | COLUMN_FORMATS
        if not peers:
            del self.formats["over best peer"]
        if not plans:
            del self.formats["plan"]
        print("\n" + " " * len(self._progress(0)), self._align({key: key for key in self.formats}))

    def show(self, number: int, line: tables.Line) -> None:
        print(self._progress(number), self._align(line), flush=True)

    def show_message(self, number: int, name: str, message: str) -> None:
        print(self._progress(number), self._align({"case": name, "phase": message}), flush=True)

    def _progress(self, number: int) -> str:
        return f"{number:>{len(str(self.total))}}/{self.total} "

    def _align(self, line: tables.Line) -> str:
        cells = (format(line.get(key, ""), spec) for key, spec in self.formats.items())
        return "  ".join(cells).rstrip()


def show_summary(run: Run) -> None:
    has_many = len(against_torch(run.rows)) > tables.WORST_ROWS
    sections = {
        "Worst rows": tables.worst_lines(run.rows) if has_many else [],
        "From the usual size to ten times the elements": tables.scaling_lines(run.rows),
        "Geometric means against the peers": tables.peer_lines(run.rows),
        "Geometric means against torch": tables.summary_lines(run.rows),
    }
    for title, lines in sections.items():
        if lines:
            print(f"\n{title}\n{tabulate(lines, headers='keys', disable_numparse=True)}")
    print(f"\nCases tried: {len(run.tried)}, on {run.environment}")
    if run.failures:
        print("\nFAILED", *run.failures, sep="\n  ")
