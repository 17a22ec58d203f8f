"""The folders are as docs/architecture.md describes them."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CSRC = ROOT / "csrc"

CUDA_BASICS = ["cuda/context.h", "cuda/device.cuh", "cuda/halves.cuh", "cuda/walk.h"]
# What each folder of csrc may include, besides itself. A file's name allows only that file.
MAY_INCLUDE = {
    "core": [],
    "cpu/runtime": ["core"],
    "cpu/simd": ["core", "cpu/runtime"],
    "cpu/bytes": ["core", "cpu/runtime", "cpu/simd"],
    "cpu/preprocess": ["core", "cpu/runtime", "cpu/simd", "cpu/bytes"],
    "cpu/steps": ["core", "cpu/runtime", "cpu/simd"],
    "cpu/direct": ["core", "cpu/runtime", "cpu/simd"],
    "cpu/plan": ["core", "cpu/runtime", "cpu/steps"],
    "cpu/fused": ["core", "cpu/runtime", "cpu/simd", "cpu/steps"],
    "cpu": [
        "core",
        "cpu/runtime",
        "cpu/direct",
        "cpu/plan",
        "cpu/fused/fused.h",
        "cpu/preprocess/preprocess.h",
    ],
    "cuda/tables": ["core", *CUDA_BASICS],
    "cuda/kernels": ["core", *CUDA_BASICS, "cuda/tables"],
    "cuda/fused": ["core", *CUDA_BASICS],
    "cuda/preprocess": ["core", *CUDA_BASICS],
    "cuda": ["core", "cuda/fused/fused.h", "cuda/kernels", "cuda/preprocess/preprocess.h"],
    "ops": ["core"],
    "ops/fused": ["core", "ops"],
    "ops/preprocess": ["core", "ops"],
    "ops/devices": [
        "core",
        "ops",
        "ops/fused/backend.h",
        "ops/preprocess/backend.h",
        "cpu/engine.h",
        "cpu/runtime/caches.h",
        "cpu/runtime/threads.h",
        "cuda/context.h",
        "cuda/controls.h",
        "cuda/fused/fused.h",
        "cuda/preprocess/preprocess.h",
        "cuda/resize.h",
    ],
    "python": ["core", "ops/call.h", "ops/preprocess/call.h", "ops/preprocess/recipe.h"],
}
SOURCES = sorted(path for path in CSRC.rglob("*") if path.is_file())


def folder_of(path):
    return path.parent.relative_to(CSRC).as_posix()


def test_includes_point_one_way():
    assert {folder_of(path) for path in SOURCES} == MAY_INCLUDE.keys()
    forbidden = [
        f"{path.relative_to(CSRC)} includes {name}"
        for path in SOURCES
        for name in re.findall(r'#include "(.+)"', path.read_text())
        if not {name, folder_of(CSRC / name)} & {folder_of(path), *MAY_INCLUDE[folder_of(path)]}
    ]
    assert forbidden == []


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ("ATen/|c10/|torch/", "ops|python|cpu|cuda"),
        (r"ATen/(?!cpu/vec)|torch/(?!headeronly)", "ops|python"),
        (r"Python\.h|pybind|torch/csrc/\w+/python", "python"),
    ],
    ids=["torch", "tensors", "Python"],
)
def test_only_the_upper_layers_know_of(headers, allowed):
    users = {folder_of(x) for x in SOURCES if re.search(f"#include <.*({headers})", x.read_text())}
    assert users
    assert [folder for folder in users if not re.match(allowed, folder)] == []


def test_no_folder_has_more_than_twenty_files():
    folders = {path.parent for path in [*SOURCES, *ROOT.glob("tests/**/*.py")]}
    counts = {folder: sum(path.is_file() for path in folder.iterdir()) for folder in folders}
    assert {folder: count for folder, count in counts.items() if count > 20} == {}
