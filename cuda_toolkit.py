"""Finds a CUDA toolkit that can build for the installed torch, or says why there is none."""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils import cpp_extension

# As on the CPU, contraction would move taps.
NVCC_FLAGS = ["-std=c++20", "-O3", "--fmad=false", "--expt-relaxed-constexpr"]
NVCC_FLAGS += ["-Xcompiler=-ffp-contract=off,-fvisibility=hidden"]
OLDEST_ARCHITECTURE = 70
# With no GPU to ask. Later GPUs of the same generation run these, and newer ones compile the PTX.
DEFAULT_ARCHITECTURES = "7.5 8.0 9.0"


class NoToolkit(Exception):
    """Its text tells a user why, and what to do."""


@dataclass(frozen=True)
class Toolkit:
    root: Path
    major: int
    targets: tuple[str, ...]  # Machine code such as "sm_90", and PTX such as "compute_90".

    @property
    def nvcc_flags(self) -> list[str]:
        codes = [f"-gencode=arch=compute_{_suffix(t)},code={t}" for t in self.targets]
        # With it, NVIDIA's sanitizer and profiler can name source lines.
        lines = ["-lineinfo"] if os.environ.get("INTERP_EXT_LINEINFO") else []
        return NVCC_FLAGS + codes + lines

    @property
    def include_dirs(self) -> list[str]:
        return [str(path) for path in self._folders("include")]

    @property
    def link_flags(self) -> list[str]:
        # By its full name, since NVIDIA's wheels have no libcudart.so. torch has loaded it already.
        folders = [f"-L{path}" for path in self._folders("lib*")]
        return [*folders, f"-l:libcudart.so.{self.major}", "-lc10_cuda", "-ltorch_cuda"]

    def _folders(self, pattern: str) -> list[Path]:
        return sorted([*self.root.glob(pattern), *self.root.glob(f"targets/*/{pattern}")])


def find_toolkit() -> Toolkit:
    if os.environ.get("INTERP_EXT_CUDA") == "0":
        raise NoToolkit("INTERP_EXT_CUDA=0 was set. Unset it")
    if torch.version.hip:
        raise NoToolkit(f"torch {torch.__version__} is for AMD GPUs, and the kernels for NVIDIA's")
    if torch.version.cuda is None:
        raise NoToolkit(f"torch {torch.__version__} is not a CUDA build. Install one that is")
    major = int(torch.version.cuda.partition(".")[0])
    targets = _targets()
    failures = []
    for nvcc in dict.fromkeys(path for path in _compilers(major) if os.path.isfile(path)):
        try:
            return _checked(nvcc, major, targets)
        except NoToolkit as failure:
            failures.append(f"{nvcc} {failure}")
    raise NoToolkit(
        f"{'; '.join(failures) or 'nvcc was not found'}. Install CUDA toolkit "
        f"{torch.version.cuda}, and put its nvcc on the PATH or set CUDA_HOME"
    )


def _compilers(major: int) -> Iterator[Path]:
    """Every place where nvcc may be, the user's own choice first."""
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if os.environ.get(variable):
            yield Path(os.environ[variable], "bin/nvcc")
    if on_path := shutil.which("nvcc"):
        yield Path(on_path)
    wheels = importlib.util.find_spec("nvidia")
    for folder in (wheels and wheels.submodule_search_locations) or []:
        yield Path(folder, f"cu{major}/bin/nvcc")
    yield from sorted(Path("/usr/local").glob("cuda*/bin/nvcc"))


def _targets() -> tuple[str, ...]:
    """What TORCH_CUDA_ARCH_LIST or the visible GPUs ask for, with PTX for the newest."""
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    if listed in ("", "native") and not torch.cuda.is_available():
        os.environ["TORCH_CUDA_ARCH_LIST"] = DEFAULT_ARCHITECTURES
    try:
        wanted = [flag.rpartition("=")[2] for flag in cpp_extension._get_cuda_arch_flags()]
    except Exception as error:  # From a bad list, or from asking the GPUs.
        raise NoToolkit(
            f"torch finds no architectures from TORCH_CUDA_ARCH_LIST={listed!r}: {error}. "
            f"Set it to a list such as {DEFAULT_ARCHITECTURES!r}"
        ) from error
    targets = {target for target in wanted if _number(target) >= OLDEST_ARCHITECTURE}
    if not targets:
        raise NoToolkit("the kernels need compute capability 7.0. Set TORCH_CUDA_ARCH_LIST")
    targets.add(f"compute_{max(map(_number, targets))}")
    return tuple(sorted(targets, key=lambda target: (_number(target), target)))


def _checked(nvcc: Path, major: int, targets: tuple[str, ...]) -> Toolkit:
    release = re.search(r"release (\d+)\.\d+", _run(nvcc, "--version"))
    if not release or int(release[1]) != major:
        raise NoToolkit(f"is {release[0] if release else 'of an unknown release'}, not {major}.x")
    # `nvcc` may be a script or a link, so ask it where it lives.
    here = re.search(r"_HERE_=(.+)", _run(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull))
    toolkit = Toolkit(Path(here[1] if here else nvcc.parent).resolve().parent, major, targets)
    # A host compiler that is too new, or a missing header, shows here rather than ending the build.
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.cu")
        source.write_text("#include <cuda_bf16.h>\n#include <span>\n__global__ void probe() {}\n")
        host = ["-ccbin", os.environ["CC"]] if "CC" in os.environ else []
        _run(nvcc, *toolkit.nvcc_flags, *host, "--fatbin", str(source), "-o", f"{source}.out")
    return toolkit


def _run(nvcc: Path, *arguments: str) -> str:
    try:
        result = subprocess.run([nvcc, *arguments], capture_output=True, errors="replace")
    except OSError as error:
        raise NoToolkit(f"does not run: {error.strerror}") from error
    if result.returncode:
        lines = result.stderr.splitlines() or [f"exit status {result.returncode}"]
        raise NoToolkit(f"fails: {next((x for x in lines if 'error' in x), lines[0]).strip()}")
    return result.stdout + result.stderr


def _suffix(target: str) -> str:
    return target.partition("_")[2]


def _number(target: str) -> int:
    return int(_suffix(target).rstrip("af"))
