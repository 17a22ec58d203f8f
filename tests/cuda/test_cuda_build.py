"""Finding a CUDA toolkit, and what happens without one."""

import importlib.util
import warnings
from pathlib import Path

import pytest
import torch
from support.processes import call_in_new_process
from support.profiling import kernels_run_by
from torch._subclasses import FakeTensorMode

from interp_ext import _build_info, interpolate


@pytest.fixture
def finder(monkeypatch, tmp_path):
    """cuda_toolkit.py, on a machine with no GPU whose only compilers are those under `tmp_path`."""
    path = Path(__file__).parents[2] / "cuda_toolkit.py"
    spec = importlib.util.spec_from_file_location("cuda_toolkit", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setattr(module, "_compilers", lambda major: sorted(tmp_path.glob("*/nvcc")))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("INTERP_EXT_CUDA", raising=False)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "")
    return module


def write_nvcc(folder, release="13.0", compiling="exit 0"):
    """A wrapper script, for a toolkit that is somewhere else."""
    folder.mkdir()
    (folder / "nvcc").write_text(
        "#!/bin/sh\n"
        f'case "$1" in --version) echo "release {release}, V0";;\n'
        f'--dryrun) echo "#$ _HERE_={folder}/toolkit/bin" >&2;;\n'
        f"*) {compiling};; esac\n"
    )
    (folder / "nvcc").chmod(0o755)


def test_the_first_toolkit_that_matches_torch_and_works_is_taken(finder, tmp_path):
    write_nvcc(tmp_path / "a", release="12.8")
    write_nvcc(tmp_path / "b", compiling="exit 1")
    write_nvcc(tmp_path / "c", release="13.1")
    assert finder.find_toolkit().root == (tmp_path / "c/toolkit").resolve()


@pytest.mark.parametrize(
    ("wanted", "targets"),
    [
        ("", ("sm_75", "sm_80", "compute_90", "sm_90")),
        ("9.0", ("compute_90", "sm_90")),
        ("6.0;8.0+PTX 12.0", ("compute_80", "sm_80", "compute_120", "sm_120")),
    ],
)
def test_architectures_are_those_asked_for_with_ptx(wanted, targets, finder, tmp_path, monkeypatch):
    write_nvcc(tmp_path / "a")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", wanted)
    assert finder.find_toolkit().targets == targets


@pytest.mark.parametrize(
    ("nvcc", "reason"),
    [
        (None, "nvcc was not found. Install CUDA toolkit 13.0"),
        ({"release": "12.8"}, "is release 12.8, not 13.x"),
        ({"compiling": "echo 'error: unsupported GNU version' >&2; exit 1"}, "unsupported GNU"),
    ],
)
def test_the_reason_for_having_no_toolkit_is_given(nvcc, reason, finder, tmp_path):
    if nvcc:
        write_nvcc(tmp_path / "a", **nvcc)
    with pytest.raises(finder.NoToolkit, match=reason):
        finder.find_toolkit()


@pytest.mark.parametrize("listed", ["sm_90", "9", "8.0,9.0", "8.0;", "6.1"])
def test_a_list_without_usable_architectures_is_a_reason(listed, finder, tmp_path, monkeypatch):
    write_nvcc(tmp_path / "a")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    with pytest.raises(finder.NoToolkit, match="TORCH_CUDA_ARCH_LIST"):
        finder.find_toolkit()


def test_cuda_can_be_left_out(finder, tmp_path, monkeypatch):
    write_nvcc(tmp_path / "a")
    monkeypatch.setenv("INTERP_EXT_CUDA", "0")
    with pytest.raises(finder.NoToolkit, match="INTERP_EXT_CUDA=0"):
        finder.find_toolkit()


def test_the_kernels_are_registered_if_they_were_built():
    registered = torch._C._dispatch_has_kernel_for_dispatch_key("interp_ext::resize", "CUDA")
    assert registered == bool(_build_info.CUDA_ARCHITECTURES) != bool(_build_info.NO_CUDA_REASON)


def test_a_rocm_user_is_not_told_to_install_cuda(finder, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(finder.NoToolkit, match="AMD GPUs") as reason:
        finder.find_toolkit()
    assert "install" not in str(reason.value).lower()


def resize_fake_cuda_tensors():
    """Which ops are traced for two GPUs, and the warnings."""
    with warnings.catch_warnings(record=True) as caught, FakeTensorMode():
        warnings.simplefilter("always")
        ops = []
        for device in ("cuda:0", "cuda:1"):
            x = torch.empty(1, 1, 4, 4, device=device)
            ops.append(kernels_run_by(interpolate, x, 8))
            graph = torch._dynamo.export(lambda x: interpolate(x, 8))(x).graph_module
            ops.append("ours" if "interp_ext" in graph.code else "torch")
    return ops, [str(warning.message) for warning in caught if "interp_ext" in str(warning.message)]


@pytest.mark.torch_internals
def test_without_kernels_or_on_request_cuda_tensors_go_to_torch_with_one_warning():
    ops, (warning,) = call_in_new_process(resize_fake_cuda_tensors, INTERP_EXT_CUDA="0")
    assert ops == ["torch"] * 4
    if _build_info.NO_CUDA_REASON:
        assert f"{_build_info.NO_CUDA_REASON}, then rebuild" in warning and "pip install" in warning
    else:
        assert "INTERP_EXT_CUDA=0 is set" in warning
