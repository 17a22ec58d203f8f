"""Measured rows, the conditions they were measured under, and their JSON form."""

import json
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from .contest import LIMIT, OURS, TORCH, Footprint


@dataclass(frozen=True)
class Row:
    suite: str
    name: str
    phase: str
    arguments: str
    seconds: dict[str, float]
    footprint: Footprint | None = None
    plans: dict[str, str] = field(default_factory=dict)  # On a GPU, what our contenders launch.

    def speedup_over(self, contender: str) -> float:
        return self.seconds[contender] / self.seconds[OURS]

    @property
    def speedup(self) -> float:
        return self.speedup_over(TORCH)

    @property
    def peers(self) -> list[str]:
        return [name for name in self.seconds if name not in (TORCH, OURS, LIMIT)]

    @property
    def least_speedup(self) -> float:
        """Over the fastest of torch and the peers."""
        return min(map(self.speedup_over, [TORCH, *self.peers]))


@dataclass(frozen=True)
class Environment:
    hardware: str
    torch_version: str
    instruction_set: str
    threads: int
    thp_mem_alloc_enable: bool

    @classmethod
    def current(cls, device: str) -> "Environment":
        return cls(
            torch.cuda.get_device_name(device) if device.startswith("cuda") else _cpu_name(),
            str(torch.__version__),
            torch.backends.cpu.get_cpu_capability(),
            torch.get_num_threads(),
            os.environ.get("THP_MEM_ALLOC_ENABLE") == "1",
        )

    def __str__(self) -> str:
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        text = f"{self.hardware}, {self.instruction_set}, {threads}, torch {self.torch_version}"
        return text + (", THP_MEM_ALLOC_ENABLE=1" if self.thp_mem_alloc_enable else "")


@dataclass(frozen=True)
class Run:
    environment: Environment
    seed: int
    rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)  # The arguments of each benchmark so far.

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Run":
        saved = json.loads(path.read_text())
        for row in saved["rows"]:
            if row.get("footprint"):
                row["footprint"] = Footprint(**row["footprint"])
        rows = [Row(**row) for row in saved.pop("rows")]
        return cls(Environment(**saved.pop("environment")), rows=rows, **saved)


def against_torch(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if TORCH in row.seconds]


def by_suite_and_phase(rows: Iterable[Row]) -> dict[tuple[str, str], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.suite, row.phase].append(row)
    return groups


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return model[1] if model else platform.processor() or platform.machine()
