"""Builds the extensions against the torch of the environment that is being installed into."""

import copy
import ctypes
import importlib.util
import os
import platform
import re
import shlex
import site
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from setuptools import Extension, setup
from setuptools.errors import CCompilerError

if TYPE_CHECKING:
    from cuda_toolkit import Toolkit

OLDEST_TORCH, NEWEST_TESTED_TORCH = (2, 11), (2, 16)
SUPPORTED_TORCH = "torch>={}.{}".format(*OLDEST_TORCH)
# A pre-release or a source build, such as 2.11.0a0+git1234, sorts before the release. With the
# plain requirement an installer would replace it.
INSTALLED_TORCH = f"{SUPPORTED_TORCH}.0.dev0"
# The first releases with the C++20 that the sources use, by the macro that holds the release.
OLDEST_COMPILERS = {"__clang_major__": ("Clang", 16), "__GNUC__": ("GCC", 11)}
NO_TORCH = f"""\
interp_ext must be built against the torch that it will run with, and this build can't see one.
Install torch and the build tools first, then build without isolation:
    uv pip install "{SUPPORTED_TORCH}" "setuptools>=77" ninja
    uv pip install --no-build-isolation --no-cache <source>
`uv build` and pip take --no-build-isolation too, and `python -m build` takes --no-isolation."""
SOURCE = Path(__file__).resolve().parent / "csrc"
OPS = "libinterp_ext"
CUDA_BINDINGS = "ops/devices/cuda*.cpp"
sys.path.append(str(SOURCE.parent))  # For cuda_toolkit.py, which the build backend doesn't see.

# Contraction would move taps; the code says `fma` where it means it.
FLAGS = ["-std=c++20", "-O3", "-g0", "-fvisibility=hidden", "-ffp-contract=off"]
ENGINE_FLAGS = ["-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"]
ENGINE_FLAGS += ["-Wno-maybe-uninitialized", "-Wno-uninitialized", "-Wno-psabi"]
ENGINE_FLAGS += ["-Wno-unknown-pragmas", "-Wno-unknown-warning-option"]
SANITIZE = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
SANITIZE += ["-O1", "-g1"]

# No more than torch compiles its own kernels with, since its check of the CPU chooses the engine.
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq"]
# For each engine, the name that at::vec knows its instruction set by, and the compiler's flags.
ENGINES: dict[str, tuple[str, list[str]]] = {"portable": ("DEFAULT", [])}
if platform.machine() == "x86_64":
    ENGINES |= {"avx2": ("AVX2", AVX2), "avx512": ("AVX512", AVX512)}


def files(pattern: str) -> list[str]:
    return sorted(str(path.relative_to(SOURCE.parent)) for path in SOURCE.glob(pattern))


def extension(name: str, sources: list[str], flags: list[str]) -> Extension:
    from torch.utils.cpp_extension import CppExtension

    checks = sanitizer_flags(name) if os.environ.get("INTERP_EXT_SANITIZE") else []
    built: Extension = CppExtension(
        f"interp_ext.{name}",
        sources,
        include_dirs=[str(SOURCE)],
        extra_compile_args={"cxx": [*FLAGS, *flags, *checks]},
        extra_link_args=checks,
    )
    if is_plain_library(name):
        built.libraries.remove("torch_python")
    return built


def sanitizer_flags(name: str) -> list[str]:
    if "_cpu_" not in name:
        return SANITIZE if is_plain_library(name) else []
    # Checking scopes doubles an engine's compile time. AVX2's has all of the shared and x86 code.
    scopes = [] if name.endswith("avx2") else ["-fno-sanitize-address-use-after-scope"]
    # These triple it again, and find little in a kernel that AddressSanitizer does not.
    pointers = "-fno-sanitize=null,pointer-overflow,object-size,alignment,vptr"
    return [*SANITIZE, *scopes, pointers, "--coverage"]


def is_plain_library(name: str) -> bool:
    """Such a library is no Python module, and loads in a process that has no Python."""
    return name.rpartition(".")[2].startswith("lib")


def without_cuda(reason: str) -> dict[str, object]:
    """Says why, or stops if CUDA was demanded. Returns what the package is to know."""
    if os.environ.get("INTERP_EXT_CUDA") == "1":
        sys.exit(f"interp_ext: INTERP_EXT_CUDA=1 asks for the CUDA kernels, but {reason}.")
    print(f"interp_ext: building for the CPU only: {reason}.", file=sys.stderr)
    return {"CUDA_ARCHITECTURES": (), "NO_CUDA_REASON": reason}


def with_cuda(ops: Extension, toolkit: "Toolkit") -> Extension:
    ops = copy.deepcopy(ops)
    ops.sources += files("cuda/**/*.cu") + files("cuda/**/*.cpp") + files(CUDA_BINDINGS)
    ops.define_macros.append(("INTERP_EXT_CUDA", None))
    ops.include_dirs += toolkit.include_dirs
    ops.extra_compile_args["nvcc"] = toolkit.nvcc_flags
    ops.extra_link_args = [*ops.extra_link_args, *toolkit.link_flags]
    return ops


def extensions() -> list[Extension]:
    """The library of ops, its Python binding, and the CPU kernels for each instruction set."""
    core, cpu = files("core/*.cpp"), files("cpu/**/*.cpp")
    ops = [path for path in files("ops/**/*.cpp") if path not in files(CUDA_BINDINGS)]
    engines = [
        extension(
            f"libinterp_ext_cpu_{name}",
            core + cpu,
            [f"-DCPU_CAPABILITY={capability}", f"-DCPU_CAPABILITY_{capability}", *flags]
            + ENGINE_FLAGS,
        )
        for name, (capability, flags) in ENGINES.items()
    ]
    return [
        extension(OPS, core + ops, ["-O2"]),
        extension("_C", core + files("ops/call.cpp") + files("python/*.cpp"), ["-O2"]),
        *engines,
    ]


def check_compiler() -> None:
    compiler = os.environ.get("CXX", "c++")
    advice = "Install a recent g++ or clang++, or name one in CXX."
    try:
        command = [*shlex.split(compiler), "-dM", "-E", "-x", "c++", os.devnull]
        macros = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"interp_ext: the C++ compiler, {compiler}, does not run. {advice}")
    for macro, (name, oldest) in OLDEST_COMPILERS.items():
        if found := re.search(rf"{macro} (\d+)", macros):
            if int(found[1]) < oldest:
                sys.exit(f"interp_ext: {compiler} is {name} {found[1]}, not {oldest}+. {advice}")
            return  # Clang also claims to be an old GCC.


def check_torch(version: str) -> dict[str, object]:
    """Refuses a torch that is too old. Returns what the package is to know."""
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    if release < OLDEST_TORCH:
        sys.exit(
            f"interp_ext needs {SUPPORTED_TORCH}, but {version} is installed. "
            f'To replace it: pip install "{SUPPORTED_TORCH}"'
        )
    note = ""
    if release > NEWEST_TESTED_TORCH:
        note = "newer than {}.{}, the newest that has been tested".format(*NEWEST_TESTED_TORCH)
    return {"TORCH_VERSION": version, "TORCH_NOTE": note}


def build_command(facts: dict[str, object]) -> type:
    import torch
    from torch.utils import cpp_extension
    from torch.utils.cpp_extension import BuildExtension

    from cuda_toolkit import NoToolkit, Toolkit, find_toolkit

    class Build(BuildExtension):
        toolkit: Toolkit | None = None

        def run(self) -> None:
            if not self.use_ninja:
                sys.exit("interp_ext: the build needs ninja on the PATH: pip install ninja")
            check_compiler()
            self.parallel = True
            # setuptools would keep an old module after a change of headers or torch. ninja decides.
            self.force = True
            if note := facts["TORCH_NOTE"]:
                print(
                    f"interp_ext: building for torch {torch.__version__}, which is {note}. "
                    "Check the result with: python -m interp_ext",
                    file=sys.stderr,
                )
            try:
                self.toolkit = find_toolkit()
            except NoToolkit as reason:
                facts.update(without_cuda(str(reason)))
            super().run()
            package = Path(self.get_ext_fullpath("interp_ext._C")).parent
            lines = [f"{name} = {value!r}\n" for name, value in facts.items()]
            (package / "_build_info.py").write_text("".join(lines))

        def get_ext_filename(self, name: str) -> str:
            if is_plain_library(name):
                return os.path.join(*name.split(".")) + ".so"
            return str(super().get_ext_filename(name))

        def build_extension(self, ext: Extension) -> None:
            if self.toolkit and ext.name == f"interp_ext.{OPS}":
                self.try_with_cuda(ext, self.toolkit)
            else:
                self.build_apart(ext)

        def try_with_cuda(self, ops: Extension, toolkit: Toolkit) -> None:
            cpp_extension.CUDA_HOME = str(toolkit.root)
            try:
                self.build_apart(with_cuda(ops, toolkit))
                # It must load with torch's CUDA runtime, which may be older than the toolkit's.
                ctypes.CDLL(os.path.abspath(self.get_ext_fullpath(ops.name)))
            except (RuntimeError, CCompilerError, OSError) as error:
                reason = (
                    f"the kernels did not build with {toolkit.root}: {error}. pip shows the "
                    "compiler's messages with -v. Set CUDA_HOME to another toolkit"
                )
                facts.update(without_cuda(reason))
                self.build_apart(ops)
            else:
                facts.update(CUDA_ARCHITECTURES=toolkit.targets, NO_CUDA_REASON="")

        def build_apart(self, ext: Extension) -> None:
            # The engines share their source files, so each needs a folder for its own objects.
            # So does each torch: its headers may be older than objects built against another.
            own = copy.copy(self)
            own.build_temp = os.path.join(self.build_temp, f"{ext.name}-{torch.__version__}")
            BuildExtension.build_extension(own, ext)

    return Build


def hidden_folders() -> list[str]:
    """What pip's isolation takes off the path. Other installers build in a venv of their own."""
    program = "import sys; print(*filter(None, sys.path), sep='\\n')"
    usual = subprocess.check_output([sys.executable, "-E", "-c", program], text=True).splitlines()
    return [folder for folder in usual if folder not in sys.path]


def build_options() -> dict[str, Any]:
    if "sdist" in sys.argv:
        return {"install_requires": [INSTALLED_TORCH]}
    hidden = hidden_folders()
    fetched_by_pip = bool(hidden and importlib.util.find_spec("torch"))
    for folder in hidden:
        site.addsitedir(folder)  # Also reads .pth files, by which an editable torch is found.
    if importlib.util.find_spec("torch") is None:
        if hidden:  # The user has none. pip fetches one and runs this file again.
            return {"setup_requires": [SUPPORTED_TORCH]}
        if "egg_info" in sys.argv:  # Also the first step towards an sdist.
            return {}
        sys.exit(NO_TORCH)
    import torch

    facts = check_torch(str(torch.__version__))
    # Installers reuse cached wheels in other environments, where a pin would replace torch.
    pinned = f"torch=={torch.__version__.partition('+')[0]}"
    return {
        "ext_modules": extensions(),
        "cmdclass": {"build_ext": build_command(facts)},
        "install_requires": [pinned if fetched_by_pip else INSTALLED_TORCH],
    }


setup(**build_options())
